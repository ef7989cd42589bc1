/*
 * What the files of this folder share: the handle of one pipeline's open spreadsheet, and the
 * functions on it. Those fail as destination.h describes.
 */
#pragma once

#include "connectors/sheets/cell.h"
#include "connectors/sheets/metadata.h"
#include "connectors/sheets/tab.h"
#include "engine/destination.h"

enum {
    /* Cells take up to four times a record's bytes, and Google advises requests of 2 MB. */
    SHEETS_BATCH_BYTES = 500000,
    KEY_BYTES = 2000, /* a metadata entry must fit its cell, with every byte of its key escaped */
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
 *             how often it was "emptied", and the rows that were "refused"
 *   former    earlier owners whose rows are still there, with the first four of those keys
 */
struct sheets {
    const struct destination_request *request;
    struct spreadsheet spreadsheet;
    struct metadata metadata;
    struct tab *tabs; /* by the index of the stream */
    json_t *state;
    json_t *forgotten; /* by name, the streams that must be loaded again */
    int64_t epoch, commits;
    bool has_unsaved_check; /* the stored state calls a tab unchecked that is not */
};

/* state.c */

struct sheets *sheets_new(const struct destination_request *request);
void sheets_free(void *handle);
/* Reads the state into the handle. Call spreadsheet_refresh first. */
bool sheets_load_state(struct sheets *sheets, struct error *error) MUST_CHECK;
/* The object under `key` in the state's owner. Borrowed. */
json_t *sheets_owner_state(const struct sheets *sheets, const char *key);
/* Plans the edits that store the state and the row metadata. */
void sheets_save(struct sheets *sheets);
/* Commits the state as it is. The run must have taken the spreadsheet over. */
bool sheets_commit_state(struct sheets *sheets, struct error *error) MUST_CHECK;
/* `owner` is the state's current owner, or a former one. */
bool sheets_is_ours(const struct sheets *sheets, const json_t *owner);
bool sheets_check_writer(const struct sheets *sheets, const json_t *owner, struct error *error)
    MUST_CHECK;
/* After a failed commit: if another run has committed since we did, says which. Returns false. */
bool sheets_explain_fence(struct sheets *sheets, struct error *error);
/* Sends `commits`, if the request asks for it. */
void sheets_report_commits(const struct sheets *sheets, bool with_count);
void checkpoint_forget_stream(json_t *checkpoint, const char *stream);
/* Drops the stream's checkpoint, so that it is loaded again once the state is saved. */
void sheets_forget_stream(struct sheets *sheets, const char *stream);
bool sheets_has_lost_rows(void *handle, const char *stream);
bool sheets_was_emptied(void *handle, const char *stream);
json_t *sheets_read_losses(void *handle);
/* Whether all stored rows of the stream have passed its current filter. */
bool sheets_is_scrubbed(const struct sheets *sheets, const struct stream *stream);
void sheets_note_scrubbed(struct sheets *sheets, const struct stream *stream);

/* integrity.c */

/* Reads the headers and keys that the tabs ask for. Fails if a tab has lost a column. */
bool sheets_load_tabs(struct sheets *sheets, struct error *error) MUST_CHECK;
/* Whether a tab whose header has just been read may have lost all its rows. */
bool sheets_suspects_emptied(const struct sheets *sheets, const struct tab *tab);
/* Whether rows were written by position, and the keys have not been checked since. */
bool sheets_is_unchecked(const struct sheets *sheets, const struct tab *tab);
/* Whether the keys that were just read are those that syncd left. If not, forgets the stream. */
bool sheets_check_keys(struct sheets *sheets, const struct tab *tab);
/* After a commit: fails if it hit the wrong rows. */
bool sheets_check_positions(struct sheets *sheets, struct error *error) MUST_CHECK;

/* sample.c */

struct column_sample {
    const char *account_id; /* NULL for any */
    const char *column;
    void (*visit)(void *context, const char *stream, const char *id, struct slice cell);
    void *context;
};

/* Visits one column of a few rows, in each tab whose name is a key of `names`. */
bool sheets_sample_column(struct sheets *sheets, const json_t *names,
                          const struct column_sample *sample, struct error *error) MUST_CHECK;
json_t *sheets_read_sample(struct sheets *sheets, struct error *error);

/* claim.c. All but the first need the state loaded. */

/* Fails if sheets_claim would, and writes nothing. */
bool sheets_check_claim(struct sheets *sheets, struct error *error) MUST_CHECK;
bool sheets_claim(struct sheets *sheets, struct error *error) MUST_CHECK;
bool sheets_take_epoch(struct sheets *sheets, struct error *error) MUST_CHECK;
bool sheets_check_mode(struct sheets *sheets, struct error *error) MUST_CHECK;
/* Removes the pipeline from the former owners, and returns its record; or NULL. */
json_t *sheets_take_former(struct sheets *sheets);

/* setup.c: two of `edit_planner`, whose context is the handle */

bool sheets_plan_setup(void *context, struct error *error);
bool sheets_plan_takeover(void *context, struct error *error);

/* scrub.c */

/* Call this after a takeover, and before any other write. */
bool sheets_scrub(struct sheets *sheets, struct error *error) MUST_CHECK;

/* refused.c */

/* Records the row as owed, and returns true, if its tab cannot hold it. */
bool sheets_refuse(struct sheets *sheets, const struct record *record);
/* The record, or its deletion, is being written, so its earlier versions are not owed. */
void sheets_settle(struct sheets *sheets, const struct record *record);

/* read.c */

/* The stream's tab, with its keys read. */
struct tab *sheets_load_keys(struct sheets *sheets, const struct stream *stream,
                             struct error *error);
/* Like read_rows, for an object of arrays of ids by account. A row that moves may come again. */
bool sheets_read_cells(struct sheets *sheets, const struct stream *stream, json_t *keys,
                       member_adder *add_member, row_visitor *visit, void *context,
                       struct error *error) MUST_CHECK;

/* walks.c */

/* Plans the storing of the part's marks and id lists. */
void sheets_plan_findings(struct metadata *metadata, const struct batch_stream *part);

/* teardown.c */

bool sheets_release_pipeline(struct sheets *sheets, struct error *error) MUST_CHECK;

/* The members of `struct destination`; see destination.h. */
bool sheets_write(void *handle, const struct batch *batch, struct error *error);
bool sheets_finish(void *handle, struct error *error);
json_t *sheets_retry_owed(void *handle, bool at_once, struct error *error);
bool sheets_clear_marks(void *handle, struct error *error);
json_t *sheets_read_checkpoint(void *handle, struct error *error);
json_t *sheets_stale_rows(void *handle, const struct stale_query *query, struct error *error);
char *sheets_as_stored(const struct record *record);
bool sheets_read_rows(void *handle, const struct stream *stream, const char *account_id,
                      const json_t *ids, row_visitor *visit, void *context, struct error *error);
json_t *sheets_read_marks(void *handle, const struct stream *stream, const json_t *after,
                          size_t limit, struct error *error);
bool sheets_read_set(void *handle, struct child_set *set, struct error *error);
json_t *sheets_read_ids(void *handle, const struct id_list *which, size_t limit,
                        struct error *error);
bool sheets_count_checked(void *handle, const struct stream *stream, int64_t *count,
                          struct error *error);
