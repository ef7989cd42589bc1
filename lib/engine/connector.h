/* What sources and destinations have in common. */
#pragma once

#include "common/error.h"
#include "common/log.h"
#include "engine/run_request.h"

/* What is shown in place of a secret, or of the password in a URL. */
#define REDACTED "********"

enum side { SIDE_SOURCE, SIDE_DESTINATION };

/* "source" or "destination" */
const char *side_name(enum side side);
/* The connector's config: pipeline[side][type]. Borrowed; NULL if there is none. */
json_t *pipeline_config(const json_t *pipeline, enum side side);

/* Receives protocol messages. `send` consumes the payload, and may be called from any thread. */
struct sink {
    void (*send)(void *context, const char *type, json_t *payload);
    void *context;
};

/* Sends a `log` message, which ends up in the pipeline's log. */
void sink_log(const struct sink *sink, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Sends a warning that a caller can act on: a `log` message whose `data` is from error_show. */
void sink_warn(const struct sink *sink, const struct error *warning);

struct connector {
    const char *type; /* as a pipeline names it */
    /*
     * The JSON text of the `spec` payload. Its `config` is a JSON Schema (see schema.h), which
     * every config has passed before a function of the connector sees it. Defaults are not filled
     * in.
     */
    const char *spec;
    /* Optional: checks what the schema cannot express, such as "one of two keys". No I/O. */
    bool (*validate)(const json_t *config, struct error *error);
    /* Tests the connection, and changes nothing. */
    bool (*check)(const struct connector *self, const json_t *config, const struct sink *sink,
                  struct error *error);
    /* Optional: rewrites a config that was not checked yet into its clean form; see tidy.h. */
    void (*tidy)(json_t *config);
    bool validates_parts; /* `validate` never blames one key for the absence of another */
    bool is_program;      /* an external program, which connector_load has loaded for one run */
};

/* What an external program needs to be a run's connector. All but `command` must outlive it. */
struct program_request {
    enum side side;
    const char *type;
    json_t *command;      /* an array of its arguments */
    const json_t *config; /* NULL if only its spec is wanted */
    const struct run_request *options;
    const struct sink *sink;
    struct record_queue *queue; /* to learn that the run is to stop; or NULL */
    double timeout;             /* seconds that the program may go without progress */
};
