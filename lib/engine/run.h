/*
 * One bounded run of the engine: a request goes in, and protocol messages come out, ending in
 * `eof`. The engine knows no store. `syncd sync` calls it directly, and the daemon through a
 * worker.
 *
 * Messages beyond the protocol's:
 *   checkpoint    the whole sync state as committed, at most once a second
 *   commits       {"count"} of the pipeline's commits that the destination holds, and the
 *                 "destination_id" that it holds. A setup sends only the id
 *   lines         a string of whole protocol lines, to pass on as it is: the records of `read`,
 *                 and what `write` echoes once it is committed
 *   ack           {"sequence"}: all inputs up to that one are committed
 *
 * `setup` sends a `control` message if the source has pinned or created something. What `check`,
 * `setup` or `teardown` could not do, though it succeeds, is told by sink_warn.
 *
 * A failed `eof` has `error` (see error_to_json). If the run itself went well but named streams
 * failed, its code is "stream_failed" and `next_run_in` still holds. In `progress`, `run_progress`
 * and `request_progress`, a stream also has `fraction` (of its first load, an estimate) and
 * `synced_through` and `listed_at` (when it was last listed in full). `owed` is an array of
 * owed_to_json, and there is `source`: {"loaded": all first loads are over, "next_run_in":
 * seconds, "synced_through": of the pipeline, for which a stream without events is current until
 * its next look is due (null while no claim can be made), "interval": the seconds by which that
 * may trail when all is well, "warning": an error as shown, while changes come more slowly than the
 * config promises, "waiting_on": text or null, "requests" and
 * "throttled": counts for this run, "reads": {"last_30_days", "projected"}, "accounts":
 * {"connected", "loaded", "revoked"} if any are followed, "job": {"id", "done", "fraction", and
 * once done "streams"}}. Those `streams` are, by name, {"status": "completed", "skipped" or
 * "errored", "message"}, and after a comparison also have the counts "checked", "missing",
 * "different", "extra" and "remaining" (not repaired), and "samples": up to ten ids for each kind.
 */
#pragma once

#include "engine/connector.h"
#include "engine/rate_limiter.h"

#include <stdio.h>

struct run;

/* The request outlives the run. The sink is called by one thread at a time, and may block. */
struct run *run_new(const struct run_request *request, struct rate_limiter *limiter,
                    const struct sink *sink);
void run_free(struct run *run);
/* Has `write` take its messages from this file, one a line, in place of `inputs`. */
void run_set_input(struct run *run, FILE *input);

/* Blocks until the run is over, and returns the `eof` payload, which has not been sent. */
json_t *run_execute(struct run *run);

/* These may be called from another thread while it runs. */

/* Ends it soon, with what has been read committed. `has_more` says whether work is left. */
void run_stop(struct run *run);
/* Hands the source a pushed event, as JSON text. Sequences must rise. */
void run_push(struct run *run, const char *event, size_t size, int64_t sequence);
