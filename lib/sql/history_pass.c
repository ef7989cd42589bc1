/*
 * A pass brings a history table in line with its stream's table, a page of keys at a time. One is
 * needed when history is turned on, and when either table is made again or emptied. The owner's
 * claim has `has_history` from the start of a pass until the next one is needed, and holds the
 * position of one that is under way.
 */
#include "sql/history.h"
#include "sql/private.h"
#include "sql/upkeep.h"

#include "common/clock.h"
#include "common/json.h"

enum { PAGE_KEYS = 500 };

static void add_pass(struct sql_destination *db, struct history_pass pass)
{
    db->history_passes = xreallocarray(db->history_passes, db->history_pass_count + 1, sizeof pass);
    db->history_passes[db->history_pass_count++] = pass;
}

bool history_plan_passes(struct sql_destination *db, json_t *claims, struct error *error)
{
    AUTO_BUFFER struct buffer changed = {0};
    const char *name;
    json_t *claim;

    db->history_pass_count = 0;
    json_object_foreach (claims, name, claim) {
        const struct stream *stream = catalog_find(db->request->catalog, name);
        const char *stored = sql_cell(claim, CLAIM_HAS_HISTORY);

        if (stream && !stream->has_history && stored)
            sql_list_add(&changed, NULL, name, 0, NULL);
        if (!stream || !stream->has_history)
            continue;

        bool starts = !stored || json_object_get(db->lost, name);

        if (starts)
            sql_list_add(&changed, "", name, 0, "yes");
        /* A row that an emptied table lacks is gone only if the load leaves it out. */
        if (starts || sql_cell(claim, CLAIM_HISTORY_ACCOUNT))
            add_pass(db, (struct history_pass){.stream = stream,
                                               .awaits_load = json_object_get(db->emptied, name)});
    }
    return !changed.size || sql_run(db, NULL, error,
                                    "UPDATE {schema}_pipelines AS p SET has_history = k.note, "
                                    "history_account = k.account_id, history_id = '' FROM {list} "
                                    "WHERE p.account_id = {account} AND p.stream = k.id AND " MINE,
                                    changed.data);
}

void history_note_loaded(struct sql_destination *db, const char *stream)
{
    struct history_pass *pass = history_find_pass(db, stream);

    if (pass)
        pass->awaits_load = false;
}

/* clang-format off */
#define PASS_ACCOUNT "(SELECT history_account " OWN_CLAIM_AS_P ")"
#define NEXT_IDS(table)                                                                            \
    "SELECT _account_id, id FROM (SELECT DISTINCT _account_id, id FROM " table                     \
    " WHERE _account_id = " PASS_ACCOUNT " AND id > (SELECT history_id " OWN_CLAIM_AS_P ") "       \
    "ORDER BY id LIMIT CAST($1 AS bigint)) AS page"
#define NEXT_ACCOUNT                                                                               \
    "(SELECT c.account_id FROM " COPIES_IN_CARE("{stream}") " AND c.account_id > p.history_account "           \
    "AND coalesce(" HAS_ROWS_OF("c.account_id") ", (SELECT 1 FROM {history} AS h "                 \
    "WHERE h._account_id = c.account_id ORDER BY h.id LIMIT 1)) IS NOT NULL "                      \
    "ORDER BY c.account_id LIMIT 1)"
/* clang-format on */

/* Does the page after the stored position, and advances the position. */
static bool pass_page(struct sql_destination *db, const struct stream *stream, bool *done,
                      struct error *error)
{
    AUTO_JSON json_t *keys = sql_query(
        db, stream->name, error,
        NEXT_IDS("{table}") " UNION " NEXT_IDS("{history}") " ORDER BY 2 LIMIT CAST($1 AS bigint)",
        sql_digits(PAGE_KEYS).text, NULL);
    const char *last_id = sql_cell(json_array_get(keys, PAGE_KEYS - 1), 1);

    if (!keys || !history_reconcile(db, stream->name, keys, true, error))
        return false;

    AUTO_JSON json_t *moved = sql_query(
        db, stream->name, error,
        last_id
            ? "UPDATE {schema}_pipelines SET history_id = $1 WHERE " OWN_CLAIM " RETURNING 1"
            : "UPDATE {schema}_pipelines AS p SET history_id = '', history_account = " NEXT_ACCOUNT
              " WHERE " OWN_CLAIM " RETURNING history_account",
        last_id, NULL);

    *done = moved && !sql_cell(json_array_get(moved, 0), 0);
    return moved;
}

/* Does pages in one transaction. A refusal is noted in `pass`, and is no failure. */
static bool pass_until(struct sql_destination *db, struct history_pass *pass, double until,
                       bool *done, struct error *error)
{
    const struct stream *stream = pass->stream;
    struct record_queue *queue = db->request->queue;
    AUTO_JSON json_t *witness = NULL;

    if (!commit_begin_upkeep(db, error))
        return false;
    db->ceiling = queue ? record_queue_ceiling(queue) : 0;

    bool ok = truncation_check(db, stream->name, &witness, error);

    do
        ok = ok && pass_page(db, stream, done, error);
    while (ok && !*done && clock_monotonic() < until);
    upkeep_note(&pass->refusal, ok, error);
    *done = *done && ok;
    return sql_end_counted(db, 1, savepoint_end(db, ok, error), error);
}

static bool work(struct sql_destination *db, void *item, double until, bool *done,
                 struct error *error)
{
    struct history_pass *pass = item;

    return pass->awaits_load || pass_until(db, pass, until, done, error);
}

bool history_advance_passes(struct sql_destination *db, bool at_once, struct error *error)
{
    return upkeep_advance(db, UPKEEP_LIST(db->history_passes, db->history_pass_count, work),
                          at_once, error);
}

bool history_is_unfinished(const struct sql_destination *db)
{
    for (size_t i = 0; i < db->history_pass_count; i++)
        if (!db->history_passes[i].refusal.at && !db->history_passes[i].awaits_load)
            return true;
    return false;
}

void history_add_owed(const struct sql_destination *db, json_t *lines)
{
    for (size_t i = 0; i < db->history_pass_count; i++)
        upkeep_add_owed(db, &db->history_passes[i].refusal, db->history_passes[i].stream->name,
                        "the history of the stored rows", lines);
}
