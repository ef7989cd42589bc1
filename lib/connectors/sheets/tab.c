#include "connectors/sheets/tab.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/cell.h"

#include <string.h>

const char *const tab_key_names[KEY_COLUMNS] = {"id", "_account_id", "_updated_at", "_parent_id"};

void tab_forget_rows(struct tab *tab)
{
    for (size_t i = 0; i < tab->count; i++) {
        free(tab->rows[i].account_id);
        free(tab->rows[i].id);
        free(tab->rows[i].parent_id);
    }
    free(tab->rows);
    tab->rows = NULL;
    tab->count = 0;
    tab->has_rows = false;
}

void tab_release(struct tab *tab)
{
    tab_forget_rows(tab);
    json_decref(tab->header);
}

bool tab_knows_rows(const struct tab *tab, const struct spreadsheet *spreadsheet)
{
    const struct sheet *sheet = spreadsheet_find(spreadsheet, tab->name);

    return tab->has_rows && sheet && sheet->rows == tab->grid_rows &&
           tab->failed_commits == spreadsheet->failed_commits;
}

static int compare_keys(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = strcmp(a->account_id, b->account_id);

    return order ? order : strcmp(a->id, b->id);
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    int order = compare_keys(a, b);

    order = order ? order : (a->stamp < b->stamp) - (a->stamp > b->stamp);
    return order ? order : (a->at > b->at) - (a->at < b->at);
}

/* Copy and paste can give several rows one key. All but the newest are to be deleted. */
static void order_rows(struct tab *tab)
{
    if (tab->count)
        qsort(tab->rows, tab->count, sizeof *tab->rows, compare_rows);
    for (size_t i = 1; i < tab->count; i++)
        tab->rows[i].to_delete = compare_keys(&tab->rows[i - 1], &tab->rows[i]) == 0;
}

struct row *tab_find(const struct tab *tab, const char *account_id, const char *id)
{
    struct row wanted = {.account_id = (char *)account_id, .id = (char *)id};
    struct row *row =
        tab->count ? bsearch(&wanted, tab->rows, tab->count, sizeof *row, compare_keys) : NULL;

    while (row && row > tab->rows && compare_keys(row - 1, row) == 0)
        row--;
    return row;
}

int64_t tab_digest(const struct tab *tab, const struct record *const *added, size_t count)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < tab->count; i++)
        if (!tab->rows[i].to_delete)
            sum += text_hash(text_hash(0, tab->rows[i].account_id), tab->rows[i].id);
    for (size_t i = 0; i < count; i++)
        sum += text_hash(text_hash(0, added[i]->account_id), added[i]->id);
    return (int64_t)(sum >> 1);
}

static void add_row(struct tab *tab, struct row row)
{
    if ((tab->count & (tab->count - 1)) == 0)
        tab->rows = xreallocarray(tab->rows, tab->count * 2 + 1, sizeof *tab->rows);
    tab->rows[tab->count++] = row;
    tab->end = row.at + 1;
}

static void take_rows(struct tab *tab, struct slice rows)
{
    bool has_parent = json_object_get(tab->fields, tab_key_names[KEY_PARENT]);
    struct slice row;

    tab->end = 1;
    for (size_t at = 0; slice_next(&rows, &row); at++) {
        struct slice rest = slice_inside(row), cells[KEY_COLUMNS] = {0}, cell;

        for (size_t i = 0; i < KEY_PARENT + (size_t)has_parent && slice_next(&rest, &cell); i++)
            cells[i] = cell;
        if (at && cells[KEY_ID].size && !slice_equals(cells[KEY_ID], ""))
            add_row(tab, (struct row){.account_id = cell_text(cells[KEY_ACCOUNT]),
                                      .id = cell_text(cells[KEY_ID]),
                                      .parent_id = cell_text(cells[KEY_PARENT]),
                                      .stamp = slice_int_or(cells[KEY_STAMP], 0),
                                      .at = at});
    }
    order_rows(tab);
    tab->has_rows = true;
}

