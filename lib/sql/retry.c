/* Writing again what waits in `_owed`, and advancing scrubs, fills, history passes and pruning. */
#include "sql/changes.h"
#include "sql/fields.h"
#include "sql/history.h"
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>

enum change_column { KIND, ACCOUNT, ID, PARENT, STAMP, DATA, THROUGH };

/* `rows` has the columns of `enum change_column`. */
static bool write_changes(struct commit *commit, const struct stream *stream, const json_t *rows,
                          struct error *error)
{
    size_t i, count = json_array_size(rows);
    AUTO_FREE struct record *records = xcalloc(count, sizeof *records);
    AUTO_FREE struct child_set *sets = xcalloc(count, sizeof *sets);
    AUTO_FREE const struct record **record_list = xcalloc(2 * count, sizeof *record_list);
    AUTO_FREE const struct child_set **set_list = xcalloc(count, sizeof *set_list);
    struct batch_stream part = {
        .stream = stream, .records = record_list, .deletes = record_list + count, .sets = set_list};
    struct record_queue *queue = commit->db->request->queue;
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

/* Retries pages of changes for as long as some get written, least recently tried first. */
static bool retry_stream(struct sql_destination *db, const struct stream *stream,
                         struct error *error)
{
    struct record_queue *queue = db->request->queue;
    int64_t now_ms = clock_wall_ms();

    db->owed_is_stale = true;
    for (;;) {
        struct commit commit = {.db = db, .retry_ms = now_ms};
        AUTO_JSON json_t *rows = sql_fetch(
            db, stream->name, error,
            "SELECT kind, account_id, coalesce(long_id, id), parent_id, stamp, data, through "
            "FROM {schema}_owed WHERE " MINE " AND stream = {stream} "
            "AND tried_ms <> CAST($1 AS bigint) ORDER BY tried_ms LIMIT 200",
            (const char *[SQL_OWN_VALUES]){sql_digits(now_ms).text});

        if (!rows || (json_array_size(rows) && !write_changes(&commit, stream, rows, error)))
            return false;
        if (!commit.settled || (queue && record_queue_is_stopping(queue)))
            return true;
    }
}

json_t *sql_retry_owed(void *handle, bool at_once, struct error *error)
{
    struct sql_destination *db = handle;
    const struct stream *last = NULL;
    const json_t *line;
    size_t i;

    if (!owed_refresh(db, error))
        return NULL;
    json_array_foreach (db->owed, i, line) {
        const struct stream *stream = catalog_find(db->request->catalog, json_text(line, "stream"));
        bool is_due = at_once || json_time_or(line, "retry_at", 0) <= clock_wall_ms() / 1000;

        if (stream != last && is_due && !retry_stream(db, stream, error))
            return NULL;
        last = stream;
    }
    if (!owed_refresh(db, error) || !scrub_advance(db, at_once, error) ||
        !fill_advance(db, at_once, error) || !erasure_advance(db, at_once, error) ||
        !history_advance_passes(db, at_once, error) || !changes_prune(db, error))
        return NULL;

    json_t *lines = json_deep_copy(db->owed);

    scrub_add_owed(db, lines);
    fill_add_owed(db, lines);
    erasure_add_owed(db, lines);
    history_add_owed(db, lines);
    return lines;
}

bool sql_is_unfinished(void *handle)
{
    const struct sql_destination *db = handle;

    return scrub_is_unfinished(db) || fill_is_unfinished(db) || history_is_unfinished(db) ||
           db->must_prune;
}
