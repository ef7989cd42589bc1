/*
 * Rows that no tab can hold. Each is listed in the state as owed until a version that fits is
 * written, the row is deleted, or its stream is reloaded. Other rows are written meanwhile.
 */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* The state is written with each commit, so it names only this many rows of a stream. */
enum { MOST_NAMED = 100 };
#define THE_REST "rest"
#define TOO_MANY_COLUMNS "its fields would take the tab past Google's 18,278 columns"

/* Why the record cannot be a row, or NULL. */
static const char *why_unstorable(const struct tab *tab, const struct record *record)
{
    struct slice rest = slice_inside((struct slice){record->data, record->size}), key, value;
    size_t columns = MAX(json_array_size(tab->header), json_object_size(tab->fields));

    if (MAX(strlen(record->id), strlen(record->account_id)) > KEY_BYTES)
        return "its id is over 2,000 bytes";
    while (slice_next_member(&rest, &key, &value)) {
        if (key.size > KEY_BYTES)
            return "the name of one of its fields is over 2,000 bytes";

        AUTO_FREE char *name = tab_column_name(key);

        columns += !json_object_get(tab->fields, name);
    }
    return columns > COLUMN_LIMIT ? TOO_MANY_COLUMNS : NULL;
}

static char *name_of(const struct record *record)
{
    return xasprintf("%016" PRIx64, text_hash(text_hash(0, record->account_id), record->id));
}

void sheets_settle(struct sheets *sheets, const struct record *record)
{
    json_t *refused = json_object_get(sheets_owner_state(sheets, "refused"), record->stream->name);
    AUTO_FREE char *name = json_object_size(refused) ? name_of(record) : NULL;

    if (name && json_int_or(json_object_get(refused, name), "stamp", 0) <= record->stamp)
        json_object_del(refused, name);
}

bool sheets_refuse(struct sheets *sheets, const struct record *record)
{
    const char *why = why_unstorable(&sheets->tabs[record->stream->index], record);

    if (!why)
        return false;

    json_t *refused = json_child(sheets_owner_state(sheets, "refused"), record->stream->name);
    AUTO_FREE char *name = name_of(record);
    bool is_named = json_object_get(refused, name) || json_object_size(refused) < MOST_NAMED;
    json_t *entry = json_child(refused, is_named ? name : THE_REST);
    char id[64], account_id[64];

    text_copy(id, sizeof id, record->id);
    text_copy(account_id, sizeof account_id, record->account_id);
    json_object_update_missing_new(entry,
                                   json_pack("{so so ss sI sI}", "id", json_lossy_string(id),
                                             "account_id", json_lossy_string(account_id), "why",
                                             why, "since", (json_int_t)(clock_wall_ms() / 1000),
                                             "through", (json_int_t)record->through));
    json_object_set_new(entry, "stamp",
                        json_integer(MAX(record->stamp, json_int_or(entry, "stamp", 0))));
    return true;
}

static json_t *describe(const char *stream, json_t *refused)
{
    const json_t *first = json_object_iter_value(json_object_iter(refused));
    const char *why = json_text_or(first, "why", "");
    struct error error;
    struct owed owed = {.stream = stream,
                        .account_id = json_text_or(first, "account_id", ""),
                        .what = json_text_or(first, "id", ""),
                        .count = (int64_t)json_object_size(refused),
                        .since = json_int_or(first, "since", 0),
                        .retry_at = clock_wall_ms() / 1000 + DAY,
                        .through = INT64_MAX,
                        .error = &error};
    const char *name;
    json_t *entry;

    json_object_foreach (refused, name, entry)
        owed.through = MIN(owed.through, json_int_or(entry, "through", 0));
    if (text_equal(why, TOO_MANY_COLUMNS))
        error_set(&error, ERROR_BLOCKED, "too_large", "%s", why);
    else
        error_set(&error, ERROR_BLOCKED, "key_too_long", "%s", why);
    error_prefix(&error, "the row does not fit a spreadsheet");
    error_hint(&error, "change the object, leave the field out with exclude_fields, or sync the "
                       "stream to a database");
    return owed_to_json(&owed);
}

json_t *sheets_retry_owed(void *handle, bool at_once, struct error *error)
{
    struct sheets *sheets = handle;
    json_t *lines = json_array(), *refused;
    const char *stream;

    /* The same record would be refused again, so there is nothing to try. */
    (void)at_once, (void)error;
    json_object_foreach (sheets_owner_state(sheets, "refused"), stream, refused)
        if (json_object_size(refused) && catalog_find(sheets->request->catalog, stream))
            json_array_append_new(lines, describe(stream, refused));
    return lines;
}
