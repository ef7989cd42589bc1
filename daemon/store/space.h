/*
 * The disk space of a SQLite store, whose file is at `path`. Even a deletion needs room in the
 * write-ahead log, so a file beside the store reserves some.
 */
#pragma once

#include <stdint.h>

/* Bytes by which the store may still grow; INT64_MAX if that cannot be told. */
int64_t space_left(const char *path);
/* Makes the reserve, unless the disk is nearly full. */
void space_make_reserve(const char *path);
void space_release_reserve(const char *path);
