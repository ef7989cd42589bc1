/*
 * The prober: one child process that makes all of a daemon's probes, on one event loop. It keeps
 * nothing of a pipeline after its probe. Its messages have the form of those in protocol.h.
 *
 * The daemon sends:
 *   probe   {"number", "source": the pipeline's source, "cursor"}
 *   cancel  {"number"}, which ends that probe as one that got no answer
 *
 * The prober sends:
 *   result     {"number"} and a probe_result, once for each probe
 *   heartbeat  every second
 */
#pragma once

/* The most probes that the daemon has in flight, and so the most sockets. */
enum { PROBER_SOCKETS = 768 };

/* Serves until the daemon hangs up, and returns the exit status. */
int prober_main(void);
