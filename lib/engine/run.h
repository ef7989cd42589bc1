/*
 * One bounded run of the engine: a request goes in, and protocol messages come out, ending in
 * `eof`. The engine knows no store. `syncd sync` calls it directly, and the daemon through a
 * worker.
 *
 * The request:
 *   operation     "check", "discover", "setup", "teardown", "sync", "read" (a sync with no
 *                 destination) or "write" (one with no source)
 *                 "spec" has no pipeline. It sends {"type", "config"} as a `spec` for each of
 *                 `types` of the side `only` that can be asked
 *   pipeline      valid, with its credentials filled in. A side that is not run may be left out
 *   catalog       a configured catalog, in place of the source's and the pipeline's `streams`.
 *                 Its `additions` (see wire.h) hold for `read` and `write`
 *   inputs        an array of JSON texts. For `write`, its messages. For `read` and `sync`, events:
 *                 they are applied, and nothing is listed or polled
 *   replay_after  sync: apply the source's events since this time again, and list nothing
 *   child_sets    read: send `child_set` messages too
 *   only          "source" or "destination": check, setup or teardown that side alone
 *   alter_tables  setup: add missing columns to tables that have rows
 *   drop_data     teardown: delete the pipeline's rows
 *   spared_id     teardown: leave the destination alone if it holds this id
 *   store_id      of the daemon that runs it
 *   yields        fail with "another_writer" if a writer from outside that store has taken over
 *   epoch         fences off runners with a lower one; if absent, the next one is taken
 *   lease         seconds after which a frozen run loses its locks in the destination
 *   impatient     the destination may cut a wait short, since a patient run follows a failure
 *   tells_commits send `commits` messages
 *   state         the sync state. A checkpoint in the destination counts for more, since it was
 *                 committed with the rows, unless `trust_state` is set. A state that has
 *                 `handed_in` is another engine's: it counts while the destination has no
 *                 checkpoint, for the streams that have rows
 *   reset_state   start from nothing
 *   no_state      neither read nor write a checkpoint in the destination
 *   time_limit, soft_time_limit (seconds), state_limit, run_id
 *   scheduled     the caller runs the pipeline again when `next_run_in` says, so only what is due
 *                 is done. Otherwise every stream is looked at, and failed ones are tried again
 *   retry_streams with `scheduled`: try failed streams again now
 *   linger        seconds to wait for more input before ending; `follow` waits for ever
 *   budget_in_destination  share the request budget with other runs into the destination
 *   pushed        it is run for pushed events, so it makes no request that is not due
 *   job           sync: beside the usual work, list again. {"id": tells it from earlier jobs,
 *                 "streams": names, or all; "time_range"; "compare": write nothing, but compare
 *                 with the stored rows; "repair": and write what differs}. The same job must be
 *                 given to each run until it is done; leaving it out abandons it
 *   fails_with_job  the run fails unless its job is done, has read every stream and leaves no
 *                 difference
 *   checkpoints   send `checkpoint` messages in place of `source_state` and `stream_status`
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

/* Keeps a reference to `request`. The sink is called by one thread at a time, and may block. */
struct run *run_new(json_t *request, struct rate_limiter *limiter, const struct sink *sink);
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
