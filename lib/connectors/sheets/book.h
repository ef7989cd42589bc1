/*
 * One spreadsheet: its sheets, reading ranges, and committing edits.
 *
 * A commit is one batchUpdate, which Google applies whole or not at all. It deletes the named range
 * that the last commit added, and adds another. So it fails if anyone has committed since, and the
 * name shows whether a commit whose answer was lost took effect.
 */
#pragma once

#include "connectors/sheets/google.h"
#include "engine/scan.h"

#include <sys/queue.h>

/* The hidden sheet on which that range lies. A plan must see to it that it exists. */
#define STATE_SHEET "_syncd"

enum { COLUMN_LIMIT = 18278 };

/* Valid until the next survey. Its size includes the edits planned so far. */
struct sheet {
    char *title;
    int64_t id;
    size_t rows, columns;
    SLIST_ENTRY(sheet) link;
};

struct book {
    struct google *google;
    char *id;
    SLIST_HEAD(, sheet) sheets;
    char *found, *found_id; /* the named range at the last survey or commit, or NULL */
    char *held;             /* that of our last commit; NULL before the first */
    unsigned setbacks;      /* rises with each failed commit, which spoils what a plan cached */
    struct buffer edits;
};

void book_release(struct book *book);
/* Makes the spreadsheet, with one empty sheet, and sets `id`. */
bool book_create(struct book *book, const char *title, const char *sheet, struct error *error)
    MUST_CHECK;
bool book_survey(struct book *book, struct error *error) MUST_CHECK;
/* Titles are the same in any letter case. */
struct sheet *book_find(const struct book *book, const char *title);

/* Adds `cells`, such as "A:D", of a sheet to an array of ranges. */
void book_add_range(json_t *ranges, const char *title, const char *cells);
/* `rows` is the inside of an array of arrays, without the empty rows and cells at their ends. */
typedef void range_visitor(void *context, size_t index, struct slice rows);
bool book_read(struct book *book, const json_t *ranges, range_visitor *visit, void *context,
               struct error *error) MUST_CHECK;

/* Plans edits, with the functions below. It is called afresh, after a survey, for each attempt. */
typedef bool edit_planner(void *context, struct error *error);
/* Does nothing if nothing is planned. ERROR_FENCED if another has committed since we did. */
bool book_commit(struct book *book, edit_planner *plan, void *context, struct error *error)
    MUST_CHECK;
/* For a later commit that edits only STATE_SHEET, whose size is known. It tries with no survey. */
bool book_commit_state(struct book *book, edit_planner *plan, void *context, struct error *error)
    MUST_CHECK;

/* Finds or adds a sheet of one column. One that is not hidden has a frozen row and another. */
struct sheet *book_ensure(struct book *book, const char *title, bool hidden);
/* Makes it at least this large. */
void book_grow(struct book *book, struct sheet *sheet, size_t rows, size_t columns);
void book_insert_rows(struct book *book, struct sheet *sheet, size_t at, size_t count);
/* Before a column that exists. */
void book_insert_columns(struct book *book, struct sheet *sheet, size_t at, size_t count);
void book_delete_rows(struct book *book, struct sheet *sheet, size_t at, size_t count);

/* Adds the CellData for a row and a column, both counted from 0. */
typedef void cell_maker(void *context, size_t row, size_t column, struct buffer *to);
struct area {
    size_t row, rows, column, columns;
};
void book_put(struct book *book, const struct sheet *sheet, struct area area, cell_maker *make,
              void *context);
