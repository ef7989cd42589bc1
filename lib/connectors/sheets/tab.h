/*
 * A stream's tab: its header, and where each row is. People may sort it, delete rows and add
 * columns of their own, so both are read again before they are relied on.
 */
#pragma once

#include "connectors/sheets/spreadsheet.h"
#include "engine/record.h"

/* The leading columns. Only a stream with a parent has the last. */
enum { KEY_ID, KEY_ACCOUNT, KEY_STAMP, KEY_PARENT, KEY_COLUMNS };
extern const char *const tab_key_names[KEY_COLUMNS];

struct row {
    char *account_id, *id, *parent_id; /* the last is "" if there is none */
    int64_t stamp;
    size_t at;
    const struct record *record; /* the record to write over this row, or NULL */
    bool to_delete;              /* at the next tab_save */
};

/* A stored stamp, or 0 if it is above the `ceiling` of `struct batch`. */
static inline int64_t stamp_under(int64_t ceiling, int64_t stamp)
{
    return ceiling && stamp > ceiling ? 0 : stamp;
}

struct tab {
    const char *name;
    json_t *fields;    /* borrowed: an object of the names of the columns that syncd writes */
    json_t *header;    /* an array of names */
    bool starts_empty; /* when the header was read, the row below had no id */
    bool wants_header, wants_rows; /* what the next tabs_load is to read */

    bool has_rows;
    struct row *rows; /* ordered by account and id */
    size_t count;
    size_t end;       /* the position after the last row that has an id */
    size_t grid_rows; /* the sheet's size; a change means that someone has edited it */
    unsigned failed_commits;
};

void tab_release(struct tab *tab);
void tab_forget_rows(struct tab *tab);
/* Whether `rows` says which rows there are. They may have been sorted since. */
bool tab_knows_rows(const struct tab *tab, const struct spreadsheet *spreadsheet);
/* Reads what the tabs ask for, in one go. A tab that has no sheet gets an empty header. */
bool tabs_load(struct tab *tabs, size_t count, struct spreadsheet *spreadsheet, struct error *error)
    MUST_CHECK;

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
void tab_add_columns(struct tab *tab, struct spreadsheet *spreadsheet);

struct row *tab_find(const struct tab *tab, const char *account_id, const char *id);
/* A digest, in any order, of the keys of the rows that stay and those added. 0 for no rows. */
int64_t tab_digest(const struct tab *tab, const struct record *const *added, size_t count);
/* Plans the edits that rows' `record` and `to_delete` ask for, and a row for each of `added`. */
void tab_save(struct tab *tab, struct spreadsheet *spreadsheet, const struct record *const *added,
              size_t count);
