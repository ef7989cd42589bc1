/* Live progress bars on a terminal, drawn from the protocol's `progress` payload. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdio.h>

struct progress_view;

/* clang-format off */
#define PLAIN_FLAG {"plain", NULL, "Show progress as lines of text", NULL, 0}
/* clang-format on */

/* NULL if `out` is not a terminal. The other functions do nothing with a NULL view. */
struct progress_view *progress_view_new(FILE *out);
/* For --plain, on any file: a line of totals every few seconds, and no escape codes. */
struct progress_view *progress_view_new_plain(FILE *out);
/* Leaves the last picture on the screen, with the cursor below it. */
void progress_view_free(struct progress_view *view);

/*
 * Replaces the last picture with one that fits the terminal: failed streams, a bar for each one
 * that is loading, and totals. A top-level `title`, which is not in the protocol, is drawn first.
 */
void progress_view_draw(struct progress_view *view, const json_t *progress);
/* Erases the picture, so that something else can be printed before the next one. */
void progress_view_clear(struct progress_view *view);

/* Such as "3 of 9 streams done, 2 skipped; 1,200 writes". The caller frees it. */
char *progress_summary(const json_t *progress);

/* These two take a finished verify job, with its `streams`. */

int64_t progress_differences(const json_t *job);
/* Fails with the code "differences". */
bool progress_has_no_differences(const json_t *job, struct error *error);
