#include "engine/run_request.h"

#include "common/json.h"
#include "common/mapping.h"

const char *const operation_names[] = {
    [OPERATION_SYNC] = "sync",         [OPERATION_READ] = "read",
    [OPERATION_WRITE] = "write",       [OPERATION_CHECK] = "check",
    [OPERATION_DISCOVER] = "discover", [OPERATION_SETUP] = "setup",
    [OPERATION_TEARDOWN] = "teardown", [OPERATION_ERASE] = "erase",
    [OPERATION_EXPORT] = "export",     [OPERATION_DIAGNOSE] = "diagnose",
    [OPERATION_SPEC] = "spec",         NULL,
};

const char *const run_side_names[] = {
    [RUN_BOTH_SIDES] = "both",
    [RUN_SOURCE_ONLY] = "source",
    [RUN_DESTINATION_ONLY] = "destination",
    NULL,
};

static const struct mapping request_keys[] = {
    MAP_ENUM(run_request, operation, operation_names),
    MAP_ENUM(run_request, only, run_side_names),
    MAP(run_request, pipeline),
    MAP(run_request, catalog),
    MAP(run_request, types),
    MAP(run_request, inputs),
    MAP(run_request, replays),
    MAP(run_request, replay_after),
    MAP(run_request, rewind_to),
    MAP(run_request, child_sets),
    MAP(run_request, state),
    MAP(run_request, trust_state),
    MAP(run_request, reset_state),
    MAP(run_request, no_state),
    MAP(run_request, run_id),
    MAP(run_request, time_limit),
    MAP(run_request, soft_time_limit),
    MAP(run_request, state_limit),
    MAP(run_request, linger),
    MAP(run_request, follow),
    MAP(run_request, scheduled),
    MAP(run_request, retry_streams),
    MAP(run_request, pushed),
    MAP(run_request, probe_cursor),
    MAP(run_request, probe_requests),
    MAP(run_request, fails_with_relist),
    MAP(run_request, shares_rate_limit),
    MAP(run_request, alter_tables),
    MAP(run_request, drop_data),
    MAP(run_request, spared_id),
    MAP(run_request, erased_id),
    MAP(run_request, export_to),
    MAP(run_request, export_streams),
    MAP(run_request, epoch),
    MAP(run_request, joins),
    MAP(run_request, store_id),
    MAP(run_request, yields),
    MAP(run_request, lease),
    MAP(run_request, short_waits),
    MAP(run_request, tells_commits),
    MAP(run_request, checkpoints),
    MAP(run_request, lane),
    MAP(run_request, lane_destination),
    {0},
};

static const struct mapping relist_keys[] = {
    MAP(relist_request, id),
    MAP(relist_request, streams),
    MAP_AS(relist_request, compares, "compare"),
    MAP_AS(relist_request, repairs, "repair"),
    MAP_AS(relist_request, is_owed, "owed"),
    {0},
};

static const struct mapping range_keys[] = {MAP(relist_request, gte), MAP(relist_request, lt), {0}};

void relist_request_parse(struct relist_request *relist, const json_t *json)
{
    const json_t *range = json_object_get(json, "time_range");

    mapping_parse(relist_keys, json, relist, NULL);
    mapping_parse(range_keys, range, relist, NULL);
    relist->has_range = range != NULL;
}

json_t *relist_request_render(const struct relist_request *relist)
{
    static const struct relist_request defaults;
    json_t *json = mapping_render(relist_keys, relist, &defaults);

    if (relist->compares)
        json_object_set_new(json, "repair", json_boolean(relist->repairs));
    if (relist->has_range)
        json_object_set_new(json, "time_range", mapping_render(range_keys, relist, &defaults));
    return json;
}

void run_request_parse(struct run_request *request, const json_t *json)
{
    mapping_parse(request_keys, json, request, NULL);
    relist_request_parse(&request->relist, json_object_get(json, "relist"));
}

json_t *run_request_render(const struct run_request *request)
{
    static const struct run_request defaults;
    json_t *json = mapping_render(request_keys, request, &defaults);

    if (request->relist.id)
        json_object_set_new(json, "relist", relist_request_render(&request->relist));
    return json;
}

struct run_request run_request_copy(const struct run_request *request, struct arena *arena)
{
    struct run_request copy;

    run_request_parse(&copy, arena_own(arena, run_request_render(request)));
    return copy;
}
