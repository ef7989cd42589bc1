/*
 * A source's end of a run. What it feeds goes, in order, through a queue that is bounded in bytes
 * to the thread that writes; feeding blocks while the queue is full. Once the destination has
 * failed, all that is fed is dropped and feed_is_cut is true. Only the source's thread feeds it.
 */
#pragma once

#include "engine/record.h"

/*
 * Checkpoint keys: a stream's name, alone or followed by a dot and anything, for what is forgotten
 * with that stream; this one; and others that start with "@".
 */
#define GLOBAL_STATE_KEY "@global"

struct feed;

/* `data` is the object as the source has it: the engine drops unwanted fields and adds its own. */
void feed_record(struct feed *feed, const struct record *record);
void feed_child_set(struct feed *feed, const struct child_set *set);
/*
 * Consumes `state`; NULL removes the key. It is stored with all that came before it and, if
 * `with_next`, in one commit with the next state.
 */
void feed_state(struct feed *feed, const char *key, json_t *state, bool with_next);
/*
 * Consumes `payload`, and passes it on once all that came before it is committed. The types are
 * "stream_status", "ack", and "report": the `source` of a progress message (see run.h), with
 * `owed`, and `streams` giving each one's `fraction`, `synced_through` and `listed_at`.
 */
void feed_message(struct feed *feed, const char *type, json_t *payload);

/*
 * Waits until all that was fed is committed. An empty array if the destination cannot tell. If the
 * query `can_wait` and the table is locked, an object instead: the error, as error_to_json gives
 * it.
 */
json_t *feed_stale_rows(struct feed *feed, const struct stale_query *query);

/* Likewise: the findings of the `compared` records (see run.h); NULL if the feed is cut. */
json_t *feed_tally(struct feed *feed);
void feed_clear_marks(struct feed *feed);

/*
 * Says that no true stamp is above this one, or above those that are fed later; see `ceiling` in
 * `struct batch`. feed_ceiling is 0 until then, and may be called from any thread.
 */
void feed_raise_ceiling(struct feed *feed, int64_t stamp);
int64_t feed_ceiling(struct feed *feed);
/* Whether the destination has set rows aside. */
bool feed_has_owed_rows(struct feed *feed);

/* Start nothing new, and finish what is in flight. */
bool feed_is_stopping(struct feed *feed);
/* Return now. */
bool feed_is_cut(struct feed *feed);
/* The seconds until one of the two above may change by itself. */
double feed_time_left(struct feed *feed);
/* How many more times a stream's state may be fed before the run's state limit is reached. */
int64_t feed_states_left(const struct feed *feed);
/* Counts one against it, for a stream's state that is saved inside a key that starts with "@". */
void feed_count_state(struct feed *feed);
/* The destination is the bottleneck, so fetching faster would not help. */
bool feed_is_congested(struct feed *feed);

struct input {
    char *text; /* the taker frees it */
    size_t size;
    int64_t sequence;
};

/*
 * From any thread. Inputs whose sequence is 0 are not acknowledged, and are dropped when 8 MiB of
 * them wait, so something else must cover for them. An empty one asks the source to poll now.
 */
void feed_push(struct feed *feed, const char *event, size_t size, int64_t sequence);
/* An input that is neither acknowledged nor ever dropped. */
void feed_give(struct feed *feed, const char *text, size_t size);
/* Takes the oldest pushed event, if there is one. */
bool feed_take_input(struct feed *feed, struct input *input);
bool feed_has_input(struct feed *feed);
/* An eventfd that becomes readable when there is input or the run is to stop. Read it to reset. */
int feed_descriptor(const struct feed *feed);
