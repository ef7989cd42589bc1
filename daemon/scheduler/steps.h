/*
 * The store's side of running a job. Each function names the job by its ticket, and writes nothing
 * if the job has been taken over or deleted.
 *
 * A report is a ticket with what has happened since the last report:
 *   logs           an array of `log` payloads
 *   state          the sync state, as committed
 *   progress       the engine's `run_progress`
 *   configs        by side, the config of a `control` message; `sent` is the pipeline that was run
 *   run_id, retry_streams             as in the request
 *   preliminary    likewise: what was run in place of the job's own step, which follows at once
 *   opened         the destination has let the run in; `destination_id` is the id that it holds
 *   warnings       with `eof`: what the run could not do, though it may have succeeded
 *   ran            the request was handed to the workers
 *   progressed     the run has committed new rows
 *   settled        and it has gone on for a while, so earlier failures are over
 *   slow           it has taken longer than a short job should
 *   commits, commits_found            see restore.h
 *   listening      it has loaded, and stays open only to hear of changes
 *   acknowledged   the inbox is in the destination up to this sequence
 *   eof            the run has ended, and the job goes back to the queue or is closed
 */
#pragma once

#include "store/transaction.h"

/*
 * Takes a ticket. Returns {"eof"} if there is nothing to run, or else {"request"} for the engine,
 * and "has_events" if any wait in the inbox.
 */
json_t *steps_begin(struct transaction *transaction, json_t *ticket);
json_t *steps_report(struct transaction *transaction, json_t *report);
/* Takes back a job whose runner is gone. That counts as no failure. */
void steps_take_back(struct transaction *transaction, json_t *job);
