#include "store/job_lanes.h"

#include "common/mapping.h"

struct lane_uses job_lanes_in_use(struct transaction *transaction, size_t spare)
{
    static const struct mapping columns[] = {
        MAP(lane_use, destination_key),
        MAP(lane_use, owner),
        MAP(lane_use, lane),
        MAP(lane_use, jobs),
        MAP(lane_use, long_jobs),
        {0},
    };
    const json_t *rows = transaction_rows(
        transaction,
        "SELECT destination_key, owner, lane, count(*) AS jobs, sum(heavy) AS long_jobs FROM jobs"
        " WHERE lease_until IS NOT NULL AND state <> 'queued' AND (lane IS NOT NULL OR heavy <> 0)"
        " GROUP BY destination_key, owner, lane",
        NULL);
    struct lane_uses uses = {.count = json_array_size(rows)};

    uses.items = arena_allocate(&transaction->arena, uses.count + spare, sizeof *uses.items);
    for (size_t i = 0; i < uses.count; i++)
        mapping_parse(columns, json_array_get(rows, i), &uses.items[i], NULL);
    return uses;
}

void job_lanes_put(struct transaction *transaction, const struct job *job, const char *lane)
{
    transaction_write(transaction, "jobs", job->pipeline_id,
                      "UPDATE jobs SET lane = $lane, heavy = 0 " EACH_ROW " WHERE id = $id",
                      json_pack("{sI ss}", "id", (json_int_t)job->id, "lane", lane));
}
