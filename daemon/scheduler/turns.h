/* Which runs give way when other jobs wait for a worker or a connection. */
#pragma once

#include "scheduler/runner.h"

/*
 * Stops at most as many runs as there are jobs waiting. A run with a worker of its own also stops
 * waiting for more webhooks, once it has stored one.
 */
void turns_take(struct runners *runners, struct queue_outlook outlook, double time_slice);
/* False if turns_take would not stop it. */
bool turns_could_give_way(const struct runner *runner, double time_slice);
/* Hurries the shared runs that have been idle for longest, until `most` are left. */
void turns_trim_shared(struct runners *runners, size_t most);
