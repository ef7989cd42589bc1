#include "store/pipelines.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "store/seal.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

/* A person who pauses a pipeline has seen to it. One that the daemon paused still needs them. */
#define IS_FAILING "(failing_since IS NOT NULL AND (desired_status <> 'paused' OR actor IS NULL))"
/*
 * Behind by over 20 minutes, which allows an idle pipeline two failed polls, by over three of its
 * own intervals, and by 15 minutes more than its source expects. A first load may rightly take
 * hours, so only its time of failing counts.
 */
#define BEHIND "$now - coalesce(synced_through, unsynced_since, failing_since)"
#define IS_STALE                                                                                   \
    "(desired_status = 'active' AND " BEHIND " > 20 * 60 * 1000 AND " BEHIND                       \
    " > 3 * poll_interval_ms AND " BEHIND " > source_interval_ms + 15 * 60 * 1000)"
#define MAY_WARN                                                                                   \
    "(desired_status = 'active' AND (coalesce(source_warning, setup_warning, webhook_warning)"     \
    " IS NOT NULL OR restored_at > $now - 24 * 3600 * 1000))"

json_t *pipelines_insert(struct transaction *transaction, const char *id)
{
    return transaction_row(
        transaction,
        "INSERT INTO pipelines (id, store_id, desired_status, status, created_at, updated_at)"
        " VALUES ($id, $store_id, 'active', 'new', $now, $now) ON CONFLICT DO NOTHING RETURNING *",
        json_pack("{ss so}", "id", id, "store_id",
                  json_sprintf("%08x%08x%08x%08x", arc4random(), arc4random(), arc4random(),
                               arc4random())));
}

json_t *pipelines_find(struct transaction *transaction, const char *id)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT * FROM pipelines WHERE id = $id%s", transaction->driver->lock_row);

    return transaction_row(transaction, sql, json_pack("{ss}", "id", id));
}

json_t *pipelines_require(struct transaction *transaction, const char *id)
{
    return transaction_require(transaction, pipelines_find(transaction, id), "pipeline", id);
}

enum status pipelines_status(const json_t *pipeline)
{
    return workflow_state_named(&pipeline_workflow, json_text(pipeline, "status"));
}

void pipelines_save(struct transaction *transaction, json_t *pipeline)
{
    transaction_rows(
        transaction,
        "UPDATE pipelines SET desired_status = $desired_status, status = $status,"
        " generation = $generation, observed_generation = $observed_generation,"
        " reset_generation = $reset_generation, actor = $actor,"
        " set_up = $set_up, drop_data = $drop_data, retry_streams = $retry_streams,"
        " run_id = $run_id, synced_through = $synced_through, failing_since = $failing_since,"
        " former_document = $former_document, poll_interval_ms = $poll_interval_ms,"
        " commits = $commits, restored_at = $restored_at, owes_resync = $owes_resync,"
        " takes_over = $takes_over, fence = $fence, destination_id = $destination_id,"
        " source_interval_ms = $source_interval_ms, unsynced_since = $unsynced_since,"
        " owed_count = $owed_count, drift = $drift, source_warning = $source_warning,"
        " setup_warning = $setup_warning, setup_warned_at = $setup_warned_at,"
        " setup_retry_at = $setup_retry_at, webhook_warning = $webhook_warning,"
        " webhook_refused_at = $webhook_refused_at, moved_at = $moved_at,"
        " last_error = $last_error, updated_at = $updated_at WHERE id = $id",
        json_incref(pipeline));
}

void pipelines_set_destination(struct transaction *transaction, json_t *pipeline, json_t *key)
{
    json_object_set_new(pipeline, "destination_key", key);
    transaction_rows(transaction,
                     "UPDATE pipelines SET destination_key = $destination_key WHERE id = $id",
                     json_incref(pipeline));
    transaction_rows(transaction,
                     "UPDATE jobs SET destination_key = $destination_key"
                     " WHERE pipeline_id = $id AND state IN ('queued', 'running')",
                     json_incref(pipeline));
}

void pipelines_remove(struct transaction *transaction, const char *id)
{
    transaction_rows(transaction, "DELETE FROM pipelines WHERE id = $id",
                     json_pack("{ss}", "id", id));
}

json_t *pipelines_document(struct transaction *transaction, const json_t *pipeline)
{
    return seal_open_document(transaction, "pipelines", json_text(pipeline, "id"),
                              json_text(pipeline, "document"));
}

void pipelines_save_document(struct transaction *transaction, json_t *pipeline,
                             const json_t *document)
{
    const char *id = json_text(pipeline, "id"), *name;
    json_t *value;

    json_object_set(pipeline, "document", seal_document(transaction, "pipelines", id, document));
    transaction_rows(transaction,
                     "UPDATE pipelines SET document = $document, pinned = $pinned,"
                     " source_credential = $source_credential,"
                     " destination_credential = $destination_credential WHERE id = $id",
                     json_incref(pipeline));
    transaction_rows(transaction, "DELETE FROM labels WHERE pipeline_id = $id",
                     json_incref(pipeline));
    json_object_foreach (json_object_get(document, "labels"), name, value)
        transaction_rows(transaction,
                         "INSERT INTO labels VALUES ($id, $name || '=' || $value)"
                         " ON CONFLICT DO NOTHING",
                         json_pack("{ss ss sO}", "id", id, "name", name, "value", value));
}

