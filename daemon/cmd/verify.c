#include "cmd/foreground.h"
#include "cmd/given_run.h"
#include "common/cli/command.h"

static const struct flag flags[] = {
    GIVEN_RUN_FLAGS,
    {"repair", NULL, "Also write what differs", NULL, 0},
    {0},
};

static int run(struct invocation *invocation)
{
    struct error error;
    AUTO_ARENA struct arena arena = {0};
    struct run_request request;

    if (!given_run(invocation, &request, &arena, &error))
        return error_report(&error);
    request.relist = (struct relist_request){
        .id = arena_printf(&arena, "verify_%08x%08x", arc4random(), arc4random()),
        .compares = true,
        .repairs = flag_given(invocation, "repair") != NULL,
    };
    request.fails_with_relist = true;
    return foreground_run(&request);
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
