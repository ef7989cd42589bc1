/* Giving a spreadsheet up, and deleting the rows that a pipeline has written. */
#include "connectors/sheets/copy.h"

#include "common/json.h"
#include "common/text.h"

#include <strings.h>

struct leaving {
    struct copy *copy;
    struct error warning; /* its code is empty if there is none */
    json_t *unreached;    /* by name: the tabs that may hold rows which could not be deleted */
};

/* Other pipelines may have left the rows of other accounts. */
static bool drop_rows(struct leaving *leaving, const char *stream, const json_t *accounts,
                      struct error *error)
{
    struct copy *copy = leaving->copy;
    struct tab tab = {.name = stream,
                      .fields = json_object_get(json_object_get(copy->state, "fields"), stream),
                      .wants_header = true,
                      .wants_rows = true};
    bool loaded = tabs_load(&tab, 1, &copy->book, error);
    struct note note;

    for (size_t i = 0; i < tab.count; i++)
        tab.rows[i].doomed = json_object_get(accounts, tab.rows[i].account_id);
    if (loaded && tab.count && tab_keys_are_in_place(&tab))
        tab_save(&tab, &copy->book, NULL, 0);
    else if (tab.count)
        json_child(leaving->unreached, stream);
    tab_release(&tab);
    for (size_t at = 0; notes_next(&copy->notes, &at, &note);)
        if (text_equal(note.key.stream, stream) && json_object_get(accounts, note.key.account_id))
            notes_remove(&copy->notes, note.key);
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

/* Such as a tab that was renamed or duplicated. It may be someone's own by now. */
static bool find_unrecorded_rows(struct leaving *leaving, struct error *error)
{
    struct copy *copy = leaving->copy;
    const json_t *formers = json_object_get(copy->state, "former");
    AUTO_JSON json_t *names = json_object();
    const struct sheet *sheet;

    SLIST_FOREACH (sheet, &copy->book.sheets, link) {
        bool is_recorded = has_written(json_object_get(copy->state, "owner"), sheet->title);

        for (size_t i = 0; i < json_array_size(formers); i++)
            is_recorded |= has_written(json_array_get(formers, i), sheet->title);
        if (!is_recorded && !text_starts_with(sheet->title, STATE_SHEET))
            json_child(names, sheet->title);
    }
    return copy_peek(
        copy, names,
        &(struct peek){copy->request->owner.account_id, "id", note_tab, leaving->unreached}, error);
}

/*
 * Fails if the copy under this id is another's: a live one, to a pipeline with a test key, or one
 * that another writer has taken over and that the caller does not ask to delete.
 */
static bool check_is_ours(struct copy *copy, const json_t *record, struct error *error)
{
    const struct destination_request *request = copy->request;

    return (!text_equal(request->owner.mode, "test") || copy_check_mode(copy, error)) &&
           (request->drop_data || copy_check_writer(copy, record, error));
}

/* What the pipeline wrote is remembered, so that a later deletion of it finds the rows. */
static void remember(struct copy *copy, const json_t *record)
{
    if (!json_object_get(copy->state, "former"))
        json_object_set_new(copy->state, "former", json_array());
    json_array_append_new(
        json_object_get(copy->state, "former"),
        json_pack("{ss ss sO* sO*}", "pipeline_id", json_text(record, "pipeline_id"), "account_id",
                  json_text(record, "account_id"), "streams", json_object_get(record, "streams"),
                  "accounts", json_object_get(record, "accounts")));
}

static bool plan_teardown(void *context, struct error *error)
{
    struct leaving *leaving = context;
    struct copy *copy = leaving->copy;
    bool drops = copy->request->drop_data;
    const char *stream;
    json_t *unused;

    json_object_clear(leaving->unreached);
    if (!copy_load_state(copy, error) || (drops && !find_unrecorded_rows(leaving, error)))
        return false;

    json_t *owner = json_object_get(copy->state, "owner");
    bool owns = copy_is_ours(copy, owner);
    AUTO_JSON json_t *record = owns ? json_incref(owner) : drops ? copy_take_former(copy) : NULL;

    if (!record)
        return true;
    if (!check_is_ours(copy, record, error)) {
        leaving->warning = *error;
        return text_equal(error->code, "mode_mismatch") ||
               text_equal(error->code, "another_writer");
    }
    if (!notes_load(&copy->notes, &copy->book, error))
        return false;
    json_object_foreach (json_object_get(record, "streams"), stream, unused)
        if (drops && !drop_rows(leaving, stream, json_object_get(record, "accounts"), error))
            return false;
    if (!drops)
        remember(copy, record);
    if (owns) {
        notes_clear_marks(&copy->notes);
        json_object_del(copy->state, "owner");
    }
    copy_save(copy);
    return true;
}

static void tell_leftovers(struct leaving *leaving)
{
    struct error *warning = &leaving->warning;
    AUTO_BUFFER struct buffer names = {0};
    const char *name;
    json_t *unused;

    json_object_foreach (leaving->unreached, name, unused)
        buffer_printf(&names, "%s\"%s\"", names.size ? ", " : "", name);
    if (*warning->code) {
        error_prefix(warning, "the spreadsheet was left as it is");
        *warning->hint = 0;
    } else if (names.size) {
        error_set(warning, ERROR_BLOCKED, "rows_left",
                  "rows were not deleted from tabs that were renamed, copied or rearranged: %s",
                  names.data);
        error_hint(warning, "if they are to go, delete them by hand, by their _account_id");
    }
    if (*warning->code)
        sink_warn(leaving->copy->request->sink, warning);
}

bool copy_teardown(struct copy *copy, struct error *error)
{
    AUTO_JSON json_t *unreached = json_object();
    struct leaving leaving = {.copy = copy, .unreached = unreached};

    if (!book_commit(&copy->book, plan_teardown, &leaving, error))
        return text_equal(error->code, GOOGLE_NOT_FOUND);
    tell_leftovers(&leaving);
    return true;
}
