/*
 * What a command with no daemon prints of a run's messages: NDJSON on standard output, or progress
 * bars and a report if that is a terminal. Payloads are borrowed.
 */
#pragma once

#include "common/error.h"

struct output;

/* With `only_news`, for a run that goes on for days, repeated progress and states are left out. */
struct output *output_new(bool only_news, bool is_plain);
void output_free(struct output *output);

void output_message(struct output *output, const char *type, json_t *payload);
/* The same as a sink's `send`, whose context is the output. It consumes the payload. */
void output_send(void *output, const char *type, json_t *payload);
/* Prints one message as a line of NDJSON, even on a terminal. */
void output_line(const char *type, json_t *payload);

/* Adds a warning to a `progress` or an `eof` message, unless its source has given one. */
void output_add_warning(const char *type, json_t *payload, const struct error *warning);
/* Makes an `eof` that of a failure. */
void output_add_failure(json_t *eof, const struct error *failure);
/* Prints the error of an `eof`, if it has one, and returns the exit status. */
int output_exit_status(const json_t *eof);
