/*
 * A route is declared once, as a row of a table. Access checks, the parsing of its query and body,
 * and the API's description all follow from that row.
 */
#pragma once

#include "http/query.h"
#include "http/tokens.h"

struct call;

enum listener {
    LISTENER_SOCKET,
    LISTENER_REMOTE,
    LISTENER_WEBHOOKS,
    LISTENER_PROBES,
    LISTENER_COUNT
};

/* How a route is limited for a token with a selector. One that says nothing is closed to it. */
enum scoping {
    SCOPING_REFUSED,
    SCOPING_PIPELINE,   /* its {id} is a pipeline, which must be in scope */
    SCOPING_JOB,        /* its {id} is a job, whose pipeline must be */
    SCOPING_CREDENTIAL, /* its {id} is a credential, which must be */
    SCOPING_BODY,       /* its body has the pipeline or the credential, which must be */
    SCOPING_FILTERED,   /* it lists and counts only what is in scope */
    SCOPING_NEEDLESS,   /* it tells nothing of any pipeline */
};

/* A table of these ends with a route that has no path. */
struct route {
    const char *method;
    const char *path; /* "{id}" stands for one segment, and "{file}" for all the rest */
    const char *summary;
    void (*handle)(struct call *call);
    const struct action *action; /* for a handler that routes share; http/ does not look inside */
    const struct parameter *parameters;
    enum role role; /* the weakest that may call it */
    enum scoping scoping;
    bool admits_refresh;    /* a token of ROLE_REFRESH may call it too */
    bool signed_by_sender;  /* so it is served on the webhook listener, with no token */
    bool for_probes;        /* so it is also served on the probes' listener, with no token */
    bool for_browsers;      /* so it is served only by --listen, and is no part of the API */
    const char *body;       /* the name in schemas.json of the JSON object that it takes, if any */
    const char *body_hint;  /* for a caller who sends a body to a route that takes none */
    const char *verbatim;   /* a key of the body whose array comes as the call's `texts` */
    const char *answer;     /* the name in schemas.json of its answer, or of each line of that */
    const char *media_type; /* of its answer, if not JSON */
    bool versioned;         /* its answer has an ETag */
    int status;             /* of a success, if not 200 */
    bool may_defer;         /* it can also answer 202, with a job */
};

/* Sets the call's `route` and `id`, from a list of tables that ends with NULL. */
bool route_find(const struct route *const *tables, struct call *call, enum listener listener,
                const char *method, const char *path, struct error *error);
