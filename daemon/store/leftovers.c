#include "store/leftovers.h"

#include "common/json.h"

void leftovers_add(struct transaction *transaction, const char *pipeline_id,
                   const struct error *cause)
{
    transaction_notice(transaction, LOG_WARN, pipeline_id, "left behind: %s", cause->message);
    transaction_rows(transaction,
                     "INSERT INTO leftovers (pipeline_id, created_at, cause)"
                     " VALUES ($id, $now, $cause)",
                     json_pack("{ss so}", "id", pipeline_id, "cause", error_show(cause)));
}

json_t *leftovers_list(struct transaction *transaction, const char *pipeline_id)
{
    json_t *causes = transaction_own(transaction, json_array()), *row;
    json_t *rows = transaction_rows(
        transaction, "SELECT cause FROM leftovers WHERE pipeline_id = $id ORDER BY id",
        json_pack("{ss}", "id", pipeline_id));
    size_t i;

    json_array_foreach (rows, i, row)
        json_array_append(causes, json_object_get(row, "cause"));
    return causes;
}

void leftovers_clear(struct transaction *transaction, const char *pipeline_id)
{
    transaction_rows(transaction, "DELETE FROM leftovers WHERE pipeline_id = $id",
                     json_pack("{ss}", "id", pipeline_id));
}
