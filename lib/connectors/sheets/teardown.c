/* Releasing a spreadsheet, and deleting the rows that a pipeline has written. */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"

#include <strings.h>

struct teardown {
    struct sheets *sheets;
    struct error warning; /* its code is empty if there is none */
    json_t *unreached;    /* by name: the tabs that may hold rows which could not be deleted */
};

/* Deletes only the rows of `accounts`, since other pipelines may have left rows too. */
static bool drop_rows(struct teardown *teardown, const char *stream, const json_t *accounts,
                      struct error *error)
{
    struct sheets *sheets = teardown->sheets;
    struct tab tab = {.name = stream,
                      .fields = json_object_get(json_object_get(sheets->state, "fields"), stream),
                      .wants_header = true,
                      .wants_rows = true};
    bool loaded = tabs_load(&tab, 1, &sheets->spreadsheet, error);
    struct metadata_entry entry;

    for (size_t i = 0; i < tab.count; i++)
        tab.rows[i].to_delete = json_object_get(accounts, tab.rows[i].account_id);
    if (loaded && tab.count && tab_keys_are_in_place(&tab))
        tab_save(&tab, &sheets->spreadsheet, NULL, 0);
    else if (tab.count)
        json_child(teardown->unreached, stream);
    tab_release(&tab);
    for (size_t at = 0; metadata_next(&sheets->metadata, &at, &entry);)
        if (text_equal(entry.key.stream, stream) && json_object_get(accounts, entry.key.account_id))
            metadata_remove(&sheets->metadata, entry.key);
    return loaded;
}

static void note_tab(void *context, const char *stream, const char *id, struct slice cell)
{
    (void)id, (void)cell;
    json_child(context, stream);
}

static bool has_written(const json_t *pipeline, const char *title)
{
    const char *stream;
    json_t *unused;

    json_object_foreach (json_object_get(pipeline, "streams"), stream, unused)
        if (strcasecmp(stream, title) == 0)
            return true;
    return false;
}

/* Finds our rows in tabs that were renamed or duplicated. We leave those tabs to their users. */
static bool find_unrecorded_rows(struct teardown *teardown, struct error *error)
{
    struct sheets *sheets = teardown->sheets;
    const json_t *formers = json_object_get(sheets->state, "former");
    AUTO_JSON json_t *names = json_object();
    const struct sheet *sheet;

    SLIST_FOREACH (sheet, &sheets->spreadsheet.sheets, link) {
        bool is_recorded = has_written(json_object_get(sheets->state, "owner"), sheet->title);

        for (size_t i = 0; i < json_array_size(formers); i++)
            is_recorded |= has_written(json_array_get(formers, i), sheet->title);
        if (!is_recorded && !text_starts_with(sheet->title, STATE_SHEET))
            json_child(names, sheet->title);
    }
    return sheets_sample_column(sheets, names,
                                &(struct column_sample){sheets->request->owner.account_id, "id",
                                                        note_tab, teardown->unreached},
                                error);
}

/*
 * Fails if the copy under this id is someone else's: it is live and our key is a test key, or
 * another writer has taken it over and the caller does not ask to delete the data.
 */
static bool check_is_ours(struct sheets *sheets, const json_t *record, struct error *error)
{
    const struct destination_request *request = sheets->request;

    return (!text_equal(request->owner.mode, "test") || sheets_check_mode(sheets, error)) &&
           (request->drop_data || sheets_check_writer(sheets, record, error));
}

/* Records what the pipeline wrote, so that a later deletion with drop_data finds the rows. */
static void add_former_owner(struct sheets *sheets, const json_t *record)
{
    if (!json_object_get(sheets->state, "former"))
        json_object_set_new(sheets->state, "former", json_array());
    json_array_append_new(
        json_object_get(sheets->state, "former"),
        json_pack("{ss ss sO* sO*}", "pipeline_id", json_text(record, "pipeline_id"), "account_id",
                  json_text(record, "account_id"), "streams", json_object_get(record, "streams"),
                  "accounts", json_object_get(record, "accounts")));
}

static bool plan_teardown(void *context, struct error *error)
{
    struct teardown *teardown = context;
    struct sheets *sheets = teardown->sheets;
    bool drops = sheets->request->drop_data;
    const char *stream;
    json_t *unused;

    json_object_clear(teardown->unreached);
    if (!sheets_load_state(sheets, error) || (drops && !find_unrecorded_rows(teardown, error)))
        return false;

    json_t *owner = json_object_get(sheets->state, "owner");
    bool owns = sheets_is_ours(sheets, owner);
    AUTO_JSON json_t *record = owns    ? json_incref(owner)
                               : drops ? sheets_take_former(sheets)
                                       : NULL;

    if (!record)
        return true;
    if (!check_is_ours(sheets, record, error)) {
        teardown->warning = *error;
        return text_equal(error->code, "mode_mismatch") ||
               text_equal(error->code, "another_writer");
    }
    if (!metadata_load(&sheets->metadata, &sheets->spreadsheet, error))
        return false;
    json_object_foreach (json_object_get(record, "streams"), stream, unused)
        if (drops && !drop_rows(teardown, stream, json_object_get(record, "accounts"), error))
            return false;
    if (!drops)
        add_former_owner(sheets, record);
    if (owns) {
        metadata_clear_marks(&sheets->metadata);
        json_object_del(sheets->state, "owner");
    }
    sheets_save(sheets);
    return true;
}

static void warn_of_leftovers(struct teardown *teardown)
{
    struct error *warning = &teardown->warning;
    AUTO_BUFFER struct buffer names = {0};
    const char *name;
    json_t *unused;

    json_object_foreach (teardown->unreached, name, unused)
        buffer_printf(&names, "%s\"%s\"", names.size ? ", " : "", name);
    if (*warning->code) {
        error_prefix(warning, "the spreadsheet was left as it is");
        *warning->hint = 0;
    } else if (names.size) {
        error_set(warning, ERROR_BLOCKED, "rows_left",
                  "rows were not deleted from tabs that were renamed, copied or rearranged: %s",
                  names.data);
        error_hint(warning, "to remove them, delete them by hand, by their _account_id");
    }
    if (*warning->code)
        sink_warn(teardown->sheets->request->sink, warning);
}

bool sheets_release_pipeline(struct sheets *sheets, struct error *error)
{
    AUTO_JSON json_t *unreached = json_object();
    struct teardown teardown = {.sheets = sheets, .unreached = unreached};

    if (!spreadsheet_commit(&sheets->spreadsheet, plan_teardown, &teardown, error))
        return text_equal(error->code, GOOGLE_NOT_FOUND);
    warn_of_leftovers(&teardown);
    return true;
}
