#include "common/fatal.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_quiet;

_Noreturn void fatal(const char *reason)
{
    if (!is_quiet)
        fprintf(stderr, "error: %s\n", reason);
    abort();
}

void fatal_be_quiet(void)
{
    is_quiet = true;
}
