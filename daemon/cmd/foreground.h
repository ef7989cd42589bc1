/* Running the engine with no daemon: its output, the signals that stop it, and its budget. */
#pragma once

#include "engine/run.h"

/*
 * Runs the request (see engine/run.h) until it ends or a signal stops it. Messages go to standard
 * output as NDJSON, unless that is a terminal. Returns the exit status, which is 128 plus the
 * signal if one left work undone.
 */
int foreground_run(json_t *request);
/* One message as a line of NDJSON. */
void foreground_print_line(const char *type, json_t *payload);
/* Prints the error of an `eof`, if it has one, and returns the exit status. */
int foreground_report(const json_t *eof);

/* Its parts, for a command that makes several runs. */
struct foreground;

/* Takes over SIGINT and SIGTERM, so call it before any thread is started. */
struct foreground *foreground_new(struct error *error) MUST_CHECK;
void foreground_free(struct foreground *foreground);
struct rate_limiter *foreground_limiter(const struct foreground *foreground);
/* A sink's `send`, whose context is the foreground. */
void foreground_print(void *context, const char *type, json_t *payload);
/* run_execute, stopped by a signal that comes or has come. */
json_t *foreground_execute(struct foreground *foreground, struct run *run);
/* False, at once, if a signal comes or has come. */
bool foreground_rest(struct foreground *foreground, double seconds);
/*
 * Prints the `eof` and its error, frees the foreground, and returns the exit status. Unless the
 * work `is_done`, a signal makes that 128 plus its number.
 */
int foreground_finish(struct foreground *foreground, json_t *eof, bool is_done);
