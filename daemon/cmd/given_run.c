#include "cmd/given_run.h"

#include "driver/driver.h"

#include <limits.h>

bool given_run(const struct invocation *invocation, struct run_request *request,
               struct arena *arena, struct error *error)
{
    bool no_state = flag_given(invocation, "no-state") != NULL;
    double time_limit = 0;
    long state_limit = 0;

    if (!flag_positive_duration(invocation, "time-limit", &time_limit, error) ||
        !flag_integer(invocation, "state-limit", 1, INT_MAX, &state_limit, error))
        return false;

    json_t *pipeline = arena_own(arena, given_pipeline(invocation, error));

    *request = driver_sync_request(pipeline, no_state);
    request->time_limit = time_limit;
    request->state_limit = state_limit;
    request->alter_tables = flag_given(invocation, "alter-tables") != NULL;
    return pipeline != NULL;
}
