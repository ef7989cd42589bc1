/*
 * What the destination has refused waits in `_owed`, which commits with the checkpoint. Stamps
 * decide between two versions of a row, so it does not matter in what order it is written later.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_PAUSE = 30,
    KEY_LIMIT = 200,     /* an id that is too long for an index must fit into this table's */
    EXACT_COUNTS = 1000, /* a stream that owes more is counted again only when it is retried */
};

enum piece_column { KIND, ACCOUNT, ID, PARENT, STAMP, DATA, THROUGH };

#define PIECES                                                                                     \
    "(SELECT value ->> 0 AS kind, value ->> 1 AS account_id, value ->> 2 AS id, "                  \
    "value ->> 3 AS parent_id, CAST(value ->> 4 AS bigint) AS stamp, value ->> 5 AS data, "        \
    "CAST(value ->> 6 AS bigint) AS through, value ->> 7 AS long_id, value ->> 8 AS cause "        \
    "FROM {elements}) AS k"

/* `cause` is NULL if only the piece's key and stamp are needed. */
static void add_piece(json_t *pieces, const char *kind, const struct record *piece,
                      const struct error *cause)
{
    bool is_long = strlen(piece->id) > KEY_LIMIT;
    char start[KEY_LIMIT + 1];

    text_copy(start, sizeof start, piece->id);

    AUTO_FREE char *key =
        is_long ? xasprintf("%s...%016" PRIx64, start, text_hash(0, piece->id)) : xstrdup(start);
    AUTO_JSON json_t *told = cause ? json_pack("{ss ss so}", "account_id", piece->account_id,
                                               "what", key, "error", error_to_json(cause))
                                   : NULL;
    AUTO_FREE char *text = told ? json_compact(told) : NULL;

    json_array_append_new(pieces, json_pack("[s s s s? I s? I s? s?]", kind, piece->account_id, key,
                                            piece->parent_id, (json_int_t)piece->stamp,
                                            cause ? piece->data : NULL, (json_int_t)piece->through,
                                            is_long ? piece->id : NULL, text));
}

/* The part as a value for PIECES. The caller frees it. */
static char *pieces_of(const struct batch_stream *part, const struct error *cause)
{
    AUTO_JSON json_t *pieces = json_array();

    for (size_t i = 0; i < part->record_count; i++)
        add_piece(pieces, "record", part->records[i], cause);
    for (size_t i = 0; i < part->delete_count; i++)
        add_piece(pieces, "delete", part->deletes[i], cause);
    for (size_t i = 0; i < part->set_count; i++)
        add_piece(pieces, "set",
                  &(struct record){.account_id = part->sets[i]->account_id,
                                   .id = part->sets[i]->parent_id,
                                   .stamp = part->sets[i]->stamp,
                                   .through = part->sets[i]->through},
                  cause);
    return json_compact(pieces);
}

static int64_t count_owed(const struct tables *tables, const char *stream)
{
    int64_t count = 0;
    const json_t *line;
    size_t i;

    json_array_foreach (tables->owed, i, line)
        if (text_equal(json_text(line, "stream"), stream))
            count += json_int_or(line, "count", 0);
    return count;
}

bool tables_owes(const struct tables *tables, const char *stream)
{
    return count_owed(tables, stream) > 0;
}

bool owed_set_aside(struct commit *commit, const struct batch_stream *part, struct error *error)
{
    struct tables *tables = commit->tables;
    AUTO_FREE char *pieces = pieces_of(part, error);
    AUTO_JSON json_t *rows = tables_query(
        tables, part->stream->name, error,
        "INSERT INTO {schema}_owed AS o SELECT {pipeline}, {account}, {stream}, account_id, id, "
        "kind, stamp, long_id, parent_id, data, through, CAST($2 AS bigint), CAST($3 AS bigint), "
        "cause FROM " PIECES " WHERE true "
        "ON CONFLICT (pipeline_id, source_account_id, stream, account_id, id, kind) DO UPDATE SET "
        "stamp = excluded.stamp, data = excluded.data, cause = excluded.cause, "
        "parent_id = coalesce(excluded.parent_id, o.parent_id), "
        "tried_ms = coalesce(nullif(excluded.tried_ms, 0), o.tried_ms) "
        "WHERE excluded.stamp >= o.stamp",
        pieces, sql_digits(clock_wall_ms() / 1000).text, sql_digits(commit->retry_ms).text, NULL);

    commit->has_set_aside = true;
    tables->owed_is_stale |= count_owed(tables, part->stream->name) < EXACT_COUNTS;
    return rows;
}

bool owed_settle(struct tables *tables, const struct batch_stream *part, struct error *error)
{
    if (!tables_owes(tables, part->stream->name))
        return true;

    AUTO_FREE char *pieces = pieces_of(part, NULL);

    tables->owed_is_stale |= count_owed(tables, part->stream->name) < EXACT_COUNTS;
    return tables_run(
        tables, part->stream->name, error,
        "DELETE FROM {schema}_owed WHERE " MINE " AND stream = {stream} "
        "AND (account_id, id, kind) IN (SELECT k.account_id, k.id, o.kind FROM " PIECES
        " CROSS JOIN {schema}_owed AS o WHERE " MINE " AND o.stream = {stream} "
        "AND o.account_id = k.account_id AND o.id = k.id AND o.stamp <= k.stamp "
        "AND (o.kind = k.kind OR (o.kind = 'record' AND k.kind = 'delete')))",
        pieces);
}

