#include "store/samples.h"

#include "common/json.h"

static const int64_t INTERVAL = SAMPLE_SECONDS * 1000L;

static json_t *span_of(const struct transaction *transaction, const char *pipeline_id)
{
    json_int_t newest = transaction->now / INTERVAL * INTERVAL;

    return json_pack("{ss sI sI}", "id", pipeline_id, "newest", newest, "oldest",
                     (json_int_t)(newest - (SAMPLES_KEPT - 1) * INTERVAL));
}

void samples_add(struct transaction *transaction, const struct pipeline *pipeline, int64_t records)
{
    AUTO_JSON json_t *parameters = span_of(transaction, pipeline->id);

    json_object_set_new(parameters, "lag", json_integer(pipeline_lag(pipeline, transaction->now)));
    json_object_set_new(parameters, "records", json_integer(records));
    if (transaction_row(transaction,
                        "UPDATE samples SET records = records + $records,"
                        " lag_seconds = CASE WHEN lag_seconds < $lag THEN $lag ELSE lag_seconds END"
                        " WHERE pipeline_id = $id AND at = $newest RETURNING at",
                        json_incref(parameters)))
        return;
    transaction_rows(transaction, "INSERT INTO samples VALUES ($id, $newest, $lag, $records)",
                     json_incref(parameters));
    transaction_rows(transaction, "DELETE FROM samples WHERE pipeline_id = $id AND at < $oldest",
                     json_incref(parameters));
}

json_t *samples_list(struct transaction *transaction, const char *pipeline_id)
{
    return transaction_rows(transaction,
                            "SELECT at, lag_seconds, records FROM samples WHERE pipeline_id = $id"
                            " AND at BETWEEN $oldest AND $newest ORDER BY at",
                            span_of(transaction, pipeline_id));
}
