/* Reading the checkpoint, rows and marks back. */
#include "connectors/sheets/copy.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/cell.h"

#include <string.h>

/* Rows this close together are read as one range. */
enum { RANGE_GAP = 20, SMALL_TAB_ROWS = 2000 };

json_t *copy_read_checkpoint(void *handle, struct error *error)
{
    (void)error;
    return json_deep_copy(copy_owned(handle, "checkpoint"));
}

struct tab *copy_load_keys(struct copy *copy, const struct stream *stream, struct error *error)
{
    struct tab *tab = &copy->tabs[stream->index];

    tab->wants_header = tab->wants_rows = !tab_knows_rows(tab, &copy->book);
    /* Streams are asked about one after another, and a request for each would use up the quota. */
    for (size_t i = 0; tab->wants_rows && i < copy->request->catalog->count; i++) {
        struct tab *other = &copy->tabs[i];
        const struct sheet *sheet = book_find(&copy->book, other->name);

        other->wants_rows |=
            sheet && sheet->rows <= SMALL_TAB_ROWS && !tab_knows_rows(other, &copy->book);
    }
    return notes_load(&copy->notes, &copy->book, error) && copy_load_tabs(copy, error) ? tab : NULL;
}

json_t *copy_stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    struct copy *copy = handle;
    const struct tab *tab = copy_load_keys(copy, query->stream, error);
    json_t *found = tab ? json_array() : NULL;

    for (size_t i = 0; tab && i < tab->count && json_array_size(found) < query->limit; i++) {
        const struct row *row = &tab->rows[i];
        struct note_key mark = {NOTE_MARK, tab->name, row->account_id, row->id};

        if (!row->doomed && stamp_under(query->ceiling, row->stamp) < query->before &&
            strcmp(row->id, query->after_id) > 0 &&
            text_equal(row->account_id, query->account_id) &&
            (!query->unmarked || notes_stamp(&copy->notes, mark) == INT64_MIN))
            json_array_append_new(found, json_pack("{ss ss?}", "id", row->id, "parent_id",
                                                   *row->parent_id ? row->parent_id : NULL));
    }
    return found;
}

char *copy_as_stored(const struct record *record)
{
    struct slice rest = slice_inside((struct slice){record->data, record->size}), key, value;
    struct buffer object = {0};

    buffer_add_char(&object, '{');
    while (slice_next_member(&rest, &key, &value)) {
        AUTO_FREE char *name = tab_column_name(key);

        if (!tab_is_key(name))
            cell_add_member(&object, tab_field_name(name), value);
    }
    buffer_add_char(&object, '}');
    return buffer_take(&object);
}

struct reading {
    const struct tab *tab;
    const struct stream *stream;
    const struct row **wanted; /* by position; NULL once it has been visited */
    size_t *starts, left;      /* of each range; and how many rows are still wanted */
    member_adder *add_member;
    row_visitor *visit;
    void *context;
};

/* Visits nothing if another row is there now. */
static bool visit_row(const struct reading *reading, const struct row *row, struct slice cells)
{
    const char *const keys[] = {[KEY_ID] = row->id, [KEY_ACCOUNT] = row->account_id};
    AUTO_BUFFER struct buffer object = {0};
    struct slice cell;
    size_t column = 0;
    int64_t stamp = 0;

    buffer_add_char(&object, '{');
    for (; slice_next(&cells, &cell); column++) {
        const char *name = json_string_value(json_array_get(reading->tab->header, column));
        AUTO_FREE char *key = column < COUNT_OF(keys) ? cell_text(cell) : NULL;

        if (key && !text_equal(key, keys[column]))
            return false;
        if (column == KEY_STAMP)
            stamp = slice_int_or(cell, 0);
        if (tab_owns(reading->tab, column) && !tab_is_key(name))
            reading->add_member(&object, tab_field_name(name), cell);
    }
    buffer_add_char(&object, '}');
    if (column)
        reading->visit(reading->context,
                       &(struct record){reading->stream, row->account_id, row->id,
                                        *row->parent_id ? row->parent_id : NULL, stamp, false,
                                        object.data, object.size, false, 0});
    return column;
}

static void take_range(void *context, size_t index, struct slice rows)
{
    struct reading *reading = context;
    struct slice cells;

    for (size_t at = reading->starts[index]; at < reading->tab->end && slice_next(&rows, &cells);
         at++)
        if (reading->wanted[at] && visit_row(reading, reading->wanted[at], slice_inside(cells))) {
            reading->wanted[at] = NULL;
            reading->left--;
        }
}

