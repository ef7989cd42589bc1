#include "store/pipelines.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "store/labels.h"
#include "store/pipeline_conditions.h"
#include "store/rows.h"
#include "store/seal.h"
#include "store/search.h"

#include <string.h>

#define IS_IN_SCOPE IN_SCOPE("pipelines.id")

static struct pipelines select_pipelines(struct transaction *transaction, const char *sql,
                                         json_t *parameters)
{
    const json_t *rows = labels_rows_in_scope(transaction, sql, parameters);

    return (struct pipelines){rows_to_pipelines(transaction, rows), json_array_size(rows)};
}

const struct lookup pipeline_by_id = {"SELECT * FROM pipelines WHERE id = $id", "id", false};
const struct lookup pipeline_to_change = {
    "SELECT " SPARSE " * FROM pipelines WHERE id = $id ORDER BY id", "id", true};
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

bool pipelines_find_holder(struct transaction *transaction, const char *id, bool locks,
                           struct id_holder *holder)
{
    const json_t *row = json_array_get(
        lookup_rows(transaction, locks ? &pipeline_to_change : &pipeline_by_id, id), 0);

    *holder = (struct id_holder){.is_deleted = !row};
    if (row)
        holder->labels = labels_find(transaction, LABELS_OF_PIPELINE, id);
    else if ((row = transaction_row(transaction, "SELECT * FROM deleted_pipelines WHERE id = $id",
                                    json_pack("{ss}", "id", id))))
        holder->labels =
            transaction_own(transaction, json_loads(json_text(row, "label_set"), 0, NULL));
    holder->created_at = json_int_or(row, "created_at", 0);
    return row;
}

void pipelines_remove(struct transaction *transaction, const char *id)
{
    json_t *labels = labels_find(transaction, LABELS_OF_PIPELINE, id);
    const json_t *row =
        transaction_row(transaction, "DELETE FROM pipelines WHERE id = $id RETURNING created_at",
                        json_pack("{ss}", "id", id));

    /* After the deletion, which has made room in a store that was full. */
    transaction_ask(transaction,
                    "INSERT INTO deleted_pipelines VALUES ($id, $labels, $created_at, $now)"
                    " ON CONFLICT (id) DO UPDATE SET label_set = excluded.label_set,"
                    " created_at = excluded.created_at, deleted_at = excluded.deleted_at",
                    json_pack("{ss sO sI}", "id", id, "labels", labels, "created_at",
                              (json_int_t)json_int_or(row, "created_at", 0)));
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
    const char *id = pipeline->id;

    pipeline->document = json_string_value(seal_document(transaction, "pipelines", id, document));
    labels_store(transaction, LABELS_OF_PIPELINE, id, json_object_get(document, "labels"));
}

void pipelines_set_account(struct transaction *transaction, const char *id, const char *account_id)
{
    transaction_write(transaction, "pipelines", id,
                      "UPDATE pipelines SET account_id = $account " EACH_ROW " WHERE id = $id",
                      json_pack("{ss ss}", "id", id, "account", account_id ? account_id : ""));
}

struct pipelines pipelines_lacking_account(struct transaction *transaction, int limit, bool locks)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT * FROM pipelines WHERE account_id IS NULL ORDER BY id LIMIT $limit%s",
                  locks ? transaction->driver->lock_row : "");

    return select_pipelines(transaction, sql, json_pack("{si}", "limit", limit));
}

