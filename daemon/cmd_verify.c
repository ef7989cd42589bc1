#include "common/command.h"
#include "common/json.h"
#include "foreground.h"
#include "given_pipeline.h"

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {"repair", NULL, "Also write what differs", NULL, 0},
    {"time-limit", "SECONDS", "Give up after this long", NULL, 0},
    {"alter-tables", NULL, "Add missing columns, even to tables that have rows", NULL, 0},
    {0},
};

static int run(struct invocation *invocation)
{
    struct error error;
    double time_limit = 0;

    if (!flag_positive_duration(invocation, "time-limit", &time_limit, &error))
        return error_report(&error);

    json_t *pipeline = given_pipeline(invocation, &error);

    if (!pipeline)
        return error_report(&error);

    AUTO_FREE char *id = xasprintf("verify_%08x%08x", arc4random(), arc4random());
    AUTO_JSON json_t *request =
        json_pack("{ss so so* sb sb sO* s{ss sb sb}}", "operation", "sync", "pipeline", pipeline,
                  "time_limit", time_limit > 0 ? json_real(time_limit) : NULL, "alter_tables",
                  flag_given(invocation, "alter-tables") != NULL, "budget_in_destination", true,
                  "state", json_object_get(pipeline, "sync_state"), "job", "id", id, "compare",
                  true, "repair", flag_given(invocation, "repair") != NULL);

    return foreground_run(request);
}

static const struct command cmd_verify = {
    .name = "verify",
    .summary = "Compare a copy with its source, with no daemon, and exit",
    .details =
        "Brings the copy up to date as sync does, then lists the account again and compares\n"
        "each object with its row. Prints NDJSON ending in \"eof\", or a report on a terminal.\n"
        "Exits with 1 if differences remain, or if a part could not be compared.\n\n"
        "  syncd verify --config billing.json\n"
        "  syncd verify --config billing.json --repair",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_verify);
