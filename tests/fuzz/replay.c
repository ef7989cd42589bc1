/* In place of libFuzzer, for `make check`: runs a target on its seeds, or on the files named. */
#include "tests/fuzz/fuzz.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>

static void replay(const char *path)
{
    FILE *file = fopen(path, "rb");
    static uint8_t data[1 << 20];

    fprintf(stderr, "%s\n", path);
    assert(file);
    LLVMFuzzerTestOneInput(data, fread(data, 1, sizeof data, file));
    fclose(file);
}

int main(int argc, char **argv)
{
    AUTO_FREE char *pattern =
        xasprintf("%s/tests/fuzz/seeds/%s/*", getenv("srcdir") ? getenv("srcdir") : ".",
                  program_invocation_short_name);
    glob_t seeds = {0};

    if (argc == 1 && glob(pattern, 0, NULL, &seeds) != 0) {
        fprintf(stderr, "error: no seed matches %s\n", pattern);
        return 1;
    }
    for (char **path = argc == 1 ? seeds.gl_pathv : argv + 1; *path; path++)
        replay(*path);
    globfree(&seeds);
    return 0;
}