static void take_header(struct tab *tab, struct slice rows)
{
    struct slice row, cell;

    if (!slice_next(&rows, &row))
        return;
    for (struct slice rest = slice_inside(row); slice_next(&rest, &cell);) {
        AUTO_FREE char *name = cell_text(cell);

        json_array_append_new(tab->header, json_string(name));
    }
    if (slice_next(&rows, &row)) {
        struct slice rest = slice_inside(row);

        tab->starts_empty = !slice_next(&rest, &cell) || slice_equals(cell, "");
    }
}

/* The ranges come in the order in which they were asked for. */
static void take_range(void *context, size_t index, struct slice rows)
{
    struct tab *tab = context;

    (void)index;
    while (!tab->wants_header && !tab->wants_rows)
        tab++;
    if (tab->wants_header) {
        take_header(tab, rows);
        tab->wants_header = false;
    } else {
        take_rows(tab, rows);
        tab->wants_rows = false;
    }
}

bool tabs_load(struct tab *tabs, size_t count, struct spreadsheet *spreadsheet, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();

    for (struct tab *tab = tabs; tab < tabs + count; tab++) {
        const struct sheet *sheet = spreadsheet_find(spreadsheet, tab->name);

        if (tab->wants_header) {
            json_decref(tab->header);
            tab->header = json_array();
            tab->starts_empty = true;
        }
        if (tab->wants_rows)
            tab_forget_rows(tab);
        if (!sheet)
            tab->wants_header = tab->wants_rows = false;
        if (tab->wants_header)
            spreadsheet_add_range(ranges, tab->name, sheet->rows > 1 ? "1:2" : "1:1");
        if (tab->wants_rows) {
            spreadsheet_add_range(ranges, tab->name, "A:D");
            tab->grid_rows = sheet->rows;
            tab->failed_commits = spreadsheet->failed_commits;
        }
    }
    return spreadsheet_read(spreadsheet, ranges, take_range, tabs, error);
}

bool tab_is_key(const char *name)
{
    for (size_t i = 0; i < KEY_COLUMNS; i++)
        if (text_equal(name, tab_key_names[i]))
            return true;
    return false;
}

char *tab_column_name(struct slice key)
{
    /* An empty heading would look like an unused column. */
    return slice_equals(key, "") ? xstrdup("\"\"") : slice_text(key);
}

const char *tab_field_name(const char *column)
{
    return text_equal(column, "\"\"") ? "" : column;
}

static const char *name_at(const struct tab *tab, size_t column)
{
    return json_string_value(json_array_get(tab->header, column));
}

bool tab_keys_are_in_place(const struct tab *tab)
{
    for (size_t i = 0; i < KEY_COLUMNS; i++)
        if (json_object_get(tab->fields, tab_key_names[i]) &&
            !text_equal(name_at(tab, i), tab_key_names[i]))
            return false;
    return true;
}

bool tab_is_intact(const struct tab *tab)
{
    const char *name;
    json_t *value;

    json_object_foreach (tab->fields, name, value)
        if (!json_contains_text(tab->header, name))
            return false;
    return tab_keys_are_in_place(tab);
}

bool tab_owns(const struct tab *tab, size_t column)
{
    return name_at(tab, column) && json_object_get(tab->fields, name_at(tab, column));
}

static void make_heading(void *context, size_t row, size_t column, struct buffer *to)
{
    (void)row;
    cell_add_text(to, name_at(context, column));
}

void tab_add_columns(struct tab *tab, struct spreadsheet *spreadsheet)
{
    struct sheet *sheet = spreadsheet_ensure(spreadsheet, tab->name, false);
    size_t had = json_array_size(tab->header);
    const char *name;
    json_t *value;

    json_object_foreach (tab->fields, name, value)
        if (!json_contains_text(tab->header, name))
            json_array_append_new(tab->header, json_string(name));

    size_t width = json_array_size(tab->header);

    /* A column with no heading may hold someone's notes. */
    if (had && width > had && sheet->columns > had)
        spreadsheet_insert_columns(spreadsheet, sheet, had, width - had);
    spreadsheet_grow(spreadsheet, sheet, 0, width);
    if (width > had)
        spreadsheet_put(spreadsheet, sheet, (struct area){0, 1, had, width - had}, make_heading,
                        tab);
}

