/*
 * Writing `<stream>_history`. After a part is applied, the versions of each of its keys are made to
 * end in the state that the table now has. Records that the table has passed over for a newer one
 * become earlier versions. The database computes digests, so no stored row comes to this process.
 */
#include "sql/history.h"
#include "sql/fields.h"
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "sql/versions.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

/* Something that is known of a key. */
struct entry {
    const char *account_id, *id, *parent_id;
    int64_t stamp;
    const struct record *record; /* NULL if only the key is known */
    bool is_superseded;
    size_t position;
    int64_t content; /* of a late record */
};

/* One key: its entries, and its rows in the result of read_states. */
struct object {
    struct entry *entries;
    size_t entry_count;
    struct sighting current; /* its time is 0 if the row is absent, and nothing says since when */
    struct version *stored;
    size_t stored_count;
};

struct update {
    struct sql_destination *db;
    const char *stream;
    int64_t ceiling;
    struct entry *entries;
    size_t entry_count;
    struct object *objects;
    size_t object_count;
    json_t *removals, *changes, *additions; /* lists for EDITS */
};

#define AUTO_UPDATE __attribute__((cleanup(update_release)))

static void update_release(struct update *update)
{
    for (size_t i = 0; i < update->object_count; i++)
        free(update->objects[i].stored);
    free(update->objects);
    free(update->entries);
    json_decref(update->removals);
    json_decref(update->changes);
    json_decref(update->additions);
}

static struct update update_new(struct sql_destination *db, const char *stream, size_t room)
{
    return (struct update){.db = db,
                           .stream = stream,
                           .ceiling = db->ceiling,
                           .entries = xcalloc(room, sizeof(struct entry)),
                           .objects = xcalloc(room, sizeof(struct object)),
                           .removals = json_array(),
                           .changes = json_array(),
                           .additions = json_array()};
}

static void add_entry(struct update *update, struct entry entry)
{
    entry.position = update->entry_count;
    update->entries[update->entry_count++] = entry;
}

static void add_records(struct update *update, const struct record **records, size_t count,
                        bool are_superseded)
{
    for (const struct record **each = records; count--; each++)
        add_entry(update, (struct entry){(*each)->account_id, (*each)->id, (*each)->parent_id,
                                         (*each)->stamp, *each, are_superseded, 0, 0});
}

/* `keys` has rows of account and id, and then optionally of a parent and a stamp. */
static void add_keys(struct update *update, const json_t *keys)
{
    const json_t *row;
    size_t i;

    json_array_foreach (keys, i, row)
        add_entry(update, (struct entry){.account_id = sql_cell(row, 0),
                                         .id = sql_cell(row, 1),
                                         .parent_id = sql_cell(row, 2),
                                         .stamp = sql_number(row, 3)});
}

static int compare_keys(const struct entry *a, const struct entry *b)
{
    return strcmp(a->id, b->id) ?: strcmp(a->account_id, b->account_id);
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return compare_keys(a, b) ?: (a->position > b->position) - (a->position < b->position);
}

/* A part that was split around a refusal has the superseded records of both halves. */
static void group_entries(struct update *update)
{
    struct entry *entries = update->entries;

    qsort(entries, update->entry_count, sizeof *entries, compare_entries);
    for (size_t first = 0, end = 0; first < update->entry_count; first = end) {
        while (end < update->entry_count && !compare_keys(&entries[first], &entries[end]))
            end++;
        if (!entries[end - 1].is_superseded)
            update->objects[update->object_count++] =
                (struct object){.entries = entries + first,
                                .entry_count = end - first,
                                .stored = xcalloc(0, sizeof(struct version))};
    }
}

/* Runs a statement on a list, unless that is empty. */
static json_t *query_list(const struct update *update, const char *pattern, const json_t *list,
                          struct error *error)
{
    AUTO_FREE char *text = json_array_size(list) ? json_compact(list) : NULL;

