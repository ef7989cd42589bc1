/* What a walk leaves in the metadata, and finding the rows that it has left out. */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <string.h>

/* The first letter of an id list's key. */
static const char kind_letters[ID_KIND_COUNT] = {
    [IDS_CONFIRMED] = 'c', [IDS_OF_SETS] = 's', [IDS_MENDED] = 'm'};

/* Iterates over the id lists of a stream, and of one account unless that is NULL. */
static bool next_list(const struct metadata *metadata, const struct id_list *of, size_t *cursor,
                      struct metadata_entry *entry)
{
    while (metadata_next(metadata, cursor, entry))
        if (entry->key.kind == METADATA_ID_LIST &&
            text_equal(entry->key.stream, of->stream->name) &&
            (!of->account_id || text_equal(entry->key.account_id, of->account_id)))
            return true;
    return false;
}

static void store_list(struct metadata *metadata, const struct id_list *list)
{
    AUTO_FREE char *name = xasprintf("%c%" PRIx64, kind_letters[list->kind],
                                     text_hash((uint64_t)list->walk, list->ids));
    struct metadata_key key = {METADATA_ID_LIST, list->stream->name, list->account_id, name};

    metadata_put(metadata, (struct metadata_entry){key, list->walk, list->ids});
}

static void remove_lists(struct metadata *metadata, const struct id_list *of)
{
    int64_t oldest = oldest_walk_kept(of->walk);
    struct metadata_entry entry;

    for (size_t at = 0; next_list(metadata, of, &at, &entry);)
        if (entry.stamp == of->walk || (entry.stamp != WALK_OF_VERIFY && entry.stamp < oldest))
            metadata_remove(metadata, entry.key);
}

void sheets_plan_findings(struct metadata *metadata, const struct batch_stream *part)
{
    for (size_t i = 0; i < part->mark_count; i++) {
        const struct mark *mark = part->marks[i];
        struct metadata_key key = {METADATA_MARK, part->stream->name, mark->account_id, mark->id};

        metadata_put(metadata, (struct metadata_entry){key, mark->stamp, mark->verdict});
    }
    for (size_t i = 0; i < part->id_list_count; i++)
        (part->id_lists[i]->ids ? store_list : remove_lists)(metadata, part->id_lists[i]);
}

/* By account and id: how often it occurs in the matching lists. */
static json_t *collect_ids(const struct metadata *metadata, struct id_list which)
{
    json_t *accounts = json_object();
    struct metadata_entry entry;

    for (size_t at = 0; next_list(metadata, &which, &at, &entry);) {
        if (entry.stamp != which.walk || entry.key.id[0] != kind_letters[which.kind])
            continue;

        AUTO_JSON json_t *ids = json_loads(entry.verdict, 0, NULL);
        json_t *counts = json_child(accounts, entry.key.account_id), *each;
        size_t i;

        json_array_foreach (ids, i, each) {
            const char *id = json_string_value(each) ?: "";

            json_object_set_new(counts, id, json_integer(json_int_or(counts, id, 0) + 1));
        }
    }
    return accounts;
}

static bool has_id(const json_t *accounts, const char *account_id, const char *id)
{
    return json_object_get(json_object_get(accounts, account_id), id);
}

json_t *sheets_read_ids(void *handle, const struct id_list *which, size_t limit,
                        struct error *error)
{
    struct sheets *sheets = handle;

    if (!metadata_load(&sheets->metadata, &sheets->spreadsheet, error))
        return NULL;

    AUTO_JSON json_t *accounts = collect_ids(&sheets->metadata, *which);
    json_t *ids = json_array(), *count;
    const char *id;

    json_object_foreach (json_object_get(accounts, which->account_id), id, count)
        for (json_int_t n = json_integer_value(count); n > 0 && json_array_size(ids) < limit; n--)
            json_array_append_new(ids, json_string(id));
    return ids;
}

/* By id, in order: the parent's id, or null. */
static json_t *unlisted_rows(const struct metadata *metadata, const struct tab *tab,
                             const struct stale_query *query)
{
    struct id_list of = {query->stream, query->account_id, query->walk, IDS_CONFIRMED, NULL};
    AUTO_JSON json_t *confirmed = collect_ids(metadata, of);

    of.kind = IDS_OF_SETS;

    AUTO_JSON json_t *sets = collect_ids(metadata, of);
    json_t *found = json_object();

    for (const struct row *row = tab->rows; row < tab->rows + tab->count; row++) {
        struct metadata_key mark = {METADATA_MARK, tab->name, row->account_id, row->id};

        if (!row->to_delete && stamp_under(query->ceiling, row->stamp) < query->before &&
            strcmp(row->id, query->after_id) > 0 &&
            text_equal(row->account_id, query->account_id) &&
            !has_id(confirmed, row->account_id, row->id) &&
            (!query->in_sets || has_id(sets, row->account_id, row->parent_id)) &&
            (query->walk != WALK_OF_VERIFY || metadata_stamp(metadata, mark) == INT64_MIN))
            json_object_set_new(found, row->id,
                                *row->parent_id ? json_string(row->parent_id) : json_null());
    }
    return found;
}

