/* Preparing the tabs and their columns, at setup and whenever a run opens the spreadsheet. */
#include "connectors/sheets/private.h"

#include "common/json.h"

/* If the state was deleted, the catalog's fields tell which columns hold what syncd wrote. */
static void adopt_columns(struct tab *tab, const struct stream *stream)
{
    const char *name;
    json_t *schema;

    json_object_foreach (json_at(stream->entry, "stream.json_schema.properties"), name, schema)
        if (!tab_is_key(name) && json_contains_text(tab->header, name))
            json_object_set_new(tab->fields, name, json_true());
}

static bool is_in_doubt(const struct sheets *sheets, const struct tab *tab)
{
    return sheets_suspects_emptied(sheets, tab) || sheets_is_unchecked(sheets, tab);
}

static bool prepare_tab(struct sheets *sheets, const struct stream *stream, struct error *error)
{
    struct tab *tab = &sheets->tabs[stream->index];

    if ((json_array_size(tab->header) || tab->count) && !tab_keys_are_in_place(tab)) {
        error_set(error, ERROR_BLOCKED, "foreign_tab",
                  "the tab \"%s\" does not start with the columns id, _account_id, _updated_at%s",
                  tab->name, stream->has_parent ? ", _parent_id" : "");
        return error_hint(error, "put them back in its first row; or rename the tab, and a new one "
                                 "is loaded");
    }
    if (!tab_is_intact(tab)) {
        /* Reload the stream to refill the lost columns that are still wanted. */
        const char *name;
        json_t *value;
        void *next;

        json_object_foreach_safe (tab->fields, next, name, value)
            if (!tab_is_key(name) && !json_contains_text(tab->header, name))
                json_object_del(tab->fields, name);
        sheets_forget_stream(sheets, stream->name);
    }
    if (is_in_doubt(sheets, tab))
        sheets_check_keys(sheets, tab);
    if (!sheets_is_scrubbed(sheets, stream) && tab->starts_empty && !tab->count)
        sheets_note_scrubbed(sheets, stream);
    for (size_t i = 0; i < stream->column_count; i++)
        if (*stream->columns[i].name && !tab_is_key(stream->columns[i].name))
            json_object_set_new(tab->fields, stream->columns[i].name, json_true());
    tab_add_columns(tab, &sheets->spreadsheet);
    return true;
}

static void inspect_header(struct sheets *sheets, const struct stream *stream)
{
    struct tab *tab = &sheets->tabs[stream->index];

    tab->fields = json_child(json_child(sheets->state, "fields"), stream->name);

    bool is_new = !json_object_size(tab->fields);

    for (size_t i = 0; i < KEY_PARENT + (size_t)stream->has_parent; i++)
        json_object_set_new(tab->fields, tab_key_names[i], json_true());
    if (is_new)
        adopt_columns(tab, stream);
    /* A tab whose first row is empty may still hold someone's data. */
    tab->wants_rows = !json_array_size(tab->header) || is_in_doubt(sheets, tab) ||
                      (tab->starts_empty && !sheets_is_scrubbed(sheets, stream));
}

static bool prepare(struct sheets *sheets, struct error *error)
{
    const struct catalog *catalog = sheets->request->catalog;

    for (size_t i = 0; i < catalog->count; i++) {
        tab_forget_rows(&sheets->tabs[i]);
        sheets->tabs[i].wants_header = true;
    }
    if (!tabs_load(sheets->tabs, catalog->count, &sheets->spreadsheet, error))
        return false;
    for (size_t i = 0; i < catalog->count; i++)
        inspect_header(sheets, &catalog->streams[i]);

    bool ready = tabs_load(sheets->tabs, catalog->count, &sheets->spreadsheet, error);

    for (size_t i = 0; ready && i < catalog->count; i++)
        ready = prepare_tab(sheets, &catalog->streams[i], error);
    return ready;
}

bool sheets_plan_setup(void *context, struct error *error)
{
    struct sheets *sheets = context;

    if (!sheets_load_state(sheets, error) || !sheets_claim(sheets, error) ||
        !prepare(sheets, error))
        return false;
    sheets_save(sheets);
    return true;
}

bool sheets_plan_takeover(void *context, struct error *error)
{
    struct sheets *sheets = context;

    if (!sheets_load_state(sheets, error) || !sheets_claim(sheets, error) ||
        !sheets_take_epoch(sheets, error) || !prepare(sheets, error))
        return false;
    sheets_save(sheets);
    return true;
}