    return text ? sql_query(update->db, update->stream, error, pattern, text, NULL) : json_array();
}

static bool run_list(const struct update *update, const char *pattern, const json_t *list,
                     struct error *error)
{
    AUTO_JSON json_t *rows = query_list(update, pattern, list, error);

    return rows;
}

#define ASKED                                                                                      \
    "WITH k AS MATERIALIZED (SELECT CAST(value ->> 0 AS bigint) AS place, "                        \
    "value ->> 1 AS account_id, value ->> 2 AS id, value ->> 3 AS parent_id, "                     \
    "CAST(value ->> 4 AS bigint) AS stamp FROM {elements}) "
#define ROW_OF_KEY "FROM {table} AS t WHERE t.id = k.id AND t._account_id = k.account_id"
#define VERSIONS_OF_KEY "FROM {history} AS h WHERE h.id = k.id AND h._account_id = k.account_id"

enum state_column { PLACE, FROM, SEEN, TO, CONTENT };

/* clang-format off */
/* The versions of each key, from the last one before the key's stamp. */
#define VERSIONS                                                                                   \
    "SELECT place, " SECONDS_OF("v._valid_from") ", " SECONDS_OF("v._updated_at") ", "             \
    SECONDS_OF("v._valid_to") ", CAST(" DIGEST_OF("v._raw_data") " AS text) "                      \
    "FROM k CROSS JOIN {history} AS v WHERE v.id = k.id AND v._account_id = k.account_id "         \
    "AND v._valid_from >= coalesce((SELECT max(_valid_from) " VERSIONS_OF_KEY                      \
    " AND h._valid_from < " TIME_OF("k.stamp") "), " TIME_OF("0") ") "

/*
 * Those, and for each key a row with no `from` for the table's state: its stamp as `seen` and its
 * content, or else the time of its removal as `to`. The first row has the history table's layout.
 */
static const char READ_STATES[] = ASKED VERSIONS
    "UNION ALL SELECT place, NULL, (SELECT {stamp} " ROW_OF_KEY " AND {live}), "
    "coalesce((SELECT stamp FROM {schema}_tombstones AS s WHERE s.stream = {stream} "
    "AND s.account_id = k.account_id AND s.id = k.id), "
    "(SELECT stamp FROM {schema}_child_sets AS s WHERE s.stream = {stream} "
    "AND s.account_id = k.account_id AND s.parent_id = k.parent_id)%s), "
    "(SELECT CAST(" DIGEST_OF("t._raw_data") " AS text) " ROW_OF_KEY " AND {live}) FROM k "
    "UNION ALL SELECT -1, NULL, NULL, NULL, %s ORDER BY 1, 2";
/* clang-format on */

static json_t *list_objects(const struct update *update)
{
    json_t *list = json_array();

    for (size_t i = 0; i < update->object_count; i++) {
        const struct object *object = &update->objects[i];
        const char *parent_id = NULL;
        int64_t lowest = INT64_MAX;

        for (size_t j = 0; j < object->entry_count; j++) {
            lowest = MIN(lowest, object->entries[j].stamp);
            parent_id = object->entries[j].parent_id ?: parent_id;
        }
        json_array_append_new(list,
                              json_pack("[I s s s? I]", (json_int_t)i, object->entries->account_id,
                                        object->entries->id, parent_id, (json_int_t)lowest));
    }
    return list;
}

static void take_state(struct object *object, const json_t *row)
{
    if (!sql_cell(row, FROM)) {
        bool is_absent = !sql_cell(row, CONTENT);

        object->current = (struct sighting){sql_number(row, is_absent ? TO : SEEN), is_absent,
                                            sql_number(row, CONTENT)};
        return;
    }
    object->stored =
        xreallocarray(object->stored, object->stored_count + 1, sizeof *object->stored);
    object->stored[object->stored_count++] =
        (struct version){.from = sql_number(row, FROM),
                         .to = sql_cell(row, TO) ? sql_number(row, TO) : VERSION_OPEN,
                         .seen = sql_number(row, SEEN),
                         .content = sql_number(row, CONTENT)};
}

