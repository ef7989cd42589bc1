/*
 * Tracks what a run has committed, as its sync state and its progress, and sends the `progress`,
 * `checkpoint` and state messages. Used by one thread at a time. Nothing here fails.
 */
#pragma once

#include "engine/connector.h"
#include "engine/record.h"

struct run_progress;

/* The request and the sink must outlive the result. */
struct run_progress *run_progress_new(const struct run_request *request, const struct sink *sink);
void run_progress_free(struct run_progress *tracker);

/*
 * The configured catalog without the streams that have ended under this run_id, and with the run's
 * time_ceiling as each one's default time_range.lt. Safe to call while the writer's thread uses the
 * tracker.
 */
json_t *run_progress_catalog_left(const struct run_progress *tracker,
                                  const struct catalog *catalog);

/* The source's part of a sync state, as an object of states by key (see record_queue.h). */
json_t *checkpoint_from_state(const json_t *sync_state);
/* Says which streams there are, and where the run starts. The checkpoint is copied. */
void run_progress_begin(struct run_progress *tracker, const struct catalog *catalog,
                        const json_t *checkpoint);

/* What the sync state has as `destination`, in place of an empty object. Takes the reference. */
void run_progress_set_destination_state(struct run_progress *tracker, json_t *state);

/* These three record what a commit contained. */
void run_progress_add_records(struct run_progress *tracker, const struct stream *stream,
                              size_t count);
void run_progress_add_state(struct run_progress *tracker, const char *key, json_t *state);
/* The newest that was added, or that the run began with; or NULL. Borrowed. */
json_t *run_progress_stream_state(const struct run_progress *tracker, const char *stream);
void run_progress_add_message(struct run_progress *tracker, const char *type, json_t *payload);
/* The destination's owed work, as an array of owed_to_json. */
void run_progress_set_owed_rows(struct run_progress *tracker, json_t *lines);
/* Whether any stream has this status, such as "started", in this request. */
bool run_progress_has_status(const struct run_progress *tracker, const char *status);
/* Sends progress and a checkpoint if they are due. Returns when to call again (clock_monotonic). */
double run_progress_publish(struct run_progress *tracker);

/* Whether a progress message has failed streams or owed work, which `error` then names. */
bool progress_find_failure(const json_t *progress, struct error *error);
/* The `eof` payload. `error` is NULL if the run went well, though streams may have failed. */
json_t *run_progress_eof(struct run_progress *tracker, bool has_more, const char *reason,
                         const struct error *error);
