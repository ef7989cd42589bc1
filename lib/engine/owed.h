/*
 * Owed work: a request that the source was refused, or a row that the destination refused. It is
 * never dropped. It holds its stream's `synced_through` back, is named in progress, and is tried
 * again on the one schedule that is defined here. No I/O. Times are Unix seconds.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* The pause after a try that fails `age` seconds after the first: short at first, then growing. */
int64_t owed_pause(int64_t age, int64_t longest);

/* One line of a progress message's `owed`. It may stand for many pieces with the same cause. */
struct owed {
    const char *stream; /* NULL if it concerns a whole account */
    const char *account_id;
    const char *what; /* names one of them for a person, such as an object's id */
    int64_t count;
    int64_t since, retry_at;
    int64_t through; /* the stream lacks nothing up to this time because of it; 0 if unknown */
    const struct error *error;
};

/* {"stream", "account_id", "what", "count", "since", "retry_at", "synced_through", "error"} */
json_t *owed_to_json(const struct owed *owed);

/* These take an array of such lines. */

/* The seconds until the first is tried again, by this machine's clock; INFINITY if there is none.
 */
double owed_due_in(const json_t *lines);
/* Adds the lines to a progress message: their streams are errored, and their claims held back. */
void owed_add_to_progress(json_t *progress, const json_t *lines);
/* The line as the error of a run. */
void owed_line_to_error(const json_t *line, struct error *error);
