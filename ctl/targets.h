/* Commands that do the same to several pipelines, which are given by id or by a selector. */
#pragma once

#include "ctl/selector.h"

/* For a `struct subcommand` whose flags have SELECTOR_FLAG. */
#define TAKES_TARGETS .command.arguments = "ID...|-l SELECTOR", .command.most_arguments = SIZE_MAX

/* Whether one id is given, and no selector. The command then shows that pipeline in detail. */
bool targets_is_single(const struct session *session);
/* An array of the pipelines that -l selects. NULL, with ERROR_NOT_FOUND, if there are none. */
json_t *targets_select(struct session *session, bool with_deleted, struct error *error) MUST_CHECK;
/* An array of the pipelines' ids. NULL if there are none, or both ids and a selector are given. */
json_t *targets_find(struct session *session, bool with_deleted, struct error *error) MUST_CHECK;

/* One request to each pipeline. */
struct target_change {
    const json_t *ids;
    struct request request; /* its `path` follows each pipeline's own */
    const char *done;       /* printed before each id; may be NULL */
    /* Optional: sets what differs between the requests. */
    void (*adjust)(void *context, size_t index, struct request *request);
    void *context;
};

/* Goes on past the pipelines that refuse. With -o json it prints the answers. */
bool targets_send(struct session *session, struct target_change change, struct error *error)
    MUST_CHECK;
bool targets_set_desired_status(struct session *session, const char *status, const char *done,
                                struct error *error) MUST_CHECK;
