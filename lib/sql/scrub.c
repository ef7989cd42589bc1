/*
 * Applying a stream's filter to the rows that were stored under another one. A new load would not
 * reach rows that are marked as deleted, or that the source no longer lists. The owner's claim has
 * the filter's digest and, until all rows are done, the key of the last one that was.
 */
#include "sql/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"
#include "engine/owed.h"

#include <string.h>

enum { PAGE_ROWS = 200, PAUSE_SECONDS = 10 };
static const double TURN_SECONDS = 0.5; /* after which the source's changes are written */

struct scrub {
    struct scrub *next;
    const struct stream *stream;
    int64_t refused_at; /* 0 unless its last turn was refused, for `cause` */
    struct error cause;
};

/* What the filter leaves of a stored row; NULL if that is all of it. The caller frees it. */
static char *scrubbed(const struct stream *stream, const char *stored)
{
    static const char *const added[] = {"_account_id", "_updated_at"};
    AUTO_FREE char *text = xstrdup(stored ? stored : "");
    AUTO_BUFFER struct buffer left = {0};
    struct slice row = {text, strlen(text)};

    if (!scan_minify(text, &row.size) || !slice_is_object(row))
        return NULL;
    filter_apply(stream->filter, row, &left);
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        struct slice value = slice_get(row, added[i]);

        if (!value.size || slice_get((struct slice){left.data, left.size}, added[i]).size)
            continue;
        buffer_truncate(&left, left.size - 1);
        buffer_printf(&left, "%s\"%s\":%.*s}", left.size > 1 ? "," : "", added[i], (int)value.size,
                      value.data);
    }
    /* A filter only takes away, but the added fields may have moved. */
    return left.size == row.size ? NULL : buffer_take(&left);
}

/* `rows` has account, id and data. Runs `update` on a list of those that change, if any do. */
static bool scrub_rows(struct tables *tables, const struct stream *stream, const json_t *rows,
                       const char *update, struct error *error)
{
    AUTO_BUFFER struct buffer list = {0};
    const json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        AUTO_FREE char *left = scrubbed(stream, sql_cell(row, 2));

        if (left)
            sql_list_add(&list, sql_cell(row, 0), sql_cell(row, 1), 0, left);
    }
    return !list.size ||
           (tables_run(tables, stream->name, error, update, list.data) &&
            tables_run(tables, stream->name, error,
                       "UPDATE {schema}_pipelines SET lost_fields = 'yes' WHERE " OWN_CLAIM, NULL));
}

static bool scrub_owed(struct tables *tables, const struct stream *stream, struct error *error)
{
    AUTO_JSON json_t *last = json_pack("[s s]", "", "");

    while (last) {
        AUTO_JSON json_t *rows = tables_query(
            tables, stream->name, error,
            "SELECT account_id, id, data FROM {schema}_owed WHERE " MINE " AND stream = {stream} "
            "AND kind = 'record' AND (account_id, id) > ($1, $2) ORDER BY account_id, id "
            "LIMIT CAST($3 AS bigint)",
            sql_cell(last, 0), sql_cell(last, 1), sql_digits(PAGE_ROWS).text, NULL);

        if (!rows || !scrub_rows(tables, stream, rows,
                                 "UPDATE {schema}_owed AS o SET data = k.note FROM {list} "
                                 "WHERE " MINE " AND o.stream = {stream} AND o.kind = 'record' "
                                 "AND o.account_id = k.account_id AND o.id = k.id",
                                 error))
            return false;
        json_decref(last);
        last = json_incref(json_array_get(rows, PAGE_ROWS - 1));
    }
    return true;
}

/* Scrubs the page after the stored position, and moves that on. */
static bool scrub_page(struct tables *tables, const struct stream *stream, bool *done,
                       struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, stream->name, error,
                     "SELECT _account_id, id, CAST(_raw_data AS text) FROM {table} "
                     "WHERE _account_id = (SELECT scrub_account " OWN_CLAIM_AS_P ") "
                     "AND id > (SELECT scrub_id " OWN_CLAIM_AS_P ") "
                     "ORDER BY id LIMIT CAST($1 AS bigint)",
                     sql_digits(PAGE_ROWS).text, NULL);
    const char *last_id = sql_cell(json_array_get(rows, PAGE_ROWS - 1), 1);

    if (!rows || !scrub_rows(tables, stream, rows,
                             "UPDATE {table} AS t SET _raw_data = {json}, "
                             "_synced_at = CURRENT_TIMESTAMP FROM {list} "
                             "WHERE t.id = k.id AND t._account_id = k.account_id",
                             error))
        return false;

    AUTO_JSON json_t *moved = tables_query(
        tables, stream->name, error,
        last_id ? "UPDATE {schema}_pipelines SET scrub_id = $1 WHERE " OWN_CLAIM " RETURNING 1"
                : "UPDATE {schema}_pipelines AS p SET scrub_id = '', scrub_account = "
                  "(" ACCOUNTS_WITH_ROWS " AND account_id > p.scrub_account ORDER BY account_id "
                  "LIMIT 1) WHERE " OWN_CLAIM " RETURNING scrub_account",
        last_id, NULL);

    *done = !sql_cell(json_array_get(moved, 0), 0);
    return moved;
}

/* One transaction. A claim that is new, or 0.1.0's, also learns here that its table has rows. */
static bool take_turn(struct tables *tables, struct scrub *scrub, double until, bool *done,
                      struct error *error)
{
    const char *name = scrub->stream->name;
    bool has_rows;