/* Neighbouring rows that are being written. */
struct block {
    const struct tab *tab;
    const struct record *const *records;
    size_t at;
    const char **names;   /* by column */
    struct slice *values; /* by column, of `picked` */
    const struct record *picked;
};

static void make_cell(void *context, size_t row, size_t column, struct buffer *to)
{
    struct block *block = context;
    const struct record *record = block->records[row - block->at];
    const char *const keys[KEY_COLUMNS] = {record->id, record->account_id, NULL,
                                           record->parent_id ? record->parent_id : ""};

    if (block->picked != record)
        slice_pick((struct slice){record->data, record->size}, block->names, block->values,
                   json_array_size(block->tab->header));
    block->picked = record;
    if (column < KEY_COLUMNS && keys[column] &&
        text_equal(block->names[column], tab_key_names[column]))
        cell_add_text(to, keys[column]);
    else
        cell_add_value(to, block->values[column]);
}

/* Leaves the columns that people have added as they are. */
static void put_records(const struct tab *tab, struct spreadsheet *spreadsheet, size_t at,
                        const struct record *const *records, size_t count)
{
    size_t width = json_array_size(tab->header);
    AUTO_FREE const char **names = xcalloc(width, sizeof *names);
    AUTO_FREE struct slice *values = xcalloc(width, sizeof *values);
    struct block block = {tab, records, at, names, values, NULL};

    for (size_t i = 0; i < width; i++)
        names[i] = tab_field_name(name_at(tab, i));
    for (size_t start = 0, end = 0; start < width; start = ++end) {
        while (tab_owns(tab, end))
            end++;
        if (end > start)
            spreadsheet_put(spreadsheet, spreadsheet_find(spreadsheet, tab->name),
                            (struct area){at, count, start, end - start}, make_cell, &block);
    }
}

/* Returns whether any row has moved. */
static bool save_changes(struct tab *tab, struct spreadsheet *spreadsheet, struct sheet *sheet)
{
    AUTO_FREE const struct record **records = xcalloc(tab->end + 1, sizeof *records);
    AUTO_FREE bool *to_delete = xcalloc(tab->end, sizeof *to_delete);
    size_t had = tab->end;

    for (struct row *row = tab->rows; row < tab->rows + tab->count; row++) {
        to_delete[row->at] = row->to_delete;
        records[row->at] = row->to_delete ? NULL : row->record;
        row->record = NULL;
    }
    for (size_t start = 0, end = 0; start < had; start = ++end) {
        while (records[end])
            end++;
        if (end > start)
            put_records(tab, spreadsheet, start, records + start, end - start);
    }
    /* Delete from the bottom, so that positions above stay valid. The header is never deleted. */
    for (size_t start = had, end = had; end > 0; end = --start) {
        while (to_delete[start - 1])
            start--;
        if (end > start)
            spreadsheet_delete_rows(spreadsheet, sheet, start, end - start);
        tab->end -= end - start;
    }
    return tab->end != had;
}

void tab_save(struct tab *tab, struct spreadsheet *spreadsheet, const struct record *const *added,
              size_t count)
{
    struct sheet *sheet = spreadsheet_find(spreadsheet, tab->name);
    bool moved = save_changes(tab, spreadsheet, sheet);

    /* New rows go into new space, where they can overwrite nothing. */
    if (count) {
        spreadsheet_insert_rows(spreadsheet, sheet, tab->end, count);
        put_records(tab, spreadsheet, tab->end, added, count);
    }
    for (size_t i = 0; i < count; i++)
        add_row(tab, (struct row){.account_id = xstrdup(added[i]->account_id),
                                  .id = xstrdup(added[i]->id),
                                  .parent_id = xstrdup(added[i]->parent_id ?: ""),
                                  .stamp = added[i]->stamp,
                                  .at = tab->end});
    tab->grid_rows = sheet->rows;
    if (moved)
        tab_forget_rows(tab);
    order_rows(tab);
}