/* Also learns of any change to the history table's columns, and holds off the next one. */
static bool read_states(struct update *update, struct error *error)
{
    struct sql_destination *db = update->db;
    struct sql_name history = sql_history_name(update->stream);
    bool marks = table_has_column(sql_table_schema(db, update->stream), "_deleted_at");
    AUTO_FREE char *layout = sql_expand(db, history.text, "{layout}");
    AUTO_BUFFER struct buffer verbatim = {0};

    sql_add_verbatim(&verbatim, layout);

    AUTO_FREE char *pattern = xasprintf(
        READ_STATES, marks ? ", (SELECT " SECONDS_OF("t._deleted_at") " " ROW_OF_KEY ")" : "",
        verbatim.data);
    AUTO_JSON json_t *list = list_objects(update);
    AUTO_JSON json_t *rows = query_list(update, pattern, list, error);

    for (size_t i = 1; i < json_array_size(rows); i++)
        take_state(&update->objects[sql_number(json_array_get(rows, i), PLACE)],
                   json_array_get(rows, i));
    return rows &&
           layout_follow(db, history.text, sql_cell(json_array_get(rows, 0), CONTENT), error);
}

static bool is_late(const struct object *object, const struct entry *entry)
{
    return entry->record && entry->stamp < object->current.at;
}

static json_t *storable_data(const struct sql_destination *db, const struct record *record)
{
    AUTO_FREE char *data = xstrdup(record->data);

    if (db->dialect->make_storable)
        db->dialect->make_storable(data);
    return json_string_nocheck(data);
}

static bool read_late_contents(struct update *update, struct error *error)
{
    AUTO_JSON json_t *list = json_array();
    const json_t *row;
    size_t i;

    for (struct object *object = update->objects; object < update->objects + update->object_count;
         object++)
        for (struct entry *entry = object->entries; entry < object->entries + object->entry_count;
             entry++)
            if (is_late(object, entry) && !entry->record->deleted)
                json_array_append_new(list,
                                      json_pack("[n n I o]", (json_int_t)(entry - update->entries),
                                                storable_data(update->db, entry->record)));

    AUTO_JSON json_t *rows =
        query_list(update, "SELECT k.stamp, " DIGEST_OF("{json}") " FROM {list}", list, error);

    json_array_foreach (rows, i, row)
        update->entries[sql_number(row, 0)].content = sql_number(row, 1);
    return rows;
}

/* `stored_from` names a stored version, and `note` is the data of a late record. */
#define EDITS                                                                                      \
    "(SELECT value ->> 0 AS account_id, value ->> 1 AS id, "                                       \
    "CAST(value ->> 2 AS bigint) AS stored_from, CAST(value ->> 3 AS bigint) AS valid_from, "      \
    "CAST(value ->> 4 AS bigint) AS seen, CAST(value ->> 5 AS bigint) AS valid_to, "               \
    "value ->> 6 AS note FROM {elements}) AS k"
#define EDITED_TIMES TIME_OF("k.valid_from") ", " TIME_OF("k.seen") ", " TIME_OF("k.valid_to")
#define IS_STORED_VERSION "h._valid_from = " TIME_OF("k.stored_from")

/* Consumes `data`. It and `stored` may be NULL. */
static void add_edit(json_t *edits, const struct object *object, const struct version *stored,
                     const struct version *version, json_t *data)
{
    json_array_append_new(
        edits, json_pack("[s s o? I I o? o?]", object->entries->account_id, object->entries->id,
                         stored ? json_integer(stored->from) : NULL, (json_int_t)version->from,
                         (json_int_t)version->seen,
                         version->to == VERSION_OPEN ? NULL : json_integer(version->to), data));
}

