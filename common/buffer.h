/* A growable byte buffer. A zeroed struct is empty; once written to, `data` ends in a NUL. */
#pragma once

#include "common/alloc.h"

#include <stdarg.h>
#include <stdbool.h>

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

/* In a function like printf: declares the buffer `text`, and formats the arguments into it. */
#define FORMAT_ARGUMENTS(text, format)                                                             \
    AUTO_BUFFER struct buffer text = {0};                                                          \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    buffer_vprintf(&(text), format, arguments);                                                    \
    va_end(arguments)

struct buffer {
    char *data;
    size_t size, capacity;
};

/* Makes room for `more` bytes and a NUL, and returns where they go. The size does not change. */
char *buffer_reserve(struct buffer *buffer, size_t more);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_char(struct buffer *buffer, char character);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_vprintf(struct buffer *buffer, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
/* Keeps the first `size` bytes, and the memory. */
void buffer_truncate(struct buffer *buffer, size_t size);
/* The content as a string; never NULL. */
const char *buffer_text(const struct buffer *buffer);
/* Hands the content to the caller, who frees it, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
