/* Reads a number whose decimal point is ".", even in a program that has set another locale. */
#pragma once

/* Like strtold. */
long double decimal_parse(const char *text, char **end);
