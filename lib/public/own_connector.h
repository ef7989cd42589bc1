/* What the sources and destinations that a program adds have in common. Private to this folder. */
#pragma once

#include "public/handle.h"

struct syncd_call {
    struct syncd *handle;
    const json_t *config;
    struct record_queue *queue;

    /* What the function may give. Each is NULL in the calls of other functions. */
    struct reading *reading;
    json_t *rows;
    enum syncd_status (*take_checkpoint)(struct syncd_call *call, const char *checkpoint);
    char *loaded_checkpoint;

    json_t *settings; /* by key, the texts of those that are not strings; or NULL */
    struct error error;
    enum syncd_status failure; /* as given to syncd_fail, even if the function then returns OK */
    bool has_reason;           /* `error` is set */
    bool has_refused;          /* something that it gave, so the call fails whatever it returns */
};

/* What a program passes to syncd_add_source or syncd_add_destination. */
struct addition {
    const void *functions;
    void *context;
};

/* Calls `add` with the addition, as a call on the handle. */
enum syncd_status own_connector_add(struct syncd *handle,
                                    bool (*add)(struct syncd *handle, void *addition),
                                    struct addition addition);
/* Fails if the program was compiled for a later library, and its struct may have more members. */
bool own_connector_check_version(struct syncd *handle, int version) MUST_CHECK;
/*
 * Fills in the connector, from the handle's arena, if the handle has room for that type on the
 * side. Sets `*place` to its index in that side's list.
 */
bool own_connector_init(struct connector *connector, struct syncd *handle, enum side side,
                        const char *type, const char *config_schema, size_t *place) MUST_CHECK;

/* Refuses what the function has given, for the reason in `problem`. Returns SYNCD_INVALID. */
enum syncd_status own_call_refuse(struct syncd_call *call, const struct error *problem);
/* The same, with a plain message. */
enum syncd_status own_call_refuse_use(struct syncd_call *call, const char *message);
/*
 * Releases the call, whose function has returned `status`. Unless that is SYNCD_OK and nothing has
 * failed or was refused, this fails: with the code "interrupted" if the function has stopped.
 */
bool own_call_end(struct syncd_call *call, enum syncd_status status, struct error *error)
    MUST_CHECK;
