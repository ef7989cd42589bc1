#include "connectors/sheets/notes.h"

#include "common/json.h"
#include "connectors/sheets/cell.h"

#include <sys/param.h>

#define NOTES_SHEET "_syncd_notes"

void notes_release(struct notes *notes)
{
    json_decref(notes->cells);
    json_decref(notes->rows);
    json_decref(notes->edited);
    *notes = (struct notes){0};
}

static char *name_of(struct note_key key)
{
    return xasprintf("%c\t%s\t%s\t%s", key.kind, key.stream, key.account_id, key.id);
}

static bool unpack(json_t *cell, struct note *note)
{
    const char *kind;
    json_int_t stamp;

    if (json_unpack(cell, "[ssssIs]", &kind, &note->key.stream, &note->key.account_id,
                    &note->key.id, &stamp, &note->verdict) != 0)
        return false;
    note->key.kind = (enum note_kind)kind[0];
    note->stamp = stamp;
    return true;
}

static void take_rows(void *context, size_t index, struct slice rows)
{
    struct notes *notes = context;

    (void)index;
    for (struct slice row; slice_next(&rows, &row);) {
        struct slice rest = slice_inside(row), first = {0};
        AUTO_FREE char *text = slice_next(&rest, &first) ? cell_text(first) : NULL;
        AUTO_JSON json_t *cell = text ? json_loads(text, 0, NULL) : NULL;
        struct note note;
        AUTO_FREE char *name = unpack(cell, &note) ? name_of(note.key) : NULL;

        if (name)
            json_object_set_new(notes->rows, name,
                                json_integer((json_int_t)json_array_size(notes->cells)));
        json_array_append(notes->cells, name ? cell : json_null());
    }
}

bool notes_load(struct notes *notes, struct book *book, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();

    if (notes->cells && notes->setbacks == book->setbacks)
        return true;
    notes_release(notes);
    *notes = (struct notes){json_array(), json_object(), json_array(), 0, book->setbacks};
    if (book_find(book, NOTES_SHEET))
        book_add_range(ranges, NOTES_SHEET, "A:A");
    if (book_read(book, ranges, take_rows, notes, error))
        return true;
    notes_release(notes);
    return false;
}

static void make_cell(void *context, size_t row, size_t column, struct buffer *to)
{
    const json_t *cell = json_array_get(context, row);
    AUTO_FREE char *text = json_is_null(cell) ? NULL : json_compact(cell);

    (void)column;
    cell_add_text(to, text ? text : "");
}

void notes_save(struct notes *notes, struct book *book)
{
    if (!json_array_size(notes->edited))
        return;

    struct sheet *sheet = book_ensure(book, NOTES_SHEET, true);

    book_grow(book, sheet, json_array_size(notes->cells), 1);
    for (size_t start = 0, end = 0; start < json_array_size(notes->edited); start = ++end) {
        while (json_is_true(json_array_get(notes->edited, end)))
            end++;
        if (end > start)
            book_put(book, sheet, (struct area){start, end - start, 0, 1}, make_cell, notes->cells);
    }
    json_array_clear(notes->edited);
}

bool notes_find(const struct notes *notes, struct note_key key, struct note *note)
{
    AUTO_FREE char *name = name_of(key);
    int64_t row = json_int_or(notes->rows, name, -1);

    return row >= 0 && unpack(json_array_get(notes->cells, (size_t)row), note);
}

int64_t notes_stamp(const struct notes *notes, struct note_key key)
{
    struct note note;

    return notes_find(notes, key, &note) ? note.stamp : INT64_MIN;
}

bool notes_next(const struct notes *notes, size_t *cursor, struct note *note)
{
    while (*cursor < json_array_size(notes->cells))
        if (unpack(json_array_get(notes->cells, (*cursor)++), note))
            return true;
    return false;
}

static void set_element(json_t *array, size_t index, json_t *value)
{
    while (json_array_size(array) <= index)
        json_array_append_new(array, json_null());
    json_array_set_new(array, index, value);
}

void notes_put(struct notes *notes, struct note note)
{
    AUTO_FREE char *name = name_of(note.key);

    while (json_is_array(json_array_get(notes->cells, notes->vacant)))
        notes->vacant++;

    size_t row = (size_t)json_int_or(notes->rows, name, (int64_t)notes->vacant);

    json_object_set_new(notes->rows, name, json_integer((json_int_t)row));
    set_element(notes->cells, row,
                json_pack("[ssssIs]", (char[]){(char)note.key.kind, 0}, note.key.stream,
                          note.key.account_id, note.key.id, (json_int_t)note.stamp, note.verdict));
    set_element(notes->edited, row, json_true());
}

void notes_remove(struct notes *notes, struct note_key key)
{
    AUTO_FREE char *name = name_of(key);
    int64_t row = json_int_or(notes->rows, name, -1);

    if (row < 0)
        return;
    json_object_del(notes->rows, name);
    set_element(notes->cells, (size_t)row, json_null());
    set_element(notes->edited, (size_t)row, json_true());
    notes->vacant = MIN(notes->vacant, (size_t)row);
}

void notes_clear_marks(struct notes *notes)
{
    struct note note;

    for (size_t cursor = 0; notes_next(notes, &cursor, &note);)
        if (note.key.kind == NOTE_MARK)
            notes_remove(notes, note.key);
}
