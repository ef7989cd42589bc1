/* The destination's handle: one pipeline's copy in one spreadsheet. */
#pragma once

#include "connectors/sheets/cell.h"
#include "connectors/sheets/notes.h"
#include "connectors/sheets/tab.h"
#include "engine/destination.h"

enum {
    /* Cells take up to four times a record's bytes, and Google advises requests of 2 MB. */
    SHEETS_BATCH_BYTES = 500000,
    KEY_BYTES = 2000, /* a note must fit its cell, with every byte of its key escaped */
    READ_ATTEMPTS = 3,
};

/*
 * The state is kept as text in the cells of STATE_SHEET:
 *   version
 *   mode      of the rows, "live" or "test"
 *   fields    by stream; see struct tab
 *   filters   by stream: the digest of the filter that all its rows have passed
 *   owner     "pipeline_id" and "account_id"; the "streams" and "accounts" that it has written;
 *             its last run's "epoch", "store_id" and "selected" streams; its "checkpoint", and
 *             those that are "parked" (see claim.c); the count of its "commits"; and by stream,
 *             the "digests" of a tab's keys, whether it is "unchecked" since a write by position,
 *             and the rows that were "refused"
 *   former    earlier owners whose rows are still there, with the first four of those keys
 */
struct copy {
    const struct destination_request *request;
    struct book book;
    struct notes notes;
    struct tab *tabs; /* by the index of the stream */
    json_t *state;
    int64_t epoch, commits;
    bool has_unsaved_check; /* the stored state calls a tab unchecked that is not */
};

/* copy.c */

struct copy *copy_new(const struct destination_request *request);
void copy_free(void *handle);
/* These two follow a survey. */
json_t *copy_read_state(struct copy *copy, struct error *error);
bool copy_load_state(struct copy *copy, struct error *error) MUST_CHECK;
/* The object under `key` in the state's owner. Borrowed. */
json_t *copy_owned(const struct copy *copy, const char *key);
/* Plans the edits that store the state and the notes. */
void copy_save(struct copy *copy);
/* Stores the state as it is, after a takeover. */
bool copy_commit_state(struct copy *copy, struct error *error) MUST_CHECK;
/* Reads what the tabs want, and fails if one no longer has its columns. */
bool copy_load_tabs(struct copy *copy, struct error *error) MUST_CHECK;
/* Whether a tab whose header has just been read may have lost all its rows. Its keys will tell. */
bool copy_suspects_emptied(const struct copy *copy, const struct tab *tab);
bool copy_is_unchecked(const struct copy *copy, const struct tab *tab);
/* Whether the keys that were just read are those that syncd left. If not, forgets the stream. */
bool copy_check_keys(struct copy *copy, const struct tab *tab);
void checkpoint_forget_stream(json_t *checkpoint, const char *stream);
/* Once the state is saved, the stream is loaded again. */
void copy_forget_stream(struct copy *copy, const char *stream);
/* Sends `commits`, if it is asked for. */
void copy_tell_commits(const struct copy *copy, bool with_count);
/* Planners, whose context is the copy. */
bool copy_plan_setup(void *context, struct error *error);
bool copy_plan_takeover(void *context, struct error *error);

/* claim.c. All but the first need the state. */

/* Fails if `copy_claim` would, and writes nothing. */
bool copy_check_claim(struct copy *copy, struct error *error) MUST_CHECK;
bool copy_claim(struct copy *copy, struct error *error) MUST_CHECK;
bool copy_take_epoch(struct copy *copy, struct error *error) MUST_CHECK;
bool copy_check_mode(struct copy *copy, struct error *error) MUST_CHECK;
/* `owner` is the state's, or a former one. */
bool copy_is_ours(const struct copy *copy, const json_t *owner);
bool copy_check_writer(const struct copy *copy, const json_t *owner, struct error *error)
    MUST_CHECK;
/* Takes the pipeline out of the former owners, and returns its record; or NULL. */
json_t *copy_take_former(struct copy *copy);
/* After a failed commit: if another has committed since we did, says who. Returns false. */
bool copy_explain_fence(struct copy *copy, struct error *error);

/* sample.c */

struct peek {
    const char *account_id; /* NULL for any */
    const char *column;
    void (*visit)(void *context, const char *stream, const char *id, struct slice cell);
    void *context;
};

/* Visits one cell of a few rows, in each tab whose name is a key of `names`. */
bool copy_peek(struct copy *copy, const json_t *names, const struct peek *peek, struct error *error)
    MUST_CHECK;
json_t *copy_sample(struct copy *copy, struct error *error);

/* scrub.c */

bool copy_is_scrubbed(const struct copy *copy, const struct stream *stream);
void copy_note_scrubbed(struct copy *copy, const struct stream *stream);
/* Follows a takeover, and comes before any other write. */
bool copy_scrub(struct copy *copy, struct error *error) MUST_CHECK;

/* refused.c */

/* Notes the record as owed, and returns true, if its tab cannot hold it. */
bool copy_refuse(struct copy *copy, const struct record *record);
/* The record, or its deletion, is being written, so its earlier versions are not owed. */
void copy_settle(struct copy *copy, const struct record *record);

/* read.c */

/* The stream's tab, with its keys read. */
struct tab *copy_load_keys(struct copy *copy, const struct stream *stream, struct error *error);
/* Like read_rows, for an object of arrays of ids by account. A row that moves may come again. */
bool copy_read_cells(struct copy *copy, const struct stream *stream, json_t *keys,
                     member_adder *add_member, row_visitor *visit, void *context,
                     struct error *error) MUST_CHECK;

/* teardown.c */

bool copy_teardown(struct copy *copy, struct error *error) MUST_CHECK;

/* The rest is as in struct destination. */
bool copy_write(void *handle, const struct batch *batch, struct error *error);
bool copy_finish(void *handle, struct error *error);
json_t *copy_retry_owed(void *handle, bool at_once, struct error *error);
bool copy_clear_marks(void *handle, struct error *error);
json_t *copy_read_checkpoint(void *handle, struct error *error);
json_t *copy_stale_rows(void *handle, const struct stale_query *query, struct error *error);
char *copy_as_stored(const struct record *record);
bool copy_read_rows(void *handle, const struct stream *stream, const char *account_id,
                    const json_t *ids, row_visitor *visit, void *context, struct error *error);
json_t *copy_read_marks(void *handle, const struct stream *stream, const json_t *after,
                        size_t limit, struct error *error);
bool copy_read_set(void *handle, struct child_set *set, struct error *error);
bool copy_count_marks(void *handle, const struct stream *stream, int64_t *count,
                      struct error *error);
