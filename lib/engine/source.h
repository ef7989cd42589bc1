/* What the engine needs of a source. Failures are classed as in destination.h. */
#pragma once

#include "common/json_scan.h"
#include "engine/connector.h"
#include "engine/personal.h"
#include "engine/rate_limiter.h"
#include "engine/record_queue.h"

struct source_request {
    const struct connector *self;
    const json_t *config;
    const struct catalog *catalog;
    const char *pipeline_id;
    bool shares_tables; /* it has no id, so runs with another checkpoint may write its tables */
    const struct run_request *options;
    struct rate_limiter *limiter;
    const struct sink *sink;
    struct record_queue *queue; /* outside `read`, only to learn that the run is to stop */
    /*
     * Calls the destination's `sample` for the account, which need not be pinned yet. If it has
     * none, returns only the request's checkpoint.
     */
    json_t *(*sample)(const struct source_request *request, const char *account_id,
                      struct error *error);
    const struct operation_context *context; /* for `sample` */
};

/* How a command with no daemon is to take a source's webhooks. */
struct webhook_plan {
    int port;           /* on loopback, unless the user gives an address; 0 for none */
    bool has_endpoint;  /* `setup` makes an endpoint at the source, and `teardown` removes it */
    bool made_endpoint; /* the config records one that `setup` has made */
};

struct source {
    struct connector connector;

    /* The meaning of the source's config, for the engine and the daemon. Each is optional. */
    const char *account_key;           /* names the account, which no edit may change after setup */
    const char *poll_interval_key;     /* gives the seconds between polls */
    const char *const *selection_keys; /* keys that choose which rows load; ends with NULL */
    /*
     * States whose keys start with this are too many to load for each run. A destination that has
     * `read_states` defers them: they are left out of the checkpoint that `read` is given, and out
     * of all messages, and the source asks for those that it needs. Any that were stored without
     * being deferred are still in that checkpoint, until the source queues them again.
     */
    const char *deferred_prefix;
    /* Whether the source can refetch changes that a destination has missed. True by default. */
    bool (*can_replay_changes)(const json_t *config);

    /* The payload of a `catalog` message, which the caller releases and must not change. */
    json_t *(*discover)(const struct connector *self, const json_t *config, struct error *error);
    /*
     * Optional: returns the config with the values that must never change filled in, above all the
     * account's id. Called before every run that is not `scheduled`. Fails with the code
     * "interrupted" if the run is stopped meanwhile.
     */
    json_t *(*identify)(const struct source_request *request, struct error *error);
    /* Optional, after that: fails unless the account has some of the rows that `sample` gives. */
    bool (*prove_copy)(const struct source_request *request, struct error *error);
    /* Optional: whether the run that left this checkpoint had the config's key. No I/O. */
    bool (*had_same_key)(const json_t *config, const json_t *checkpoint);
    /* Optional, in place of the connector's `check`: tries the streams, after `identify`. */
    bool (*check_access)(const struct source_request *request, struct error *error);
    /*
     * Optional: tries what the source assumes about the account, by reading alone, and sends what
     * it finds (see finding.h). The config is not pinned. Fails only if the config is invalid.
     */
    bool (*diagnose)(const struct source_request *request, struct error *error);
    /* Optional: the `shapes` of a struct known_fields, which the caller releases. No I/O. */
    json_t *(*field_shapes)(const json_t *config, bool *is_complete);
    /*
     * Optional: by stream, a text that changes with each setting that makes the source load that
     * stream again. The caller releases the object.
     */
    json_t *(*stream_digests)(const json_t *config, const struct catalog *catalog,
                              struct error *error);
    /* Optional: "live" or "test". No I/O. */
    const char *(*mode)(const json_t *config);
    /*
     * Optional: creates what the source needs, such as a webhook, and returns the config to keep.
     */
    json_t *(*setup)(const struct source_request *request, struct error *error);
    bool (*teardown)(const struct source_request *request, struct error *error);

    /*
     * Optional: checks that a webhook's body, which has a NUL after it, was signed by the source at
     * about `now` (Unix seconds). Returns the event's id, which the caller frees. Fails with
     * ERROR_BLOCKED for a bad signature, and ERROR_INVALID for a body that is no event. No I/O.
     */
    char *(*authenticate)(const json_t *config, const char *signature, const char *body,
                          size_t size, int64_t now, struct error *error);
    const char *signature_header;
    /* With `authenticate`. Fails if the config lacks what webhooks need. No I/O. */
    bool (*plan_webhooks)(const json_t *config, bool has_address, struct webhook_plan *plan,
                          struct error *error);

    /* Optional: which fields are personal, and whether the config drops them. No I/O. */
    const struct personal_table *(*personal_table)(void);
    bool (*drops_personal_data)(const json_t *config);

    /* Optional: the fields of a nested object that `verify` ignores, like a stream's `volatile`. */
    const json_t *(*volatile_fields)(struct slice object);

    /*
     * Optional: fails with ERROR_INVALID about "stream" or "id" if the object cannot be refreshed.
     * No request is made. A source that has this takes each record_queue_take_refresh in `read`,
     * queues the objects' records as they are now, and then the message "refreshed":
     *   id       the refresh's
     *   error    from error_to_json, if it has failed
     *   objects  [{"stream", "id", "account_id", "deleted"}]
     *   rows     {STREAM: {ACCOUNT: {"records": {ID: stamp}, "sets": {PARENT: stamp}}}}, for all
     *            that it has queued; absent if those are too many
     */
    bool (*check_refresh)(const json_t *config, const char *stream, const char *id,
                          struct error *error);

    /*
     * Queues records and states until the source has caught up, or the queue says to stop.
     * `checkpoint` is an object of states by key, which the source may change. Sets `*has_more` if
     * work is left. A failed stream is reported by its status, and does not fail the read.
     */
    bool (*read)(const struct source_request *request, json_t *checkpoint, bool *has_more,
                 struct error *error);
    /* Optional: see engine/views.h. */
    const struct view_definitions *views;
    /* Optional: see engine/probe.h. */
    const struct probe_calls *probe;
};