static void plan_object(struct update *update, const struct object *object)
{
    AUTO_FREE struct sighting *late = xcalloc(object->entry_count, sizeof *late);
    AUTO_FREE const struct record **records = xcalloc(object->entry_count, sizeof *records);
    AUTO_FREE bool *is_kept = xcalloc(object->stored_count, sizeof *is_kept);
    struct timeline timeline = {object->stored,  object->stored_count, late, 0,
                                object->current, update->ceiling};
    size_t count;

    assert(object->stored);
    for (const struct entry *entry = object->entries; entry < object->entries + object->entry_count;
         entry++)
        if (is_late(object, entry)) {
            records[timeline.late_count] = entry->record;
            late[timeline.late_count++] =
                (struct sighting){entry->stamp, entry->record->deleted, entry->content};
        }

    AUTO_FREE struct planned_version *plan = versions_plan(&timeline, &count);

    for (const struct planned_version *each = plan; each < plan + count; each++) {
        if (each->source != VERSION_KEPT) {
            add_edit(update->additions, object,
                     each->source == VERSION_OF_EARLIER ? &plan[each->index].version : NULL,
                     &each->version,
                     each->source == VERSION_OF_LATE
                         ? storable_data(update->db, records[each->index])
                         : NULL);
            continue;
        }
        is_kept[each->index] = true;
        if (memcmp(&object->stored[each->index], &each->version, sizeof each->version) != 0)
            add_edit(update->changes, object, &object->stored[each->index], &each->version, NULL);
    }
    for (size_t i = 0; i < object->stored_count; i++)
        if (!is_kept[i])
            add_edit(update->removals, object, &object->stored[i], &object->stored[i], NULL);
}

#define ADDED_DATA                                                                                 \
    "CASE WHEN k.note IS NOT NULL THEN {json} WHEN k.stored_from IS NOT NULL "                     \
    "THEN (SELECT h._raw_data " VERSIONS_OF_KEY " AND " IS_STORED_VERSION ") "                     \
    "ELSE (SELECT CAST(t._raw_data AS {json_type}) " ROW_OF_KEY ") END"

static bool add_versions(const struct update *update, struct error *error)
{
    const char *stream = update->stream;
    struct sql_name history = sql_history_name(stream);
    AUTO_FREE char *names = sql_field_names(update->db, stream, history.text);
    AUTO_FREE char *values = sql_field_values(update->db, stream, history.text, "object.data");
    AUTO_FREE char *pattern = xasprintf(
        "INSERT INTO {history} (id, _account_id, _valid_from, _updated_at, _valid_to, _raw_data%s) "
        "SELECT k.id, k.account_id, " EDITED_TIMES ", %s%s FROM " EDITS "%s",
        names, *names ? "object.data" : ADDED_DATA, values,
        *names ? ", LATERAL " JSON_READ_ONCE(ADDED_DATA) : "");

    return run_list(update, pattern, update->additions, error);
}

static bool write_plans(const struct update *update, struct error *error)
{
    return run_list(update,
                    "DELETE FROM {history} WHERE (id, _account_id, _valid_from) IN "
                    "(SELECT k.id, k.account_id, " TIME_OF("k.stored_from") " FROM " EDITS ")",
                    update->removals, error) &&
           run_list(update,
                    "UPDATE {history} AS h SET (_valid_from, _updated_at, _valid_to) = "
                    "(" EDITED_TIMES ") FROM " EDITS
                    " WHERE h.id = k.id AND h._account_id = k.account_id AND " IS_STORED_VERSION,
                    update->changes, error) &&
           (!json_array_size(update->additions) || add_versions(update, error));
}

