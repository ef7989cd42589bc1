#include "cmd/foreground.h"
#include "cmd/given_run.h"
#include "common/cli/command.h"
#include "common/time_parse.h"

static const struct flag flags[] = {
    GIVEN_RUN_FLAGS,
    {"repair", NULL, "Also write what differs", NULL, 0},
    {"from", "TIME", "Only objects created at or after this time", NULL, 0},
    {"to", "TIME", "Only objects created before this time", NULL, 0},
    {0},
};

static bool read_time(const struct invocation *invocation, const char *flag, int64_t *seconds,
                      struct error *error)
{
    const char *text = flag_given(invocation, flag);

    return !text || time_parse(text, seconds) ||
           error_usage(error, "--%s: \"%.80s\" %s", flag, text, time_problem(text));
}

static bool read_range(const struct invocation *invocation, struct relist_request *relist,
                       struct error *error)
{
    bool has_end = flag_given(invocation, "to") != NULL;

    relist->has_range = has_end || flag_given(invocation, "from");
    return read_time(invocation, "from", &relist->gte, error) &&
           read_time(invocation, "to", &relist->lt, error) &&
           (!has_end || relist->gte < relist->lt ||
            error_usage(error, "--to must be later than --from"));
}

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
    if (!read_range(invocation, &request.relist, &error))
        return error_report(&error);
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
        "  syncd verify --config billing.json --from 2026-01-01 --to 2026-02-01\n"
        "  syncd verify --config billing.json --repair",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_verify);
