/* The state of a spreadsheet, and the shape of its tabs. */
#include "connectors/sheets/copy.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/cell.h"

#include <string.h>
#include <sys/param.h>

enum { STATE_VERSION = 1 };

struct copy *copy_new(const struct destination_request *request)
{
    struct copy *copy = xmalloc(sizeof *copy);

    *copy = (struct copy){
        .request = request,
        .book = {.google = google_new(request->config, request->queue),
                 .id = xstrdup(json_text(request->config, "spreadsheet_id"))},
        .tabs = xcalloc(request->catalog->count, sizeof *copy->tabs),
    };
    for (size_t i = 0; i < request->catalog->count; i++)
        copy->tabs[i].name = request->catalog->streams[i].name;
    return copy;
}

void copy_free(void *handle)
{
    struct copy *copy = handle;

    if (!copy)
        return;
    for (size_t i = 0; i < copy->request->catalog->count; i++)
        tab_release(&copy->tabs[i]);
    free(copy->tabs);
    notes_release(&copy->notes);
    book_release(&copy->book);
    json_decref(copy->state);
    free(copy);
}

json_t *copy_owned(const struct copy *copy, const char *key)
{
    return json_child(json_child(copy->state, "owner"), key);
}

/* Each piece follows a character of ours, so that none starts with one that Google reads. */
static void take_pieces(void *context, size_t index, struct slice rows)
{
    (void)index;
    for (struct slice row; slice_next(&rows, &row);) {
        AUTO_FREE char *piece = cell_text(slice_inside(row));

        buffer_add_text(context, piece + (*piece != 0));
    }
}

static void make_piece(void *context, size_t row, size_t column, struct buffer *to)
{
    const char *text = context;
    size_t start = MIN(row * CELL_BYTES, strlen(text));
    AUTO_FREE char *piece = xasprintf("|%.*s", CELL_BYTES, text + start);

    (void)column;
    cell_add_text(to, piece);
}

json_t *copy_read_state(struct copy *copy, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();
    AUTO_BUFFER struct buffer text = {0};

    if (book_find(&copy->book, STATE_SHEET))
        book_add_range(ranges, STATE_SHEET, "A:A");
    if (!book_read(&copy->book, ranges, take_pieces, &text, error))
        return NULL;

    AUTO_JSON json_t *state = text.size ? json_loads(text.data, JSON_ALLOW_NUL, NULL)
                                        : json_pack("{si}", "version", STATE_VERSION);

    if (json_int_or(state, "version", 0) == STATE_VERSION)
        return json_incref(state);
    error_set(error, ERROR_BLOCKED, "bad_checkpoint",
              "the hidden tab " STATE_SHEET " was edited, or written by a newer syncd");
    error_hint(error, "delete that tab, and all streams are loaded again");
    return NULL;
}

bool copy_load_state(struct copy *copy, struct error *error)
{
    json_decref(copy->state);
    copy->state = copy_read_state(copy, error);
    return copy->state;
}

void copy_save(struct copy *copy)
{
    /* In ASCII, it can be divided anywhere. */
    AUTO_FREE char *text = must_allocate(json_dumps(copy->state, JSON_COMPACT | JSON_ENSURE_ASCII));
    struct sheet *sheet = book_ensure(&copy->book, STATE_SHEET, true);

    book_grow(&copy->book, sheet, strlen(text) / CELL_BYTES + 1, 1);
    book_put(&copy->book, sheet, (struct area){0, sheet->rows, 0, 1}, make_piece, text);
    notes_save(&copy->notes, &copy->book);
}

static bool plan_saving(void *context, struct error *error)
{
    (void)error;
    copy_save(context);
    return true;
}

bool copy_commit_state(struct copy *copy, struct error *error)
{
    return book_commit(&copy->book, plan_saving, copy, error) || copy_explain_fence(copy, error);
}

bool copy_load_tabs(struct copy *copy, struct error *error)
{
    size_t count = copy->request->catalog->count;

    if (!tabs_load(copy->tabs, count, &copy->book, error))
        return false;
    for (const struct tab *tab = copy->tabs; tab < copy->tabs + count; tab++)
        if (!book_find(&copy->book, tab->name) || !tab_is_intact(tab))
            return error_set(error, ERROR_TRANSIENT, "table_dropped",
                             "the tab \"%s\", or a column of it, was removed during the run",
                             tab->name);
    return true;
}

/* A spreadsheet is known by Google's id for it, whoever signs in and at whatever address. */
void copy_tell_commits(const struct copy *copy, bool with_count)
{
    const struct sink *sink = copy->request->sink;

    if (copy->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{so* ss}", "count", with_count ? json_integer(copy->commits) : NULL,
                             "destination_id", copy->book.id));
}

void checkpoint_forget_stream(json_t *checkpoint, const char *stream)
{
    AUTO_FREE char *prefix = xasprintf("%s.", stream);
    const char *key;
    json_t *state;
    void *next;

    json_object_foreach_safe (checkpoint, next, key, state)
        if (text_equal(key, stream) || text_starts_with(key, prefix))
            json_object_del(checkpoint, key);
}

