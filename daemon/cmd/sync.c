#include "cmd/follow.h"
#include "cmd/foreground.h"
#include "cmd/given_run.h"
#include "common/cli/command.h"
#include "common/cli/progress.h"

static const struct flag flags[] = {
    GIVEN_RUN_FLAGS,
    {"follow", NULL, "Keep following changes until interrupted", NULL, 0},
    {"webhook-listen", "HOST:PORT", "With --follow, receive webhooks here, in plain HTTP", NULL, 0},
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
    .details = "The checkpoint is kept in the destination, so the next run resumes from it on\n"
               "any machine. Prints NDJSON ending in \"eof\", or progress bars on a terminal.\n"
               "Options override the pipeline's file.\n\n"
               "SIGINT or SIGTERM stops the run at its next checkpoint, and a second signal\n"
               "stops it at once. If work is left, the exit status is 128 plus the signal's\n"
               "number.\n\n"
               "--follow retries transient errors for ever, and exits with 1 on an error that\n"
               "needs a person, such as a revoked key. It also exits with 1 if it is stopped\n"
               "during a retry, or if it does not poll and its last webhook was refused. It\n"
               "answers a webhook with 200 once the event is committed, 401 for a bad signature,\n"
               "and 503 if the event cannot be stored now. With webhook_url, it creates the\n"
               "Stripe endpoint at the start and removes it at the end.\n\n"
               "  STRIPE_API_KEY=rk_live_... syncd sync --sqlite-path stripe.db\n"
               "  syncd sync --config billing.json --time-limit 5m\n"
               "  syncd sync --config billing.json --follow",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_sync);
