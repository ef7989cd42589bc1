#include "connectors/sheets/metadata.h"

#include "common/json.h"
#include "connectors/sheets/cell.h"
#include "engine/record.h"

#include <sys/param.h>

#define METADATA_SHEET "_syncd_notes"

void metadata_release(struct metadata *metadata)
{
    json_decref(metadata->cells);
    json_decref(metadata->rows);
    json_decref(metadata->edited);
    *metadata = (struct metadata){0};
}

static char *key_text(struct metadata_key key)
{
    return xasprintf("%c\t%s\t%s\t%s", key.kind, key.stream, key.account_id, key.id);
}

static bool unpack(json_t *cell, struct metadata_entry *entry)
{
    const char *kind;
    json_int_t stamp;

    if (json_unpack(cell, "[ssssIs]", &kind, &entry->key.stream, &entry->key.account_id,
                    &entry->key.id, &stamp, &entry->verdict) != 0)
        return false;
    entry->key.kind = (enum metadata_kind)kind[0];
    entry->stamp = stamp;
    return true;
}

static void take_rows(void *context, size_t index, struct slice rows)
{
    struct metadata *metadata = context;

    (void)index;
    for (struct slice row; slice_next(&rows, &row);) {
        struct slice rest = slice_inside(row), first = {0};
        AUTO_FREE char *text = slice_next(&rest, &first) ? cell_text(first) : NULL;
        AUTO_JSON json_t *cell = text ? json_loads(text, 0, NULL) : NULL;
        struct metadata_entry entry;
        AUTO_FREE char *name = unpack(cell, &entry) ? key_text(entry.key) : NULL;

        if (name)
            json_object_set_new(metadata->rows, name,
                                json_integer((json_int_t)json_array_size(metadata->cells)));
        json_array_append(metadata->cells, name ? cell : json_null());
    }
}

bool metadata_load(struct metadata *metadata, struct spreadsheet *spreadsheet, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();

    if (metadata->cells && metadata->failed_commits == spreadsheet->failed_commits)
        return true;
    metadata_release(metadata);
    *metadata = (struct metadata){json_array(), json_object(), json_array(), 0,
                                  spreadsheet->failed_commits};
    if (spreadsheet_find(spreadsheet, METADATA_SHEET))
        spreadsheet_add_range(ranges, METADATA_SHEET, "A:A");
    if (spreadsheet_read(spreadsheet, ranges, take_rows, metadata, error))
        return true;
    metadata_release(metadata);
    return false;
}

static void make_cell(void *context, size_t row, size_t column, struct buffer *to)
{
    const json_t *cell = json_array_get(context, row);
    AUTO_FREE char *text = json_is_null(cell) ? NULL : json_compact(cell);

    (void)column;
    cell_add_text(to, text ? text : "");
}

void metadata_save(struct metadata *metadata, struct spreadsheet *spreadsheet)
{
    if (!json_array_size(metadata->edited))
        return;

    struct sheet *sheet = spreadsheet_ensure(spreadsheet, METADATA_SHEET, true);

    spreadsheet_grow(spreadsheet, sheet, json_array_size(metadata->cells), 1);
    for (size_t start = 0, end = 0; start < json_array_size(metadata->edited); start = ++end) {
        while (json_is_true(json_array_get(metadata->edited, end)))
            end++;
        if (end > start)
            spreadsheet_put(spreadsheet, sheet, (struct area){start, end - start, 0, 1}, make_cell,
                            metadata->cells);
    }
    json_array_clear(metadata->edited);
}

bool metadata_find(const struct metadata *metadata, struct metadata_key key,
                   struct metadata_entry *entry)
{
    AUTO_FREE char *name = key_text(key);
    int64_t row = json_int_or(metadata->rows, name, -1);

    return row >= 0 && unpack(json_array_get(metadata->cells, (size_t)row), entry);
}

int64_t metadata_stamp(const struct metadata *metadata, struct metadata_key key)
{
    struct metadata_entry entry;

    return metadata_find(metadata, key, &entry) ? entry.stamp : INT64_MIN;
}

bool metadata_next(const struct metadata *metadata, size_t *cursor, struct metadata_entry *entry)
{
    while (*cursor < json_array_size(metadata->cells))
        if (unpack(json_array_get(metadata->cells, (*cursor)++), entry))
            return true;
    return false;
}

static void set_element(json_t *array, size_t index, json_t *value)
{
    while (json_array_size(array) <= index)
        json_array_append_new(array, json_null());
    json_array_set_new(array, index, value);
}

void metadata_put(struct metadata *metadata, struct metadata_entry entry)
{
    AUTO_FREE char *name = key_text(entry.key);

    while (json_is_array(json_array_get(metadata->cells, metadata->vacant)))
        metadata->vacant++;

    size_t row = (size_t)json_int_or(metadata->rows, name, (int64_t)metadata->vacant);

    json_object_set_new(metadata->rows, name, json_integer((json_int_t)row));
    set_element(metadata->cells, row,
                json_pack("[ssssIs]", (char[]){(char)entry.key.kind, 0}, entry.key.stream,
                          entry.key.account_id, entry.key.id, (json_int_t)entry.stamp,
                          entry.verdict));
    set_element(metadata->edited, row, json_true());
}

void metadata_remove(struct metadata *metadata, struct metadata_key key)
{
    AUTO_FREE char *name = key_text(key);
    int64_t row = json_int_or(metadata->rows, name, -1);

    if (row < 0)
        return;
    json_object_del(metadata->rows, name);
    set_element(metadata->cells, (size_t)row, json_null());
    set_element(metadata->edited, (size_t)row, json_true());
    metadata->vacant = MIN(metadata->vacant, (size_t)row);
}

void metadata_clear_marks(struct metadata *metadata)
{
    struct metadata_entry entry;

    for (size_t cursor = 0; metadata_next(metadata, &cursor, &entry);)
        if (entry.key.kind == METADATA_MARK ||
            (entry.key.kind == METADATA_ID_LIST && entry.stamp == WALK_OF_VERIFY))
            metadata_remove(metadata, entry.key);
}
