/* Writing and pruning the feed of changes, `_changes`. */
#pragma once

#include "sql/private.h"

/* change_drafts.c */

/*
 * Notes the present state of the rows that the part and its `sets`, a list, may change. Leaves out
 * the records of a load, and then returns true in `*has_gap`.
 */
bool changes_draft(struct sql_destination *db, int64_t commit_number,
                   const struct batch_stream *part, const struct buffer *sets, bool *has_gap,
                   struct error *error);
/* These append the statements that drop the drafts of unchanged rows, and that number the rest. */
void changes_add_comparison(const struct sql_destination *db, struct buffer *sql);
void changes_add_publication(const struct sql_destination *db, struct buffer *sql);

/* change_seq.c */

/*
 * Says that this transaction changes the stream's table in a way that `_changes` does not show. Its
 * commit then raises the stream's row in `_change_gaps` to a fresh seq. A stream has such a row
 * from the first time that a writer with `changes` on has set it up; until then the feed covers
 * nothing.
 */
void changes_note_gap(struct sql_destination *db, const char *stream);
/* The same, if only this account's rows change. Exports of other accounts then need no snapshot. */
void changes_note_account_gap(struct sql_destination *db, const char *stream,
                              const char *account_id);
/* On opening with `changes` on: gives each stream of the catalog its row in `_change_gaps`. */
bool changes_start_feed(struct sql_destination *db, struct error *error);
/* Says that this transaction has removed the stream's change `seq`. */
void changes_note_pruned(struct sql_destination *db, const char *stream, int64_t seq);
/* Appends the statements that must run last, just before COMMIT. */
void changes_add_closing(struct sql_destination *db, struct buffer *sql);
void changes_forget_transaction(struct sql_destination *db);

/* change_pruning.c */

/* On opening. `oldest_age` is the seconds since the feed's first row was added, or 0. */
void changes_plan_pruning(struct sql_destination *db, int64_t oldest_age);
/* Call it with each write, so that a long run prunes too. */
void changes_watch_age(struct sql_destination *db);
/* If `must_prune` is set, removes a batch of old changes in a transaction of its own. */
bool changes_prune(struct sql_destination *db, struct error *error);
