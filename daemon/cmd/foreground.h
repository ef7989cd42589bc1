/* A driver (driver/driver.h) for a command: it prints the runs, and stops them on a signal. */
#pragma once

#include "cmd/output.h"
#include "driver/driver.h"

/*
 * Runs the request once, and prints its messages. Returns the exit status, which is 128 plus the
 * signal if a signal left work undone.
 */
int foreground_run(const struct run_request *request);
/* The same, for a command that takes --plain. */
int foreground_run_shown(const struct run_request *request, bool is_plain);

/* The rest is for a command that makes several runs. */

struct foreground;

/* Takes over SIGINT and SIGTERM, so call it before any thread is started. `output` is borrowed. */
struct foreground *foreground_new(struct output *output, struct driver_observer observer,
                                  struct error *error) MUST_CHECK;
void foreground_free(struct foreground *foreground);

/* Borrowed. The first signal stops it, and the second ends the process. */
struct driver *foreground_driver(const struct foreground *foreground);
/*
 * Prints the `eof` and its error, and returns the exit status. Unless the work `is_done`, a signal
 * makes that 128 plus its number.
 */
int foreground_finish(struct foreground *foreground, json_t *eof, bool is_done);
