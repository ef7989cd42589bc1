#include "cmd/foreground.h"
#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/json.h"

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {"customer", "ID", "The customer to erase", NULL, 0},
    {0},
};

static int run(struct invocation *invocation)
{
    const char *customer = flag_given(invocation, "customer");
    struct error error;

    if (!customer) {
        error_usage(&error, "--customer is needed");
        return error_report(&error);
    }

    AUTO_JSON json_t *pipeline = given_pipeline(invocation, &error);

    if (!pipeline)
        return error_report(&error);
    return foreground_run(&(struct run_request){
        .operation = OPERATION_ERASE, .pipeline = pipeline, .erased_id = customer});
}

static const struct command cmd_erase = {
    .name = "erase",
    .summary = "Permanently remove a customer's personal data, with no daemon",
    .details = "Amounts, ids, free text and metadata stay. The destination remembers the\n"
               "customer, so no later sync brings the data back. This cannot be undone. It is\n"
               "safe to run during a sync, and to run again if it fails.\n\n"
               "  syncd erase --config billing.json --customer cus_123",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_erase);
