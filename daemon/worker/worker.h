/*
 * A worker process: runs the engine for the daemon, one request at a time.
 *
 * The two speak NDJSON over a socket pair, as {"type": T, T: payload}. The daemon sends `lookup`
 * (the settings of engine/lookup.h), `run` (a request, see engine/run.h), `stop`, and `push`
 * ({"sequence", "size"}, followed by that many bytes of an event). The worker sends the run's
 * messages, ending in `eof`, and a `heartbeat` every second.
 *
 * After `must_borrow`, a worker books its requests by sending `borrow` ({"number", "bucket",
 * "microseconds"}). That comes back as `loan`, with the microseconds to `wait`.
 *
 * Either sends `memo`, with texts of engine/catalog_cache.h that the other may lack.
 */
#pragma once

#include <sys/types.h>

/* Where a worker finds what it inherits. */
enum { WORKER_SOCKET = 0, WORKER_LIMITER = 3 };

/* For the daemon: starts one, with these two descriptors. Returns an errno value. */
int worker_spawn(int socket, int limiter, pid_t *pid);
/* Serves until the daemon hangs up, and returns the exit status. */
int worker_main(void);
