/*
 * One spreadsheet: its sheets, reading ranges, and committing edits.
 *
 * A commit is one batchUpdate, which Google applies atomically. Each commit replaces a named range,
 * the revision, with a new one. So a commit fails if anyone else has committed since our last, and
 * the revision's name shows whether a commit whose answer was lost took effect.
 */
#pragma once

#include "common/json_scan.h"
#include "connectors/sheets/google.h"

#include <sys/queue.h>

/* The hidden sheet that holds the revision. A planner must make sure that it exists. */
#define STATE_SHEET "_syncd"

enum { COLUMN_LIMIT = 18278 };

/* Valid until the next spreadsheet_refresh. Its size includes the edits planned so far. */
struct sheet {
    char *title;
    int64_t id;
    size_t rows, columns;
    SLIST_ENTRY(sheet) link;
};

struct spreadsheet {
    struct google *google;
    char *id;
    SLIST_HEAD(, sheet) sheets;
    char *revision, *revision_id; /* as of the last refresh or commit, or NULL */
    char *own_revision;           /* of our last commit; NULL before the first */
    unsigned failed_commits;      /* a change makes cached rows and metadata invalid */
    struct buffer edits;
};

void spreadsheet_release(struct spreadsheet *spreadsheet);
/* Creates the spreadsheet, with one empty sheet, and sets `id`. */
bool spreadsheet_create(struct spreadsheet *spreadsheet, const char *title, const char *sheet,
                        struct error *error) MUST_CHECK;
bool spreadsheet_refresh(struct spreadsheet *spreadsheet, struct error *error) MUST_CHECK;
/* Ignores letter case, as Google does. NULL if there is no such sheet. */
struct sheet *spreadsheet_find(const struct spreadsheet *spreadsheet, const char *title);

/* Adds `cells`, such as "A:D", of a sheet to an array of ranges. */
void spreadsheet_add_range(json_t *ranges, const char *title, const char *cells);
/* `rows` is the inside of an array of arrays, without the empty rows and cells at their ends. */
typedef void range_visitor(void *context, size_t index, struct slice rows);
bool spreadsheet_read(struct spreadsheet *spreadsheet, const json_t *ranges, range_visitor *visit,
                      void *context, struct error *error) MUST_CHECK;

/* Plans edits with the functions below. Called again for each attempt, after a refresh. */
typedef bool edit_planner(void *context, struct error *error);
/* Does nothing if nothing is planned. ERROR_FENCED if another run has committed since we did. */
bool spreadsheet_commit(struct spreadsheet *spreadsheet, edit_planner *plan, void *context,
                        struct error *error) MUST_CHECK;
/* For a commit after the first that edits only STATE_SHEET. The first attempt skips the refresh. */
bool spreadsheet_commit_state(struct spreadsheet *spreadsheet, edit_planner *plan, void *context,
                              struct error *error) MUST_CHECK;
/* Sets ERROR_FENCED, and returns false. */
bool spreadsheet_fenced(struct error *error);

/* Finds a sheet, or adds it with one column. A visible sheet gets a frozen header and one row. */
struct sheet *spreadsheet_ensure(struct spreadsheet *spreadsheet, const char *title, bool hidden);
/* Makes the sheet at least this large. */
void spreadsheet_grow(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t rows,
                      size_t columns);
void spreadsheet_insert_rows(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                             size_t count);
/* `at` must be a column that exists. */
void spreadsheet_insert_columns(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                                size_t count);
void spreadsheet_delete_rows(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                             size_t count);

/* Adds the CellData for a row and a column, both counted from 0. */
typedef void cell_maker(void *context, size_t row, size_t column, struct buffer *to);
struct area {
    size_t row, rows, column, columns;
};
void spreadsheet_put(struct spreadsheet *spreadsheet, const struct sheet *sheet, struct area area,
                     cell_maker *make, void *context);
