/*
 * One command of a program, from its start to its exit. Logs, standard error, `control` messages
 * and failures are dealt with here; the caller gets the other messages. Nothing is read while the
 * caller is busy, so a program that is too fast blocks on its pipe.
 */
#pragma once

#include "connectors/exec/child.h"
#include "connectors/exec/program.h"
#include "engine/wire.h"

enum exchange_event {
    EXCHANGE_MESSAGE,
    EXCHANGE_QUIET, /* nothing has come for a moment */
    EXCHANGE_DONE,  /* it has exited with 0, and reported no failure */
    EXCHANGE_FAILED,
};

struct exchange {
    struct program *program;
    const char *command;
    struct child *child;
    int files[3];
    size_t file_count;
    double silence; /* seconds spent waiting for it since it last made progress */
    double log_window_ends;
    size_t logs_in_window;
    bool skips_line, lacks_command, garbled;
    char last_words[320]; /* its last line on standard error */
};

/* The program gets its config, and `catalog` and `state` unless they are NULL. */
struct exchange *exchange_start(struct program *program, const char *command, const json_t *catalog,
                                const json_t *state, struct error *error) MUST_CHECK;
/* The message is valid until the next call. */
enum exchange_event exchange_next(struct exchange *exchange, struct message *message,
                                  struct error *error);
/* Gives the program a second to end by itself. What it says is dropped. */
void exchange_interrupt(struct exchange *exchange);
void exchange_free(struct exchange *exchange);

/* Names the program and the command in the error. Returns false. */
bool exchange_blame(const struct exchange *exchange, struct error *error);

/* Runs a command that has no input to its end, and returns the payload of its `wanted` message. */
json_t *exchange_ask(struct program *program, const char *command, const char *wanted,
                     struct error *error);
/* The same for `setup` and `teardown`, which say nothing and which a program need not have. */
bool exchange_tell(struct program *program, const char *command, const struct catalog *catalog,
                   struct error *error) MUST_CHECK;