/* With `closes_unexplained`, an absent row whose removal left no stamp counts as removed now. */
static bool run_update(struct update *update, bool closes_unexplained, struct error *error)
{
    group_entries(update);
    if (!update->object_count)
        return true;
    if (!read_states(update, error) || !read_late_contents(update, error))
        return false;
    for (struct object *object = update->objects; object < update->objects + update->object_count;
         object++) {
        bool is_unexplained = object->current.is_absent && !object->current.at;

        if (is_unexplained)
            object->current.at = clock_wall_ms() / 1000;
        if (!is_unexplained || closes_unexplained)
            plan_object(update, object);
    }
    return write_plans(update, error);
}

bool history_reconcile(struct sql_destination *db, const char *stream, const json_t *keys,
                       bool closes_unexplained, struct error *error)
{
    AUTO_UPDATE struct update update = update_new(db, stream, json_array_size(keys));

    add_keys(&update, keys);
    return run_update(&update, closes_unexplained, error);
}

bool history_join_equal(struct sql_destination *db, const char *stream, const struct buffer *keys,
                        struct error *error)
{
    AUTO_JSON json_t *elements = json_loads(keys->data, 0, NULL);
    AUTO_UPDATE struct update update = update_new(db, stream, json_array_size(elements));
    const json_t *row;
    size_t i;

    add_keys(&update, elements);
    group_entries(&update);

    AUTO_JSON json_t *list = list_objects(&update);
    AUTO_JSON json_t *rows = query_list(&update, ASKED VERSIONS "ORDER BY 1, 2", list, error);

    json_array_foreach (rows, i, row)
        take_state(&update.objects[sql_number(row, PLACE)], row);
    update.ceiling = 0;
    for (i = 0; i < update.object_count; i++) {
        struct object *object = &update.objects[i];

        if (object->stored_count < 2)
            continue;

        const struct version *last = &object->stored[object->stored_count - 1];

        object->current = last->to == VERSION_OPEN
                              ? (struct sighting){last->seen, false, last->content}
                              : (struct sighting){last->to, true, 0};
        plan_object(&update, object);
    }
    return rows && write_plans(&update, error);
}

static void list_keys(const struct record **records, size_t count, json_t *keys)
{
    for (size_t i = 0; i < count; i++)
        json_array_append_new(keys, json_pack("[s s]", records[i]->account_id, records[i]->id));
}

struct history_pass *history_find_pass(const struct sql_destination *db, const char *stream)
{
    for (size_t i = 0; i < db->history_pass_count; i++)
        if (text_equal(db->history_passes[i].stream->name, stream))
            return &db->history_passes[i];
    return NULL;
}

json_t *history_prepare(struct sql_destination *db, const struct batch_stream *part,
                        const struct buffer *sets, struct error *error)
{
    const struct stream *stream = part->stream;
    AUTO_JSON json_t *children =
        stream->has_history && sets->size
            ? sql_query(db, stream->name, error,
                        "SELECT t._account_id, t.id, k.id, k.stamp " OLDER_CHILDREN, sets->data,
                        NULL)
            : json_array();

    if (!children || !history_find_pass(db, stream->name))
        return json_incref(children);

    /* The pass may not have reached these rows, whose present state is about to be replaced. */
    AUTO_JSON json_t *keys = json_copy(children);

    list_keys(part->records, part->record_count, keys);
    list_keys(part->deletes, part->delete_count, keys);
    return history_reconcile(db, stream->name, keys, false, error) ? json_incref(children) : NULL;
}

bool history_record(struct sql_destination *db, const struct batch_stream *part,
                    const json_t *children, struct error *error)
{
    if (!part->stream->has_history)
        return true;

    AUTO_UPDATE struct update update =
        update_new(db, part->stream->name,
                   part->superseded_count + part->record_count + part->delete_count +
                       json_array_size(children));

    add_records(&update, part->superseded, part->superseded_count, true);
    add_records(&update, part->records, part->record_count, false);
    add_records(&update, part->deletes, part->delete_count, false);
    add_keys(&update, children);
    return run_update(&update, false, error);
}