    if (!commit_begin(&(struct commit){.tables = tables}, true, error) ||
        !tables_try_begin(tables, error))
        return tables_finish(tables, false, error);

    bool ok = emptied_check(tables, name, &has_rows, error) &&
              (has_rows || emptied_note_rows(tables, name, error));

    do
        ok = ok && scrub_page(tables, scrub->stream, done, error);
    while (ok && !*done && clock_monotonic() < until);
    if (!ok)
        scrub->cause = *error;
    scrub->refused_at = ok ? 0 : clock_wall_ms() / 1000;
    *done = *done && ok;
    return tables_finish_counted(tables, 1, tables_try_end(tables, ok, error), error);
}

static bool is_due(const struct scrub *scrub)
{
    return scrub->refused_at + PAUSE_SECONDS <= clock_wall_ms() / 1000;
}

bool scrub_advance(struct tables *tables, bool at_once, struct error *error)
{
    double until = clock_monotonic() + TURN_SECONDS;

    for (struct scrub **link = &tables->scrubs; *link && clock_monotonic() < until;) {
        struct scrub *scrub = *link;
        bool done = false;

        if ((at_once || is_due(scrub)) && !take_turn(tables, scrub, until, &done, error))
            return false;
        if (done) {
            *link = scrub->next;
            free(scrub);
        } else {
            link = &scrub->next;
        }
    }
    return true;
}

bool tables_is_unfinished(void *handle)
{
    for (const struct scrub *scrub = ((struct tables *)handle)->scrubs; scrub; scrub = scrub->next)
        if (!scrub->refused_at)
            return true;
    return false;
}

void scrub_add_owed(const struct tables *tables, json_t *lines)
{
    for (const struct scrub *scrub = tables->scrubs; scrub; scrub = scrub->next)
        if (scrub->refused_at)
            json_array_append_new(
                lines, owed_to_json(&(struct owed){.stream = scrub->stream->name,
                                                   .account_id = tables->request->owner.account_id,
                                                   .what = "the removal of excluded fields",
                                                   .count = 1,
                                                   .since = scrub->refused_at,
                                                   .retry_at = scrub->refused_at + PAUSE_SECONDS,
                                                   .through = scrub->refused_at,
                                                   .error = &scrub->cause}));
}

void scrub_release(struct tables *tables)
{
    for (struct scrub *scrub; (scrub = tables->scrubs);) {
        tables->scrubs = scrub->next;
        free(scrub);
    }
}

static void add_scrub(struct tables *tables, const struct stream *stream)
{
    struct scrub *scrub = xmalloc(sizeof *scrub);

    *scrub = (struct scrub){.next = tables->scrubs, .stream = stream};
    tables->scrubs = scrub;
}

/* `changed` has the streams whose filter is not the recorded one. An empty table needs no scrub. */
static bool record_filters(struct tables *tables, json_t *changed, struct error *error)
{
    AUTO_JSON json_t *found =
        tables_probe(tables, changed, "(SELECT 1 FROM {table} LIMIT 1)", error);
    AUTO_BUFFER struct buffer list = {0};
    const char *name;
    json_t *unused;

    if (!found)
        return false;
    json_object_foreach (changed, name, unused) {
        const struct stream *stream = catalog_find(tables->request->catalog, name);
        const json_t *answer = json_object_get(found, name);
        bool has_rows = !answer || sql_cell(answer, 1);

        if (has_rows)
            add_scrub(tables, stream);
        sql_list_add(&list, has_rows ? "" : NULL, name, 0,
                     sql_digits((int64_t)filter_digest(stream->filter)).text);
    }
    if (!tables_run(
            tables, NULL, error,
            "UPDATE {schema}_pipelines AS p SET filter_digest = k.note, lost_fields = NULL, "
            "scrub_account = k.account_id, scrub_id = '' FROM {list} "
            "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE,
            list.data))
        return false;
    json_object_foreach (changed, name, unused)
        if (tables_owes(tables, name) &&
            !scrub_owed(tables, catalog_find(tables->request->catalog, name), error))
            return false;
    return true;
}

bool scrub_plan(struct tables *tables, struct error *error)
{
    AUTO_JSON json_t *rows =
        tables_query(tables, NULL, error,
                     "SELECT stream, filter_digest, scrub_account, lost_fields "
                     "FROM {schema}_pipelines WHERE account_id = {account} AND " MINE,
                     NULL);
    AUTO_JSON json_t *changed = json_object();
    AUTO_BUFFER struct buffer incomplete = {0};
    const json_t *row;
    size_t i;

    scrub_release(tables);
    json_array_foreach (rows, i, row) {
        const struct stream *stream = catalog_find(tables->request->catalog, sql_cell(row, 0));

        if (!stream || !stream->filter)
            continue;
        if (text_equal(sql_cell(row, 1), sql_digits((int64_t)filter_digest(stream->filter)).text)) {
            if (sql_cell(row, 2))
                add_scrub(tables, stream);
            continue;
        }
        json_object_set_new(changed, stream->name, json_null());
        /* The new filter may keep what the last scrub took, and the source cannot know of that. */
        if (sql_cell(row, 3))
            sql_list_add(&incomplete, NULL, stream->name, 0, NULL);
    }
    return rows && (!incomplete.size || tables_forget_loads(tables, &incomplete, error)) &&
           (!json_object_size(changed) || record_filters(tables, changed, error));
}
