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

/* Where protocol messages go. `send` consumes the payload, and may be called from any thread. */
struct sink {
    void (*send)(void *context, const char *type, json_t *payload);
    void *context;
};

/* Sends a `log` message, which ends up in the pipeline's log. */
void sink_log(const struct sink *sink, enum log_level level, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* Sends a warning that a caller may act on: a `log` message whose `data` is the error as shown. */
void sink_warn(const struct sink *sink, const struct error *warning);

struct connector {
    const char *type; /* as a pipeline names it */
    /*
     * The text of its `spec` payload. `config` in it is a JSON Schema (see schema.h), which a
     * config has passed before any function of the connector sees it. Defaults are not filled in.
     */
    const char *spec;
    /* Optional: what the schema cannot say, such as "one of two keys". No I/O. */
    bool (*validate)(const json_t *config, struct error *error);
    /* Connects, and changes nothing. */
    bool (*check)(const struct connector *self, const json_t *config, const struct sink *sink,
                  struct error *error);
    bool is_program; /* it is a program, for the length of one run */
};

/* What a program needs to be the connector of one run. All but `command` outlive the connector. */
struct program_request {
    enum side side;
    const char *type;
    json_t *command;      /* its words */
    const json_t *config; /* NULL if only its spec is wanted */
    const struct run_request *options;
    const struct sink *sink;
    struct record_queue *queue; /* to learn that the run is to stop; or NULL */
    double timeout;             /* seconds for which it may make no progress */
};
