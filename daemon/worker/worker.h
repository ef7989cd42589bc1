/* A worker process: runs the engine for the daemon, each request on a thread. See protocol.h. */
#pragma once

#include "engine/rate_limiter.h"

#include <sys/types.h>

/* Where a worker finds what it inherits. */
enum { WORKER_SOCKET = 0, WORKER_LIMITER = 3 };

/* For the daemon: starts a "worker" or a "prober", with these descriptors. Returns an errno. */
int worker_spawn(const char *command, int socket, int limiter, pid_t *pid);
/* For either: names the process, has it die with the daemon, and attaches the limiter. */
struct rate_limiter *worker_settle_in(const char *name, struct error *error) MUST_CHECK;
/* Serves until the daemon hangs up, and returns the exit status. */
int worker_main(void);
