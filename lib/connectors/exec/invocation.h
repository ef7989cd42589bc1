/*
 * One invocation of a program, such as `check` or `read`, from its start to its exit. This module
 * handles logs, standard error, `control` messages and failures; the caller gets the other
 * messages. Nothing is read while the caller is busy, so a program that is too fast blocks on its
 * pipe.
 */
#pragma once

#include "connectors/exec/child.h"
#include "connectors/exec/program.h"
#include "engine/wire.h"

enum invocation_event {
    INVOCATION_MESSAGE,
    INVOCATION_QUIET, /* nothing has come for a moment */
    INVOCATION_DONE,  /* the program has exited with 0, and reported no failure */
    INVOCATION_FAILED,
};

struct invocation {
    struct program *program;
    const char *command;
    struct child *child;
    int files[3];
    size_t file_count;
    double idle_seconds; /* spent waiting for the program since it last made progress */
    double log_window_ends;
    size_t logs_in_window;
    bool skips_line, lacks_command, garbled;
    char last_error_line[320]; /* from standard error */
};

/* The program gets its config, and `catalog` and `state` unless they are NULL. */
struct invocation *invocation_start(struct program *program, const char *command,
                                    const json_t *catalog, const json_t *state, struct error *error)
    MUST_CHECK;
/* The message is valid until the next call. */
enum invocation_event invocation_next(struct invocation *invocation, struct message *message,
                                      struct error *error);
/* Sends SIGTERM, and gives the program a second to exit. Its messages are dropped. */
void invocation_interrupt(struct invocation *invocation);
void invocation_free(struct invocation *invocation);

/* Names the program and the command in the error. Returns false. */
bool invocation_prefix_error(const struct invocation *invocation, struct error *error);

/* Runs a command that has no input to its end, and returns the payload of its `wanted` message. */
json_t *invoke_for_message(struct program *program, const char *command, const char *wanted,
                           struct error *error);
/* Runs `setup` or `teardown`, which send no result and which a program need not have. */
bool invoke_optional(struct program *program, const char *command, const struct catalog *catalog,
                     struct error *error) MUST_CHECK;
