/* The process's log: one JSON object a line on standard error. Safe from any thread. */
#pragma once

#include "common/error.h"

#include <jansson.h>
#include <stdbool.h>

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARN, LOG_ERROR };

const char *log_level_name(enum log_level level);
bool log_level_parse(const char *name, enum log_level *level);
/* Lines below this level are dropped. It starts as LOG_INFO; set it before threads start. */
void log_set_level(enum log_level level);

/*
 * Writes {"time", "level", "message"} and the keys of `fields`. Consumes `fields`, which may be
 * NULL.
 */
void log_write(enum log_level level, json_t *fields, const char *format, ...) PRINTF_LIKE(3, 4);
/* Logs the error with its hint. `pipeline_id`, and the `context` that goes first, may be NULL. */
void log_error(enum log_level level, const char *pipeline_id, const char *context,
               const struct error *error);
