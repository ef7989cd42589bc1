#include "cmd/given_run.h"

#include "common/json.h"

#include <limits.h>

json_t *given_run(const struct invocation *invocation, struct error *error)
{
    bool no_state = flag_given(invocation, "no-state") != NULL;
    double time_limit = 0;
    long state_limit = 0;

    if (!flag_positive_duration(invocation, "time-limit", &time_limit, error) ||
        !flag_integer(invocation, "state-limit", 1, INT_MAX, &state_limit, error))
        return NULL;

    json_t *pipeline = given_pipeline(invocation, error);

    if (!pipeline)
        return NULL;
    return json_pack("{ss so so* so* sb sb sb sO*}", "operation", "sync", "pipeline", pipeline,
                     "time_limit", time_limit > 0 ? json_real(time_limit) : NULL, "state_limit",
                     state_limit ? json_integer(state_limit) : NULL, "no_state", no_state,
                     "alter_tables", flag_given(invocation, "alter-tables") != NULL,
                     "budget_in_destination", true, "state",
                     no_state ? NULL : json_object_get(pipeline, "sync_state"));
}
