#include "store/journal.h"

#include "common/clock.h"
#include "common/json.h"

_Static_assert(LOG_INFO == 1 && LOG_ERROR == 3, "stores hold these numbers as `severity`");

static const struct {
    const char *sql;
    int days;
} expiries[] = {
    {"DELETE FROM history WHERE created_at < $before", 365},
    {"DELETE FROM logs WHERE created_at < $before", 30},
    {"DELETE FROM leftovers WHERE created_at < $before", 30},
    {"DELETE FROM jobs WHERE finished_at < $before AND id NOT IN"
     " (SELECT max(id) FROM jobs WHERE request IS NOT NULL GROUP BY pipeline_id, kind)",
     7},
};

static void trim(struct transaction *transaction, const char *table, const char *pipeline_id)
{
    AUTO_FREE char *sql = xasprintf("DELETE FROM %s WHERE pipeline_id = $id AND id <= (SELECT id"
                                    " FROM %s WHERE pipeline_id = $id ORDER BY id DESC"
                                    " LIMIT 1 OFFSET %d)",
                                    table, table, JOURNAL_ROWS_KEPT);

    transaction_rows(transaction, sql, json_pack("{ss}", "id", pipeline_id));
}

void journal_add_history(struct transaction *transaction, const json_t *pipeline, const char *from,
                         const char *event, const char *actor, const char *detail)
{
    const char *id = json_text(pipeline, "id");

    transaction_rows(transaction,
                     "INSERT INTO history (pipeline_id, created_at, from_status, to_status, event,"
                     " detail, actor, generation)"
                     " VALUES ($id, $now, $from, $to, $event, $detail, $actor, $generation)",
                     json_pack("{ss ss ss ss ss? ss sO}", "id", id, "from", from, "to",
                               json_text(pipeline, "status"), "event", event, "detail", detail,
                               "actor", actor ? actor : "syncd", "generation",
                               json_object_get(pipeline, "generation")));
    trim(transaction, "history", id);
}

void journal_add_log(struct transaction *transaction, const char *pipeline_id, enum log_level level,
                     const char *message)
{
    transaction_notice(transaction, level, pipeline_id, "%s", message);
    if (level == LOG_DEBUG)
        return;
    transaction_rows(transaction,
                     "INSERT INTO logs (pipeline_id, created_at, severity, message)"
                     " VALUES ($id, $now, $severity, substr($message, 1, 2000))",
                     json_pack("{ss si so}", "id", pipeline_id, "severity", level, "message",
                               json_lossy_string(message)));
    trim(transaction, "logs", pipeline_id);
}

json_t *journal_history(struct transaction *transaction, json_t *filter)
{
    return transaction_rows(transaction,
                            "SELECT id, created_at AS at, from_status AS \"from\","
                            " to_status AS \"to\", event, detail, actor, generation FROM history"
                            " WHERE pipeline_id = $id AND id < coalesce($starting_after, id + 1)"
                            " ORDER BY id DESC LIMIT $limit + 1",
                            json_incref(filter));
}

json_t *journal_logs(struct transaction *transaction, json_t *filter)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT id, created_at AS at, severity AS level, message FROM logs"
                  " WHERE pipeline_id = $id AND severity >= $severity AND id > coalesce($after, 0)"
                  " AND id < coalesce($starting_after, id + 1) ORDER BY id %s LIMIT $limit + 1",
                  json_object_get(filter, "after") ? "ASC" : "DESC");
    json_t *parameters = json_copy(filter), *rows, *row;
    enum log_level lowest = LOG_DEBUG;
    size_t i;

    log_level_parse(json_text(filter, "level"), &lowest);
    json_object_set_new(parameters, "severity", json_integer(lowest));
    rows = transaction_rows(transaction, sql, parameters);
    json_array_foreach (rows, i, row)
        json_object_set_new(
            row, "level",
            json_string(log_level_name((enum log_level)json_int_or(row, "level", LOG_INFO))));
    return rows;
}

void journal_prune(struct transaction *transaction)
{
    for (size_t i = 0; i < COUNT_OF(expiries); i++)
        transaction_rows(
            transaction, expiries[i].sql,
            json_pack("{sI}", "before",
                      (json_int_t)(transaction->now - 1000LL * DAY * expiries[i].days)));
}
