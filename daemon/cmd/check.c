#include "cmd/foreground.h"
#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/json.h"

static const struct flag flags[] = {GIVEN_PIPELINE_FLAGS, {0}};

static int run(struct invocation *invocation)
{
    struct error error;
    AUTO_JSON json_t *pipeline = given_pipeline(invocation, &error);

    if (!pipeline)
        return error_report(&error);
    return foreground_run(
        &(struct run_request){.operation = OPERATION_CHECK, .pipeline = pipeline});
}

static const struct command cmd_check = {
    .name = "check",
    .summary = "Test a pipeline's source and destination, changing nothing",
    .details = "Tries the streams that are named or have loaded, and one connected account if\n"
               "any are followed. Exits with 1 if Stripe refuses one. Warns if the key may not\n"
               "read events.",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_check);