/* Appends the filter's conditions to a WHERE, and returns their parameters. */
static json_t *add_filter(struct transaction *transaction, struct buffer *sql,
                          const struct pipeline_filter *filter)
{
    static const char *const problems[] = {
        [PROBLEM_ANY] = "true",       [PROBLEM_FAILING] = IS_FAILING, [PROBLEM_STALE] = IS_STALE,
        [PROBLEM_WARNED] = IS_WARNED, [PROBLEM_DRIFTED] = IS_DRIFTED, [PROBLEM_OWING] = IS_OWING,
    };
    json_t *parameters =
        json_pack("{ss? ss? ss? sI}", "status", filter->status, "credential", filter->credential_id,
                  "account", filter->account_id, "fresh_from",
                  (json_int_t)(transaction->now - (int64_t)(filter->lag * 1000)));

    buffer_printf(sql, "status = coalesce($status, status) AND %s AND " IS_IN_SCOPE,
                  problems[filter->problem]);
    if (filter->account_id)
        buffer_add_text(sql, " AND account_id = $account");
    if (filter->credential_id)
        buffer_add_text(sql, " AND $credential IN (source_credential, destination_credential)");
    if (filter->has_lag)
        buffer_add_text(sql, " AND coalesce(synced_through, created_at) < $fresh_from");
    if (filter->search)
        search_add_filter(transaction, sql, parameters, filter->search);
    labels_add_filter(sql, parameters, LABELS_OF_PIPELINE, "pipelines.id", filter->labels);
    return parameters;
}

struct pipelines pipelines_list(struct transaction *transaction,
                                const struct pipeline_filter *filter, struct page page)
{
    AUTO_BUFFER struct buffer sql = {0};

    buffer_add_text(&sql, "SELECT * FROM pipelines WHERE id > coalesce($after_name, '') AND ");

    json_t *parameters = page_parameters(page, add_filter(transaction, &sql, filter));

    buffer_add_text(&sql, " ORDER BY id LIMIT $limit + 1");
    return select_pipelines(transaction, sql.data, parameters);
}

int64_t pipelines_count(struct transaction *transaction, const struct pipeline_filter *filter)
{
    AUTO_BUFFER struct buffer sql = {0};

    buffer_add_text(&sql, "SELECT count(*) AS count FROM pipelines WHERE ");

    json_t *parameters = add_filter(transaction, &sql, filter);

    return json_int_or(json_array_get(labels_rows_in_scope(transaction, sql.data, parameters), 0),
                       "count", 0);
}

struct pipelines pipelines_using(struct transaction *transaction, const char *credential_id)
{
    AUTO_FREE char *sql = xasprintf("SELECT id FROM pipelines WHERE source_credential = $id"
                                    " OR destination_credential = $id ORDER BY id%s",
                                    transaction->driver->lock_row);

    return select_pipelines(transaction, sql, json_pack("{ss}", "id", credential_id));
}

json_t *pipelines_counts(struct transaction *transaction)
{
    return labels_rows_in_scope(transaction,
                                "SELECT status, count(*) AS count FROM pipelines WHERE " IS_IN_SCOPE
                                " GROUP BY status",
                                NULL);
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
        " schedule_warning, webhook_refused_at, restored_at, CASE WHEN " IS_FAILING
        " THEN 1 ELSE 0 END AS is_failing,"
        " CASE WHEN " IS_STALE " THEN 1 ELSE 0 END AS is_stale FROM pipelines"
        " WHERE (" IS_FAILING " OR " IS_STALE " OR " IS_WARNED " OR " IS_DRIFTED
        " OR owed_count > 0) AND " IS_IN_SCOPE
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
    return labels_rows_in_scope(
        transaction,
        "SELECT id, coalesce(synced_through, created_at) AS through,"
        " reads_used + probe_requests AS reads_used, reads_projected FROM pipelines"
        " LEFT JOIN checkpoints ON pipeline_id = id"
        " WHERE desired_status = 'active' AND " IS_IN_SCOPE " ORDER BY id",
        NULL);
}

json_t *pipelines_with_events(struct transaction *transaction)
{
    return labels_rows_in_scope(
        transaction, "SELECT id, inbox_depth FROM pipelines WHERE inbox_depth > 0 AND " IS_IN_SCOPE,
        NULL);
}

json_t *pipelines_with_labels(struct transaction *transaction)
{
    return labels_rows_in_scope(
        transaction,
        "SELECT id, label FROM pipelines LEFT JOIN labels ON pipeline_id = id"
        " WHERE " IS_IN_SCOPE " ORDER BY id, label",
        NULL);
}
