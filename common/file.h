/* Reads small text files whole, and replaces files atomically. */
#pragma once

#include "common/error.h"

enum { FILE_SIZE_LIMIT = 16 << 20 };

/*
 * The whole file ("-" is standard input) without its byte order mark; the caller frees it. NULL,
 * with ERROR_INVALID, if it is unreadable, above FILE_SIZE_LIMIT, or not UTF-8 text.
 */
char *file_read_text(const char *path, struct error *error) MUST_CHECK;
/* The same for what is in memory, with a NUL after it. */
char *file_accept_text(const char *text, size_t size, const char *path, struct error *error)
    MUST_CHECK;
/* Like file_read_text, but parses the JSON. An error gives the file, line and column. */
json_t *file_read_json(const char *path, struct error *error) MUST_CHECK;

/*
 * Renames `draft`, which is open as `file`, to `path`, and syncs both. Even a power cut leaves
 * either the old file or the whole new one. On failure, errno says why.
 */
bool file_publish(int file, const char *draft, const char *path) MUST_CHECK;
