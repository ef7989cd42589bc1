/* Polling pipelines until they reach a status. */
#pragma once

#include "ctl/session.h"
#include "ctl/tally.h"

/* What can be waited for: each status, and "deleted". Ends with NULL. */
extern const char *const await_targets[];

struct await {
    const char *target;       /* NULL waits only for the pipeline to be gone */
    double timeout, interval; /* seconds; the time-out may be INFINITY */
    bool accepts_pause; /* for await_pipelines: a pipeline that a person has paused counts too */
    /* Gets each status, and NULL before anything else is printed. May be NULL. */
    void (*on_status)(void *context, const json_t *status);
    void *context;
};

/*
 * For the pipeline that the session names. Returns the last status, or {"id", "deleted": true} with
 * any "left_behind"; the caller frees it. Keeps waiting through a restart of the daemon. Fails with
 * the pipeline's own error if it lands in `error` on the way to a target, and with the code
 * "timed_out" if time runs out.
 */
json_t *await_pipeline(struct session *session, const struct await *await, struct error *error)
    MUST_CHECK;
/*
 * The same for each of `ids`, with the outcomes in the tally. The `target` must be set, and
 * `interval` and `on_status` are ignored. Fails only if the daemon stays cut off.
 */
bool await_pipelines(struct session *session, const struct await *await, const json_t *ids,
                     struct tally *tally, struct error *error) MUST_CHECK;

/* Prints a deletion's "left_behind" on standard error, and fails if there is any. */
bool await_report_leftovers(const json_t *deletion, struct error *error);
