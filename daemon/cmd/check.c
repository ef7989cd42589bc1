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
    .summary = "Check a pipeline and connect to both its ends, changing nothing",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_check);
