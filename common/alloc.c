#include "common/alloc.h"

#include "common/fatal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *must_allocate(void *pointer)
{
    if (!pointer)
        fatal("out of memory");
    return pointer;
}

void *xmalloc(size_t size)
{
    return must_allocate(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return must_allocate(calloc(count ? count : 1, size));
}

void *xreallocarray(void *pointer, size_t count, size_t size)
{
    return must_allocate(reallocarray(pointer, count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return text ? must_allocate(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t size)
{
    return must_allocate(strndup(text, size));
}

char *xasprintf(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_allocate(size < 0 ? NULL : text);
}

#ifdef __SANITIZE_ADDRESS__
/* Compiled in, since workers get no environment. The default quarantine takes 256 MiB a process. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=16:malloc_context_size=12";
}
#endif