static bool read_wanted(struct book *book, struct reading *reading, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();
    size_t end = reading->tab->end;

    for (size_t first = 0; first < end; first++) {
        size_t last = first;

        if (!reading->wanted[first])
            continue;
        for (size_t at = first; at < end && at <= last + RANGE_GAP; at++)
            last = reading->wanted[at] ? at : last;

        AUTO_FREE char *cells = xasprintf("%zu:%zu", first + 1, last + 1);

        reading->starts[json_array_size(ranges)] = first;
        book_add_range(ranges, reading->tab->name, cells);
        first = last;
    }
    return book_read(book, ranges, take_range, reading, error);
}

static void want_rows(const struct copy *copy, struct reading *reading, const char *account_id,
                      const json_t *ids)
{
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        const struct row *row = tab_find(reading->tab, account_id, id);
        struct note_key key = {NOTE_TOMBSTONE, reading->stream->name, account_id, id};
        struct note tombstone;

        if (row) {
            reading->left += !reading->wanted[row->at];
            reading->wanted[row->at] = row;
        } else if (notes_find(&copy->notes, key, &tombstone)) {
            reading->visit(reading->context,
                           &(struct record){reading->stream, account_id, id, NULL, tombstone.stamp,
                                            true, NULL, 0, false, 0});
        }
    }
}

bool copy_read_cells(struct copy *copy, const struct stream *stream, json_t *keys,
                     member_adder *add_member, row_visitor *visit, void *context,
                     struct error *error)
{
    for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
        struct tab *tab = copy_load_keys(copy, stream, error);

        if (!tab)
            return false;

        AUTO_FREE const struct row **wanted = xcalloc(tab->end, sizeof *wanted);
        AUTO_FREE size_t *starts = xcalloc(tab->end / RANGE_GAP + 1, sizeof *starts);
        struct reading reading = {tab, stream, wanted, starts, 0, add_member, visit, context};
        const char *account_id;
        json_t *ids;

        json_object_foreach (keys, account_id, ids)
            want_rows(copy, &reading, account_id, ids);
        if (!read_wanted(&copy->book, &reading, error) && !text_equal(error->code, GOOGLE_REFUSED))
            return false;
        if (!reading.left)
            return true;
        tab_forget_rows(tab);
    }
    return error_set(error, ERROR_TRANSIENT, "tab_moving", "the rows of the tab \"%s\" keep moving",
                     stream->name);
}

bool copy_read_rows(void *handle, const struct stream *stream, const char *account_id,
                    const json_t *ids, row_visitor *visit, void *context, struct error *error)
{
    AUTO_JSON json_t *keys = json_pack("{sO}", account_id, ids);

    return copy_read_cells(handle, stream, keys, cell_add_member, visit, context, error);
}

static bool next_mark(const struct copy *copy, const struct stream *stream, size_t *cursor,
                      struct note *note)
{
    while (notes_next(&copy->notes, cursor, note))
        if (note->key.kind == NOTE_MARK && text_equal(note->key.stream, stream->name))
            return true;
    return false;
}

json_t *copy_read_marks(void *handle, const struct stream *stream, const json_t *after,
                        size_t limit, struct error *error)
{
    struct copy *copy = handle;
    json_t *marks = notes_load(&copy->notes, &copy->book, error) ? json_array() : NULL;
    bool begun = !after;
    struct note note;

    for (size_t at = 0; json_array_size(marks) < limit && next_mark(copy, stream, &at, &note);) {
        if (begun && !text_equal(note.verdict, "same"))
            json_array_append_new(marks,
                                  json_pack("{ss ss ss sI}", "account_id", note.key.account_id,
                                            "id", note.key.id, "verdict", note.verdict, "stamp",
                                            (json_int_t)note.stamp));
        begun |= text_equal(note.key.id, json_text(after, "id")) &&
                 text_equal(note.key.account_id, json_text(after, "account_id"));
    }
    return marks;
}

bool copy_count_marks(void *handle, const struct stream *stream, int64_t *count,
                      struct error *error)
{
    struct copy *copy = handle;
    bool loaded = notes_load(&copy->notes, &copy->book, error);
    struct note note;

    *count = 0;
    for (size_t at = 0; next_mark(copy, stream, &at, &note);)
        *count += !text_equal(note.verdict, "extra");
    return loaded;
}

bool copy_read_set(void *handle, struct child_set *set, struct error *error)
{
    struct copy *copy = handle;
    struct note_key key = {NOTE_SET, set->stream->name, set->account_id, set->parent_id};
    bool loaded = notes_load(&copy->notes, &copy->book, error);
    struct note note;

    set->stamp = notes_find(&copy->notes, key, &note) ? note.stamp : 0;
    return loaded;
}
