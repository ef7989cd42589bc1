/*
 * A source's end of a run. What it feeds goes, in order, through a queue that is bounded in bytes
 * to the thread that writes; feeding blocks while the queue is full. Once the destination has
 * failed, all that is fed is dropped and record_queue_is_cut is true. Only the source's thread
 * feeds it.
 */
#pragma once

#include "engine/record.h"

/*
 * Checkpoint keys: a stream's name, alone or followed by a dot and anything, for what is forgotten
 * with that stream; this one; and others that start with "@".
 */
#define GLOBAL_STATE_KEY "@global"

struct record_queue;

/* `data` is the object as the source has it: the engine drops unwanted fields and adds its own. */
void record_queue_record(struct record_queue *queue, const struct record *record);
void record_queue_child_set(struct record_queue *queue, const struct child_set *set);
/*
 * Consumes `state`; NULL removes the key. It is stored with all that came before it and, if
 * `with_next`, in one commit with the next state.
 */
void record_queue_state(struct record_queue *queue, const char *key, json_t *state, bool with_next);
/*
 * Consumes `payload`, and passes it on once all that came before it is committed. The types are
 * "stream_status", "ack", and "report": the `source` of a progress message (see run.h), with
 * `owed`, and `streams` giving each one's `fraction`, `synced_through` and `listed_at`.
 */
void record_queue_message(struct record_queue *queue, const char *type, json_t *payload);

/*
 * Waits until all that was fed is committed. An empty array if the destination cannot tell. If the
 * query `can_wait` and the table is locked, an object instead: the error, as error_to_json gives
 * it.
 */
json_t *record_queue_stale_rows(struct record_queue *queue, const struct stale_query *query);

/* Likewise: the findings of the `compared` records (see run.h); NULL if the feed is cut. */
json_t *record_queue_tally(struct record_queue *queue);
void record_queue_clear_marks(struct record_queue *queue);

/*
 * Says that no true stamp is above this one, or above those that are fed later; see `ceiling` in
 * `struct batch`. record_queue_ceiling is 0 until then, and may be called from any thread.
 */
void record_queue_raise_ceiling(struct record_queue *queue, int64_t stamp);
int64_t record_queue_ceiling(struct record_queue *queue);
/* Whether the destination has set rows aside. */
bool record_queue_has_owed_rows(struct record_queue *queue);

/* Start nothing new, and finish what is in flight. */
bool record_queue_is_stopping(struct record_queue *queue);
/* Return now. */
bool record_queue_is_cut(struct record_queue *queue);
/* The seconds until one of the two above may change by itself. */
double record_queue_time_left(struct record_queue *queue);
/* How many more times a stream's state may be fed before the run's state limit is reached. */
int64_t record_queue_states_left(const struct record_queue *queue);
/* Counts one against it, for a stream's state that is saved inside a key that starts with "@". */
void record_queue_count_state(struct record_queue *queue);
/* The destination is the bottleneck, so fetching faster would not help. */
bool record_queue_is_congested(struct record_queue *queue);

struct input {
    char *text; /* the taker frees it */
    size_t size;
    int64_t sequence;
};

/*
 * From any thread. Inputs whose sequence is 0 are not acknowledged, and are dropped when 8 MiB of
 * them wait, so something else must cover for them. An empty one asks the source to poll now.
 */
void record_queue_push(struct record_queue *queue, const char *event, size_t size,
                       int64_t sequence);
/* An input that is neither acknowledged nor ever dropped. */
void record_queue_add_input(struct record_queue *queue, const char *text, size_t size);
/* Takes the oldest pushed event, if there is one. */
bool record_queue_take_input(struct record_queue *queue, struct input *input);
bool record_queue_has_input(struct record_queue *queue);
/* An eventfd that becomes readable when there is input or the run is to stop. Read it to reset. */
int record_queue_descriptor(const struct record_queue *queue);