void copy_forget_stream(struct copy *copy, const char *stream)
{
    json_t *line;
    size_t i;

    checkpoint_forget_stream(copy_owned(copy, "checkpoint"), stream);
    json_array_foreach (json_at(copy->state, "owner.parked"), i, line)
        checkpoint_forget_stream(json_object_get(line, "checkpoint"), stream);
    json_object_del(copy_owned(copy, "digests"), stream);
    json_object_del(copy_owned(copy, "refused"), stream);
}

bool copy_suspects_emptied(const struct copy *copy, const struct tab *tab)
{
    return tab->starts_empty && json_int_or(copy_owned(copy, "digests"), tab->name, 0);
}

/* If the state was deleted, the catalog's fields tell which columns hold what syncd wrote. */
static void adopt_columns(struct tab *tab, const struct stream *stream)
{
    const char *name;
    json_t *schema;

    json_object_foreach (json_at(stream->entry, "stream.json_schema.properties"), name, schema)
        if (!tab_is_key(name) && json_contains_text(tab->header, name))
            json_object_set_new(tab->fields, name, json_true());
}

bool copy_is_unchecked(const struct copy *copy, const struct tab *tab)
{
    return json_object_get(copy_owned(copy, "unchecked"), tab->name);
}

bool copy_check_keys(struct copy *copy, const struct tab *tab)
{
    int64_t digest = tab_digest(tab, NULL, 0);

    json_object_del(copy_owned(copy, "unchecked"), tab->name);
    if (digest == json_int_or(copy_owned(copy, "digests"), tab->name, digest))
        return true;
    sink_log(copy->request->sink, LOG_WARN, "the tab \"%s\" %s, so it is loaded again", tab->name,
             tab->count ? "has lost rows" : "was emptied");
    copy_forget_stream(copy, tab->name);
    return false;
}

static bool is_in_doubt(const struct copy *copy, const struct tab *tab)
{
    return copy_suspects_emptied(copy, tab) || copy_is_unchecked(copy, tab);
}

static bool shape_tab(struct copy *copy, const struct stream *stream, struct error *error)
{
    struct tab *tab = &copy->tabs[stream->index];

    if ((json_array_size(tab->header) || tab->count) && !tab_keys_are_in_place(tab)) {
        error_set(error, ERROR_BLOCKED, "foreign_tab",
                  "the tab \"%s\" does not start with the columns id, _account_id, _updated_at%s",
                  tab->name, stream->has_parent ? ", _parent_id" : "");
        return error_hint(error, "put them back in its first row; or rename the tab, and a new one "
                                 "is loaded");
    }
    if (!tab_is_intact(tab)) {
        /* What was in the lost columns is loaded again, unless it is no longer wanted. */
        const char *name;
        json_t *value;
        void *next;

        json_object_foreach_safe (tab->fields, next, name, value)
            if (!tab_is_key(name) && !json_contains_text(tab->header, name))
                json_object_del(tab->fields, name);
        copy_forget_stream(copy, stream->name);
    }
    if (is_in_doubt(copy, tab))
        copy_check_keys(copy, tab);
    if (!copy_is_scrubbed(copy, stream) && tab->starts_empty && !tab->count)
        copy_note_scrubbed(copy, stream);
    for (size_t i = 0; i < stream->column_count; i++)
        if (*stream->columns[i].name && !tab_is_key(stream->columns[i].name))
            json_object_set_new(tab->fields, stream->columns[i].name, json_true());
    tab_add_columns(tab, &copy->book);
    return true;
}

static void inspect_header(struct copy *copy, const struct stream *stream)
{
    struct tab *tab = &copy->tabs[stream->index];

    tab->fields = json_child(json_child(copy->state, "fields"), stream->name);

    bool is_new = !json_object_size(tab->fields);

    for (size_t i = 0; i < KEY_PARENT + (size_t)stream->has_parent; i++)
        json_object_set_new(tab->fields, tab_key_names[i], json_true());
    if (is_new)
        adopt_columns(tab, stream);
    /* A tab whose first row is empty may still be someone's. */
    tab->wants_rows = !json_array_size(tab->header) || is_in_doubt(copy, tab) ||
                      (tab->starts_empty && !copy_is_scrubbed(copy, stream));
}

static bool prepare(struct copy *copy, struct error *error)
{
    const struct catalog *catalog = copy->request->catalog;

    for (size_t i = 0; i < catalog->count; i++) {
        tab_forget_rows(&copy->tabs[i]);
        copy->tabs[i].wants_header = true;
    }
    if (!tabs_load(copy->tabs, catalog->count, &copy->book, error))
        return false;
    for (size_t i = 0; i < catalog->count; i++)
        inspect_header(copy, &catalog->streams[i]);

    bool ready = tabs_load(copy->tabs, catalog->count, &copy->book, error);

    for (size_t i = 0; ready && i < catalog->count; i++)
        ready = shape_tab(copy, &catalog->streams[i], error);
    return ready;
}

bool copy_plan_setup(void *context, struct error *error)
{
    struct copy *copy = context;

    if (!copy_load_state(copy, error) || !copy_claim(copy, error) || !prepare(copy, error))
        return false;
    copy_save(copy);
    return true;
}

bool copy_plan_takeover(void *context, struct error *error)
{
    struct copy *copy = context;

    if (!copy_load_state(copy, error) || !copy_claim(copy, error) ||
        !copy_take_epoch(copy, error) || !prepare(copy, error))
        return false;
    copy_save(copy);
    return true;
}
