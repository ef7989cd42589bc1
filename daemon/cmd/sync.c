#include "cmd/follow.h"
#include "cmd/foreground.h"
#include "cmd/given_run.h"
#include "common/cli/command.h"
#include "common/cli/progress.h"

static const struct flag flags[] = {
    GIVEN_RUN_FLAGS,
    {"follow", NULL, "Keep the copy up to date until a signal comes", NULL, 0},
    {"webhook-listen", "HOST:PORT", "With --follow: take webhooks here, in place of webhook_port",
     NULL, 0},
    PLAIN_FLAG,
    {0},
};

static int run(struct invocation *invocation)
{
    struct error error;
    bool follows = flag_given(invocation, "follow") || pipeline_flags_are_live(invocation);
    bool is_plain = flag_given(invocation, "plain") != NULL;
    const char *address = flag_given(invocation, "webhook-listen");

    if (address && !follows) {
        error_usage(&error, "--webhook-listen needs --follow");
        return error_report(&error);
    }
    AUTO_ARENA struct arena arena = {0};
    struct run_request request;

    if (!given_run(invocation, &request, &arena, &error))
        return error_report(&error);
    return follows ? follow_run(request, address, is_plain)
                   : foreground_run_shown(&request, is_plain);
}

static const struct command cmd_sync = {
    .name = "sync",
    .summary = "Bring a copy up to date, with no daemon, and exit",
    .details = "The checkpoint is kept in the destination, so the next run goes on from there, on\n"
               "any machine. Prints NDJSON ending in \"eof\", or progress bars on a terminal.\n"
               "Exits with 0, with 1 if something failed, or with 2 for bad usage or config.\n"
               "A signal that leaves work undone gives 128 plus its number.\n\n"
               "  STRIPE_API_KEY=rk_live_... syncd sync --sqlite-path stripe.db\n"
               "  syncd sync --config billing.json --time-limit 5m\n"
               "  syncd sync --config billing.json --follow",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_sync);
