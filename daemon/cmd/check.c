#include "cmd/foreground.h"
#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/json.h"

static const struct flag flags[] = {GIVEN_PIPELINE_FLAGS, {0}};

static int run(struct invocation *invocation)
{
    struct error error;
    json_t *pipeline = given_pipeline(invocation, &error);

    if (!pipeline)
        return error_report(&error);

    AUTO_JSON json_t *request = json_pack("{ss so}", "operation", "check", "pipeline", pipeline);

    return foreground_run(request);
}

static const struct command cmd_check = {
    .name = "check",
    .summary = "Check a pipeline and connect to both its ends, changing nothing",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_check);
