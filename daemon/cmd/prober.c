#include "common/cli/command.h"
#include "worker/prober_main.h"

static int run(struct invocation *invocation)
{
    (void)invocation;
    return prober_main();
}

static const struct command cmd_prober = {.name = "prober", .run = run};
REGISTER_COMMAND(cmd_prober);
