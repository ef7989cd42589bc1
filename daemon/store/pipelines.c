#include "store/pipelines.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "store/rows.h"
#include "store/seal.h"

#include <ctype.h>
#include <string.h>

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

static struct pipelines select_pipelines(struct transaction *transaction, const char *sql,
                                         json_t *parameters)
{
    const json_t *rows = transaction_rows(transaction, sql, parameters);

    return (struct pipelines){rows_to_pipelines(transaction, rows), json_array_size(rows)};
}

const struct lookup pipeline_by_id = {"SELECT * FROM pipelines WHERE id = $id", "id", false};
const struct lookup pipeline_to_change = {"SELECT * FROM pipelines WHERE id = $id ORDER BY id",
                                          "id", true};
const struct lookup pipeline_if_stale = {"SELECT id FROM pipelines WHERE id = $id AND " IS_STALE,
                                         NULL, false};

const struct pipeline *pipelines_find(struct transaction *transaction, const char *id)
{
    const json_t *rows = lookup_rows(transaction, &pipeline_by_id, id);

    return json_array_size(rows) ? rows_to_pipelines(transaction, rows) : NULL;
}

const struct pipeline *pipelines_require(struct transaction *transaction, const char *id)
{
    const struct pipeline *pipeline = pipelines_find(transaction, id);

    transaction_require(transaction, pipeline != NULL, "pipeline", id);
    return pipeline;
}

void pipelines_remove(struct transaction *transaction, const char *id)
{
    transaction_rows(transaction, "DELETE FROM pipelines WHERE id = $id",
                     json_pack("{ss}", "id", id));
}

json_t *pipelines_document(struct transaction *transaction, const struct pipeline *pipeline)
{
    return seal_open_document(transaction, "pipelines", pipeline->id, pipeline->document);
}

const char *pipelines_seal_for_job(struct transaction *transaction, const char *id,
                                   const json_t *document)
{
    return json_string_value(seal_document(transaction, "former", id, document));
}

json_t *pipelines_open_for_job(struct transaction *transaction, const char *id, const char *sealed)
{
    return seal_open_document(transaction, "former", id, sealed);
}

void pipelines_set_document(struct transaction *transaction, struct pipeline *pipeline,
                            const json_t *document)
{
    const char *id = pipeline->id, *name;
    json_t *value;

    pipeline->document = json_string_value(seal_document(transaction, "pipelines", id, document));
    transaction_rows(transaction, "DELETE FROM labels WHERE pipeline_id = $id",
                     json_pack("{ss}", "id", id));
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

struct pipelines pipelines_list(struct transaction *transaction,
                                const struct pipeline_filter *filter, struct page page)
{
    AUTO_BUFFER struct buffer sql = {0};
    json_t *label,
        *parameters = page_parameters(
            page, json_pack("{ss? ss? sI}", "status", filter->status, "credential",
                            filter->credential_id, "fresh_from",
                            (json_int_t)(transaction->now - (int64_t)(filter->lag * 1000))));
    size_t i;

    buffer_add_text(&sql, "SELECT * FROM pipelines WHERE id > coalesce($after_name, '')"
                          " AND status = coalesce($status, status)");
    if (filter->credential_id)
        buffer_add_text(&sql, " AND $credential IN (source_credential, destination_credential)");
    if (filter->has_lag)
        buffer_add_text(&sql, " AND coalesce(synced_through, created_at) < $fresh_from");
    if (filter->problem != PROBLEM_ANY)
        buffer_printf(&sql, " AND %s", filter->problem == PROBLEM_STALE ? IS_STALE : IS_FAILING);
    if (filter->search && *filter->search)
        add_search(&sql, parameters, filter->search);
    json_array_foreach (filter->labels, i, label)
        add_label_filter(&sql, parameters, i, json_string_value(label));
    buffer_add_text(&sql, " ORDER BY id LIMIT $limit + 1");
    return select_pipelines(transaction, sql.data, parameters);
}

struct pipelines pipelines_using(struct transaction *transaction, const char *credential_id)
{
    AUTO_FREE char *sql = xasprintf("SELECT * FROM pipelines WHERE source_credential = $id"
                                    " OR destination_credential = $id ORDER BY id%s",
                                    transaction->driver->lock_row);

    return select_pipelines(transaction, sql, json_pack("{ss}", "id", credential_id));
}

json_t *pipelines_counts(struct transaction *transaction)
{
    return transaction_rows(
        transaction, "SELECT status, count(*) AS count FROM pipelines GROUP BY status", NULL);
}

json_t *pipelines_labels(struct transaction *transaction, struct page page)
{
    return transaction_rows(transaction,
                            "SELECT label, count(*) AS count FROM labels GROUP BY label"
                            " ORDER BY count DESC, label LIMIT $limit + 1",
                            page_parameters(page, NULL));
}

bool pipelines_is_stale(struct transaction *transaction, const char *id)
{
    return json_array_size(lookup_rows(transaction, &pipeline_if_stale, id));
}

struct pipelines pipelines_unhealthy(struct transaction *transaction)
{
    return select_pipelines(
        transaction,
        "SELECT id, status, desired_status, synced_through, failing_since, last_error, created_at,"
        " drift_rows, drift_found_at, owed_count, source_warning, setup_warning, webhook_warning,"
        " webhook_refused_at, restored_at, CASE WHEN " IS_FAILING
        " THEN 1 ELSE 0 END AS is_failing,"
        " CASE WHEN " IS_STALE " THEN 1 ELSE 0 END AS is_stale FROM pipelines"
        " WHERE " IS_FAILING " OR " IS_STALE " OR " MAY_WARN " OR drift_rows > 0 OR owed_count > 0"
        " ORDER BY coalesce(failing_since, synced_through), id",
        NULL);
}

struct pipelines pipelines_active(struct transaction *transaction)
{
    return select_pipelines(
        transaction, "SELECT id FROM pipelines WHERE desired_status = 'active' ORDER BY id", NULL);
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
