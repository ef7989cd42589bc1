/*
 * A route is declared once, in the table at the end of the file that serves it. Access checks, the
 * reading of its query and body, and /openapi.json all follow from that row.
 */
#pragma once

#include "api/call.h"
#include "http/query.h"

struct route {
    const char *method;
    const char *path; /* "{id}" stands for one segment, and "{file}" for all the rest */
    const char *summary;
    void (*handle)(struct call *call);
    store_work *work; /* the transaction that `handle` runs */
    const struct parameter *parameters;
    enum role role;         /* the weakest that may call it */
    bool signed_by_sender;  /* so it is served on the webhook listener, with no token */
    bool for_browsers;      /* so it is served only by --listen, and is no part of the API */
    const char *body;       /* the name in schemas.json of the JSON object that it takes, if any */
    const char *answer;     /* likewise, of its answer or of each line of it */
    const char *media_type; /* of its answer, if not JSON */
    const char *verbatim;   /* a key of the body whose array comes as `texts`, each one's JSON */
    bool versioned;         /* its answer has an ETag */
    int status;             /* of a success, if not 200 */
    bool may_defer;         /* it can also answer 202, with a job */
    const char *operation;  /* the engine's, for a route that streams a run */
};

#define STREAM_OF_MESSAGES .answer = "Message", .media_type = MEDIA_NDJSON

/* Each ends with a route that has no path. */
extern const struct route status_routes[], metrics_routes[], openapi_routes[], dashboard_routes[],
    pipeline_routes[], edit_routes[], delete_routes[], run_routes[], relist_routes[],
    webhook_routes[], stateless_routes[], meta_routes[], credential_routes[], job_routes[];
/* All of them, and then NULL. */
extern const struct route *const route_tables[];

/* Sets the call's route, and its argument from the path. */
bool routes_find(struct call *call, enum listener listener, const char *method, const char *path,
                 struct error *error);

/* The handler of most routes: it answers with what the route's work returns. */
void handle_plainly(struct call *call);
