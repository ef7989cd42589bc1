/* A worker process: runs the engine for the daemon, each request on a thread. See protocol.h. */
#pragma once

#include <sys/types.h>

/* Where a worker finds what it inherits. */
enum { WORKER_SOCKET = 0, WORKER_LIMITER = 3 };

/* For the daemon: starts one, with these two descriptors. Returns an errno value. */
int worker_spawn(int socket, int limiter, pid_t *pid);
/* Serves until the daemon hangs up, and returns the exit status. */
int worker_main(void);