static void add_label_filter(struct buffer *sql, json_t *parameters, size_t n, const char *filter)
{
    AUTO_FREE char *parameter = xasprintf("label%zu", n);
    const char *equals = strchr(filter, '=');
    bool negated = equals && equals > filter && equals[-1] == '!';
    int name_size = (int)strcspn(filter, "=") - negated;

    json_object_set_new(parameters, parameter,
                        json_sprintf("%.*s%s", name_size, filter, equals ? equals : "="));
    buffer_printf(sql, " AND %sEXISTS (SELECT 1 FROM labels WHERE pipeline_id = pipelines.id AND ",
                  negated ? "NOT " : "");
    if (equals)
        buffer_printf(sql, "label = $%s)", parameter);
    else
        buffer_printf(sql, "substr(label, 1, length($%s)) = $%s)", parameter, parameter);
}

/* Not LIKE, whose pattern SQLite limits to less than a query may hold. */
static void add_search(struct buffer *sql, json_t *parameters, const char *text)
{
    AUTO_FREE char *lower = xstrdup(text);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    json_object_set_new(parameters, "part", json_string(lower));
    buffer_add_text(sql, " AND (replace(lower(id), $part, '') <> lower(id) OR id IN"
                         " (SELECT pipeline_id FROM labels"
                         " WHERE replace(lower(label), $part, '') <> lower(label)))");
}

json_t *pipelines_list(struct transaction *transaction, json_t *filter)
{
    AUTO_BUFFER struct buffer sql = {0};
    json_t *parameters = json_copy(filter), *label;
    size_t i;

    buffer_add_text(&sql, "SELECT * FROM pipelines WHERE id > coalesce($starting_after, '')"
                          " AND status = coalesce($status, status)");
    if (json_object_get(filter, "credential"))
        buffer_add_text(&sql, " AND $credential IN (source_credential, destination_credential)");
    if (json_object_get(filter, "stale")) {
        json_object_set_new(
            parameters, "fresh_from",
            json_integer(transaction->now - (int64_t)(json_number_or(filter, "stale", 0) * 1000)));
        buffer_add_text(&sql, " AND coalesce(synced_through, created_at) < $fresh_from");
    }
    if (json_object_get(filter, "problem"))
        buffer_printf(&sql, " AND %s",
                      text_equal(json_text(filter, "problem"), "stale") ? IS_STALE : IS_FAILING);
    if (*json_text_or(filter, "search", ""))
        add_search(&sql, parameters, json_text(filter, "search"));
    json_array_foreach (json_object_get(filter, "label"), i, label)
        add_label_filter(&sql, parameters, i, json_string_value(label));
    buffer_add_text(&sql, " ORDER BY id LIMIT $limit + 1");
    return transaction_rows(transaction, sql.data, parameters);
}

json_t *pipelines_using(struct transaction *transaction, const char *credential_id)
{
    AUTO_FREE char *sql = xasprintf("SELECT * FROM pipelines WHERE source_credential = $id"
                                    " OR destination_credential = $id ORDER BY id%s",
                                    transaction->driver->lock_row);

    return transaction_rows(transaction, sql, json_pack("{ss}", "id", credential_id));
}

json_t *pipelines_counts(struct transaction *transaction)
{
    return transaction_rows(
        transaction, "SELECT status, count(*) AS count FROM pipelines GROUP BY status", NULL);
}

json_t *pipelines_labels(struct transaction *transaction, json_t *filter)
{
    return transaction_rows(transaction,
                            "SELECT label, count(*) AS count FROM labels GROUP BY label"
                            " ORDER BY count DESC, label LIMIT $limit + 1",
                            json_incref(filter));
}

int64_t pipelines_lag(const struct transaction *transaction, const json_t *pipeline)
{
    int64_t through =
        json_int_or(pipeline, "synced_through", json_int_or(pipeline, "created_at", 0));

    return MAX(transaction->now - through, 0) / 1000;
}

bool pipelines_is_stale(struct transaction *transaction, const char *id)
{
    return transaction_row(transaction, "SELECT id FROM pipelines WHERE id = $id AND " IS_STALE,
                           json_pack("{ss}", "id", id));
}

json_t *pipelines_troubled(struct transaction *transaction)
{
    return transaction_rows(
        transaction,
        "SELECT id, status, desired_status, synced_through, failing_since, last_error, created_at,"
        " drift, owed_count, source_warning, setup_warning, webhook_warning, webhook_refused_at,"
        " restored_at, CASE WHEN " IS_FAILING " THEN 1 ELSE 0 END AS failing,"
        " CASE WHEN " IS_STALE " THEN 1 ELSE 0 END AS stale FROM pipelines"
        " WHERE " IS_FAILING " OR " IS_STALE " OR " MAY_WARN
        " OR drift IS NOT NULL OR owed_count > 0"
        " ORDER BY coalesce(failing_since, synced_through), id",
        NULL);
}

json_t *pipelines_active(struct transaction *transaction)
{
    return transaction_rows(
        transaction, "SELECT * FROM pipelines WHERE desired_status = 'active' ORDER BY id", NULL);
}

json_t *pipelines_gauges(struct transaction *transaction)
{
    return transaction_rows(transaction,
                            "SELECT id, coalesce(synced_through, created_at) AS through,"
                            " reads_used, reads_projected FROM pipelines"
                            " LEFT JOIN checkpoints ON pipeline_id = id"
                            " WHERE desired_status = 'active' ORDER BY id",
                            NULL);
}

json_t *pipelines_with_events(struct transaction *transaction)
{
    return transaction_rows(transaction,
                            "SELECT id, inbox_depth FROM pipelines WHERE inbox_depth > 0", NULL);
}
