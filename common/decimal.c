#include "common/decimal.h"

#include "common/alloc.h"

#include <locale.h>

long double decimal_parse(const char *text, char **end)
{
    locale_t plain = must_allocate(newlocale(LC_ALL_MASK, "C", NULL));
    long double number = strtold_l(text, end, plain);

    freelocale(plain);
    return number;
}
