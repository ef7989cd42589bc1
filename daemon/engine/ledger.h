/*
 * The books of one run: what has been committed so far, as the sync state and as progress. It sends
 * the messages that tell of them. One thread at a time uses it.
 */
#pragma once

#include "engine/connector.h"
#include "engine/record.h"

struct ledger;

/* The request (see run.h) and the sink outlive it. */
struct ledger *ledger_new(const json_t *request, const struct sink *sink);
void ledger_free(struct ledger *ledger);

/*
 * The configured catalog without the streams that have ended under this run_id, and with the run's
 * time_ceiling as each one's default time_range.lt. It may be called beside the ledger's user.
 */
json_t *ledger_catalog_left(const struct ledger *ledger, const struct catalog *catalog);

/* The source's part of a sync state as an object of states by key; see feed.h for the keys. */
json_t *checkpoint_from_state(const json_t *sync_state);
/* Says which streams there are, and where the run starts. The checkpoint is copied. */
void ledger_begin(struct ledger *ledger, const struct catalog *catalog, const json_t *checkpoint);

/* These three note what a commit held. */
void ledger_add_records(struct ledger *ledger, const struct stream *stream, size_t count);
void ledger_add_state(struct ledger *ledger, const char *key, json_t *state);
void ledger_add_message(struct ledger *ledger, const char *type, json_t *payload);
/* The destination's owed work, as an array of owed_to_json. */
void ledger_set_owed_rows(struct ledger *ledger, json_t *lines);
/* Sends progress and a checkpoint, unless it has just done so. Returns when to call it again. */
double ledger_publish(struct ledger *ledger);

/* Whether a progress message has failed streams or owed work, which `error` then names. */
bool progress_find_failure(const json_t *progress, struct error *error);
/* The `eof` payload. `error` is NULL if the run went well, though streams may have failed. */
json_t *ledger_eof(struct ledger *ledger, bool has_more, const char *reason,
                   const struct error *error);
