/*
 * A stream's tab: its header, and where each row is. People may sort it, delete rows and add
 * columns of their own, so both are read again before they are relied on.
 */
#pragma once

#include "connectors/sheets/book.h"
#include "engine/record.h"

/* The leading columns. Only a stream with a parent has the last. */
enum { KEY_ID, KEY_ACCOUNT, KEY_STAMP, KEY_PARENT, KEY_COLUMNS };
extern const char *const tab_key_names[KEY_COLUMNS];

struct row {
    char *account_id, *id, *parent_id; /* the last is "" if there is none */
    int64_t stamp;
    size_t at;
    const struct record *record; /* what is to be written over it, or NULL */
    bool doomed;                 /* it is to be deleted */
};

/* A stored stamp as it counts; see `ceiling` in `struct batch`. */
static inline int64_t stamp_under(int64_t ceiling, int64_t stamp)
{
    return ceiling && stamp > ceiling ? 0 : stamp;
}

struct tab {
    const char *name;
    json_t *fields;    /* borrowed: an object of the names of the columns that syncd writes */
    json_t *header;    /* an array of names */
    bool starts_empty; /* as of the header: the row under it has no id */
    bool wants_header, wants_rows; /* from the next tabs_load */

    bool has_rows;
    struct row *rows; /* ordered by account and id */
    size_t count;
    size_t end;       /* the position after the last row that has an id */
    size_t grid_rows; /* of its sheet; if that changes, someone else has been at work */
    unsigned setbacks;
};

void tab_release(struct tab *tab);
void tab_forget_rows(struct tab *tab);
/* Whether `rows` says which rows there are. They may have been sorted since. */
bool tab_knows_rows(const struct tab *tab, const struct book *book);
/* Reads what the tabs want, all at once. One that has no sheet gets an empty header. */
bool tabs_load(struct tab *tabs, size_t count, struct book *book, struct error *error) MUST_CHECK;

bool tab_is_key(const char *name);
/* The name of a field's column. The caller frees it. */
char *tab_column_name(struct slice key);
const char *tab_field_name(const char *column);
/* Whether the header has all of `fields`, and the keys in their places. */
bool tab_is_intact(const struct tab *tab);
bool tab_keys_are_in_place(const struct tab *tab);
/* Whether syncd writes the column at this position. */
bool tab_owns(const struct tab *tab, size_t column);
/* Plans a column for each of `fields` that has none, and the sheet if need be. */
void tab_add_columns(struct tab *tab, struct book *book);

struct row *tab_find(const struct tab *tab, const char *account_id, const char *id);
/* Of the keys of the rows that stay, and of those that are added, in any order. 0 for none. */
int64_t tab_digest(const struct tab *tab, const struct record *const *added, size_t count);
/* Plans the edits that the rows' `record` and `doomed` ask for, and a row for each of `added`. */
void tab_save(struct tab *tab, struct book *book, const struct record *const *added, size_t count);