struct sparing {
    const struct stale_query *query;
    json_t *found;
};

static void spare_row(void *context, const struct record *row)
{
    const struct sparing *sparing = context;
    const struct stale_query *query = sparing->query;
    struct slice value =
        slice_get((struct slice){row->data, row->size}, query->spared_field ?: query->time_field);
    int64_t time = slice_int_or(value, query->gte);

    if (query->spared_field ? value.size && value.data[0] == 'f'
                            : time < query->gte || time >= query->lt)
        json_object_del(sparing->found, row->id);
}

static bool spare_rows(struct sheets *sheets, const struct stale_query *query, json_t *found,
                       struct error *error)
{
    AUTO_JSON json_t *ids = json_array();
    const char *id;
    json_t *parent_id;

    if (!(query->spared_field || query->time_field) || !json_object_size(found))
        return true;
    json_object_foreach (found, id, parent_id)
        json_array_append_new(ids, json_string(id));
    return sheets_read_rows(sheets, query->stream, query->account_id, ids, spare_row,
                            &(struct sparing){query, found}, error);
}

json_t *sheets_stale_rows(void *handle, const struct stale_query *query, struct error *error)
{
    struct sheets *sheets = handle;
    const struct tab *tab = sheets_load_keys(sheets, query->stream, error);
    AUTO_JSON json_t *found = tab ? unlisted_rows(&sheets->metadata, tab, query) : NULL;

    if (!found || !spare_rows(sheets, query, found, error))
        return NULL;

    json_t *rows = json_array(), *parent_id;
    const char *id;

    json_object_foreach (found, id, parent_id)
        if (json_array_size(rows) < query->limit)
            json_array_append_new(rows, json_pack("{ss sO}", "id", id, "parent_id", parent_id));
    return rows;
}

static bool next_mark(const struct sheets *sheets, const struct stream *stream, size_t *cursor,
                      struct metadata_entry *entry)
{
    while (metadata_next(&sheets->metadata, cursor, entry))
        if (entry->key.kind == METADATA_MARK && text_equal(entry->key.stream, stream->name))
            return true;
    return false;
}

json_t *sheets_read_marks(void *handle, const struct stream *stream, const json_t *after,
                          size_t limit, struct error *error)
{
    struct sheets *sheets = handle;
    json_t *marks =
        metadata_load(&sheets->metadata, &sheets->spreadsheet, error) ? json_array() : NULL;
    bool begun = !after;
    struct metadata_entry entry;

    for (size_t at = 0; json_array_size(marks) < limit && next_mark(sheets, stream, &at, &entry);) {
        if (begun && !text_equal(entry.verdict, "same"))
            json_array_append_new(marks,
                                  json_pack("{ss ss ss sI}", "account_id", entry.key.account_id,
                                            "id", entry.key.id, "verdict", entry.verdict, "stamp",
                                            (json_int_t)entry.stamp));
        begun |= text_equal(entry.key.id, json_text(after, "id")) &&
                 text_equal(entry.key.account_id, json_text(after, "account_id"));
    }
    return marks;
}

bool sheets_count_checked(void *handle, const struct stream *stream, int64_t *count,
                          struct error *error)
{
    struct sheets *sheets = handle;

    if (!metadata_load(&sheets->metadata, &sheets->spreadsheet, error))
        return false;

    AUTO_JSON json_t *accounts = collect_ids(
        &sheets->metadata, (struct id_list){stream, NULL, WALK_OF_VERIFY, IDS_CONFIRMED, NULL});
    struct metadata_entry entry;
    const char *account_id;
    json_t *ids;

    *count = 0;
    json_object_foreach (accounts, account_id, ids)
        *count += (int64_t)json_object_size(ids);
    for (size_t at = 0; next_mark(sheets, stream, &at, &entry);)
        *count += !text_equal(entry.verdict, "extra") &&
                  !has_id(accounts, entry.key.account_id, entry.key.id);
    return true;
}
