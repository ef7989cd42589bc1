/* The operations of a run, and the helpers that they share. Private to the engine. */
#pragma once

#include "engine/record_queue_private.h"
#include "engine/resolve.h"
#include "engine/run_progress.h"

#include <stdio.h>

struct writer;

/* Lives for one run_execute. A connector that the operation does not need may be NULL. */
struct operation_context {
    json_t *inherited; /* see `struct destination_request` */
    const struct run_request *request;
    json_t *pipeline; /* a copy of the request's, in which the source's config gets pinned */
    const struct sink *sink;
    struct rate_limiter *limiter;
    struct lane_member *lane; /* or NULL */
    struct record_queue *queue;
    struct run_progress *run_progress;
    const struct source *source;
    const struct destination *destination;
    struct catalog *catalog;
    FILE *input; /* or NULL */
    bool has_more;
};

/* These borrow from the context, and are valid until the source's config is pinned again. */
struct source_request operation_source_request(const struct operation_context *context);
struct destination_request operation_destination_request(const struct operation_context *context);
/*
 * After `setup` or `open` has failed: true if it is worth another try, since the request now has
 * the proof or the streams that were asked for. May replace the context's catalog.
 */
bool operation_amend_request(struct operation_context *context, struct destination_request *request,
                             struct error *error);

typedef json_t *config_step(const struct source_request *request, struct error *error);

/* Replaces the source's config with what `step` returns, unless `step` is NULL. */
bool operation_revise_config(struct operation_context *context, config_step *step,
                             struct error *error);
/* Asks the source which account it reads, and pins that in the context's pipeline. */
bool operation_identify(struct operation_context *context, struct error *error);
/* Like operation_identify, but does nothing if the account is pinned already. */
bool operation_identify_once(struct operation_context *context, struct error *error);

/* The account that the source is pinned to, or "". */
const char *operation_account_id(const struct operation_context *context);

/* False for the side that the request's `only` leaves out. */
bool operation_includes_side(const struct operation_context *context, enum side side);
/* Whether the request's catalog lists this addition to the protocol; see wire.h. */
bool operation_has_addition(const struct operation_context *context, const char *addition);

/* Fills the record queue, on the run's own thread. */
typedef bool producer(struct operation_context *context, json_t *checkpoint, struct error *error);

producer operation_read_source;
/* Runs `produce` on this thread, and the writer on another. Its destination must be open. */
bool operation_transfer(struct operation_context *context, struct writer *writer, producer *produce,
                        struct error *error);
/* Opens the pipeline's destination, calls operation_transfer, and closes it. */
bool operation_fill_destination(struct operation_context *context, producer *produce,
                                struct error *error);

bool operation_spec(struct operation_context *context, struct error *error);
bool operation_read(struct operation_context *context, struct error *error);
bool operation_write(struct operation_context *context, struct error *error);
bool operation_check(struct operation_context *context, struct error *error);
bool operation_diagnose(struct operation_context *context, struct error *error);
bool operation_discover(struct operation_context *context, struct error *error);
bool operation_setup(struct operation_context *context, struct error *error);
bool operation_teardown(struct operation_context *context, struct error *error);
bool operation_erase(struct operation_context *context, struct error *error);
bool operation_export(struct operation_context *context, struct error *error);
bool operation_sync(struct operation_context *context, struct error *error);