/* `row` is one of owed_survey's. All that a stream owes is on one schedule. */
static json_t *line_of(const json_t *row)
{
    AUTO_JSON json_t *told = json_loads(sql_cell(row, 4), 0, NULL);
    int64_t since = sql_number(row, 5), tried_at = MAX(sql_number(row, 6) / 1000, since);
    struct error cause;

    error_from_json(&cause, json_object_get(told, "error"));
    return owed_to_json(&(struct owed){
        .stream = sql_cell(row, 0),
        .account_id = json_text_or(told, "account_id", ""),
        .what = json_text_or(told, "what", ""),
        .count = sql_number(row, 1),
        .since = sql_number(row, 2),
        .through = sql_number(row, 3),
        /* Another machine's clock may have been ahead. */
        .retry_at =
            MIN(tried_at, clock_wall_ms() / 1000) + owed_pause(tried_at - since, LONGEST_PAUSE),
        .error = &cause,
    });
}

/* A stream's four oldest pieces get a line each, and the rest share one. */
bool owed_survey(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows = tables_query(
        tables, NULL, error,
        "SELECT stream, count(*), min(since), min(through), min(cause), "
        "min(min(since)) OVER (PARTITION BY stream), max(max(tried_ms)) OVER (PARTITION BY stream) "
        "FROM (SELECT stream, since, through, cause, tried_ms, row_number() OVER "
        "(PARTITION BY stream ORDER BY since, id) AS place FROM {schema}_owed WHERE " MINE ") AS o "
        "GROUP BY stream, CASE WHEN place < 5 THEN place ELSE 5 END ORDER BY stream, min(place)",
        NULL);
    const json_t *row;
    size_t i;

    if (!rows)
        return false;
    json_decref(tables->owed);
    tables->owed = json_array();
    tables->owed_is_stale = false;
    json_array_foreach (rows, i, row)
        if (catalog_find(tables->request->catalog, sql_cell(row, 0)))
            json_array_append_new(tables->owed, line_of(row));
    return true;
}

/* `rows` has the columns of `enum piece_column`. */
static bool write_pieces(struct commit *commit, const struct stream *stream, const json_t *rows,
                         struct error *error)
{
    size_t i, count = json_array_size(rows);
    AUTO_FREE struct record *records = xcalloc(count, sizeof *records);
    AUTO_FREE struct child_set *sets = xcalloc(count, sizeof *sets);
    AUTO_FREE const struct record **record_list = xcalloc(2 * count, sizeof *record_list);
    AUTO_FREE const struct child_set **set_list = xcalloc(count, sizeof *set_list);
    struct batch_stream part = {
        .stream = stream, .records = record_list, .deletes = record_list + count, .sets = set_list};
    struct record_queue *queue = commit->tables->request->queue;
    const json_t *row;

    json_array_foreach (rows, i, row) {
        const char *data = sql_cell(row, DATA);

        records[i] = (struct record){.stream = stream,
                                     .account_id = sql_cell(row, ACCOUNT),
                                     .id = sql_cell(row, ID),
                                     .parent_id = sql_cell(row, PARENT),
                                     .stamp = sql_number(row, STAMP),
                                     .deleted = !data,
                                     .data = data,
                                     .size = data ? strlen(data) : 0,
                                     .through = sql_number(row, THROUGH)};
        sets[i] = (struct child_set){stream, records[i].account_id, records[i].id, records[i].stamp,
                                     false,  records[i].through};
        if (text_equal(sql_cell(row, KIND), "set"))
            part.sets[part.set_count++] = &sets[i];
        else if (data)
            part.records[part.record_count++] = &records[i];
        else
            part.deletes[part.delete_count++] = &records[i];
    }
    return commit_batch(commit,
                        &(struct batch){.streams = &part,
                                        .stream_count = 1,
                                        .ceiling = queue ? record_queue_ceiling(queue) : 0},
                        error);
}

/* Goes on for as long as something gets written. What has waited longest for a try is first. */
static bool retry_stream(struct tables *tables, const struct stream *stream, struct error *error)
{
    struct record_queue *queue = tables->request->queue;
    int64_t now_ms = clock_wall_ms();

    tables->owed_is_stale = true;
    for (;;) {
        struct commit commit = {.tables = tables, .retry_ms = now_ms};
        AUTO_JSON json_t *rows = tables_fetch(
            tables, stream->name, error,
            "SELECT kind, account_id, coalesce(long_id, id), parent_id, stamp, data, through "
            "FROM {schema}_owed WHERE " MINE " AND stream = {stream} "
            "AND tried_ms <> CAST($1 AS bigint) ORDER BY tried_ms LIMIT 200",
            (const char *[SQL_OWN_VALUES]){sql_digits(now_ms).text});

        if (!rows || (json_array_size(rows) && !write_pieces(&commit, stream, rows, error)))
            return false;
        if (!commit.settled || (queue && record_queue_is_stopping(queue)))
            return true;
    }
}

bool owed_refresh(struct tables *tables, struct error *error)
{
    return !tables->owed_is_stale ||
           tables_finish(tables,
                         tables->dialect->begin(tables, false, error) && owed_survey(tables, error),
                         error);
}

json_t *tables_retry_owed(void *handle, bool at_once, struct error *error)
{
    struct tables *tables = handle;
    const struct stream *last = NULL;
    const json_t *line;
    size_t i;

    if (!owed_refresh(tables, error))
        return NULL;
    json_array_foreach (tables->owed, i, line) {
        const struct stream *stream =
            catalog_find(tables->request->catalog, json_text(line, "stream"));
        bool is_due = at_once || json_time_or(line, "retry_at", 0) <= clock_wall_ms() / 1000;

        if (stream != last && is_due && !retry_stream(tables, stream, error))
            return NULL;
        last = stream;
    }
    if (!owed_refresh(tables, error) || !scrub_advance(tables, at_once, error))
        return NULL;

    json_t *lines = json_deep_copy(tables->owed);

    scrub_add_owed(tables, lines);
    return lines;
}
