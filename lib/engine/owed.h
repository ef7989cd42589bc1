/*
 * Owed work is a request that the source could not complete, or a row that the destination refused.
 * Owed work is never dropped: it holds back its stream's `synced_through`, is listed in progress,
 * and is retried on the schedule that is defined here. No I/O. Times are Unix seconds.
 */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* The backoff after an attempt that fails `age` seconds after the first failure. */
int64_t owed_pause(int64_t age, int64_t longest);

/* One entry of a progress message's `owed`. An entry may cover many items with the same cause. */
struct owed {
    const char *stream; /* NULL if a whole account is affected */
    const char *account_id;
    const char *what; /* names one of the items for a person, such as an object's id */
    int64_t count;
    int64_t since, retry_at;
    int64_t through; /* the stream is complete up to this time even so; 0 if unknown */
    const struct error *error;
};

/* {"stream", "account_id", "what", "count", "since", "retry_at", "synced_through", "error"} */
json_t *owed_to_json(const struct owed *owed);

/* `lines` is an array of owed_to_json. */

/* Seconds until the first retry, by this machine's clock; INFINITY if nothing is owed. */
double owed_due_in(const json_t *lines);
/*
 * Adds the lines to a progress message, marks their streams errored, and lowers `synced_through`.
 */
void owed_add_to_progress(json_t *progress, const json_t *lines);
/* The line as the error of a run. */
void owed_line_to_error(const json_t *line, struct error *error);
