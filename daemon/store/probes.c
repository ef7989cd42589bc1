#include "store/probes.h"

#include "common/json.h"
#include "common/text.h"
#include "store/rows.h"

#define SELECT_PROBED                                                                              \
    "SELECT id, synced_through, failing_since, probe_at, probe_owner, probe_epoch, probe_cursor,"  \
    " probe_requests FROM pipelines WHERE id = $id ORDER BY id"

const struct lookup probed_pipeline = {SELECT_PROBED, "id", false};
static const struct lookup unless_locked = {SELECT_PROBED " FOR NO KEY UPDATE SKIP LOCKED", "id",
                                            false};

const struct lookup *probed_pipeline_to_change(const struct transaction *transaction)
{
    return transaction->driver->shared ? &unless_locked : &probed_pipeline;
}

bool probes_is_locked(struct transaction *transaction, const char *id)
{
    return !json_array_size(lookup_rows(transaction, probed_pipeline_to_change(transaction), id)) &&
           json_array_size(lookup_rows(transaction, &probed_pipeline, id));
}

struct pipeline *probes_find(struct transaction *transaction, const struct lookup *lookup,
                             const char *id, const char *owner)
{
    const json_t *rows = lookup_rows(transaction, lookup, id);
    struct pipeline *found = json_array_size(rows) ? rows_to_pipelines(transaction, rows) : NULL;

    return found && found->probe_at && text_equal(found->probe_owner, owner) ? found : NULL;
}

void probes_save(struct transaction *transaction, const struct pipeline *pipeline,
                 const struct pipeline *stored)
{
    rows_update(transaction, "pipelines", pipeline_columns, pipeline, stored,
                json_string(pipeline->id), pipeline->id);
}

static struct pipelines select_ids(struct transaction *transaction, const char *sql,
                                   json_t *parameters)
{
    const json_t *rows = transaction_rows(transaction, sql, parameters);

    return (struct pipelines){rows_to_pipelines(transaction, rows), json_array_size(rows)};
}

static void renew(struct transaction *transaction, struct lease lease)
{
    transaction_ask(transaction,
                    "INSERT INTO probers VALUES ($owner, $now + $ms) ON CONFLICT (owner)"
                    " DO UPDATE SET lease_until = excluded.lease_until",
                    json_pack("{ss sI}", "owner", lease.owner, "ms", (json_int_t)lease.ms));
    /* No lease is longer than a day, so a later end comes from a clock that has been set back. */
    transaction_ask(transaction,
                    "DELETE FROM probers WHERE owner IN (SELECT owner FROM probers"
                    " WHERE lease_until NOT BETWEEN $now AND $now + 25 * 3600 * 1000"
                    " FOR UPDATE SKIP LOCKED)",
                    NULL);
}

#define TAKE_OVER(orphaned, lock)                                                                  \
    "UPDATE pipelines SET probe_owner = $owner WHERE id IN (SELECT id FROM pipelines"              \
    " WHERE probe_at IS NOT NULL AND " orphaned " LIMIT $most" lock ") RETURNING id"

struct pipelines probes_take_over(struct transaction *transaction, struct lease lease, int most)
{
    json_t *parameters = json_pack("{ss si}", "owner", lease.owner, "most", most);

    /* Where the folder's lock admits one daemon, any other owner has ended. */
    if (!transaction->driver->shared)
        return select_ids(transaction, TAKE_OVER("probe_owner <> $owner", ""), parameters);
    renew(transaction, lease);
    return select_ids(transaction,
                      TAKE_OVER("probe_owner NOT IN (SELECT owner FROM probers)",
                                " FOR NO KEY UPDATE SKIP LOCKED"),
                      parameters);
}

struct pipelines probes_owned(struct transaction *transaction, const char *owner)
{
    return select_ids(transaction, "SELECT id FROM pipelines WHERE probe_owner = $owner",
                      json_pack("{ss}", "owner", owner));
}

void probes_release(struct transaction *transaction, const char *owner)
{
    transaction_ask(transaction, "DELETE FROM probers WHERE owner = $owner",
                    json_pack("{ss}", "owner", owner));
}
