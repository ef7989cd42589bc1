#include "worker/worker.h"
#include "common/cli/command.h"

static int run(struct invocation *invocation)
{
    (void)invocation;
    return worker_main();
}

static const struct command cmd_worker = {.name = "worker", .run = run};
REGISTER_COMMAND(cmd_worker);
