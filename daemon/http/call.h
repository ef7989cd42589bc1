/* One request, from its arrival until it is answered. Each is answered once, which frees it. */
#pragma once

#include "common/arena.h"
#include "http/server.h"

#define MEDIA_JSON "application/json"
#define MEDIA_NDJSON "application/x-ndjson"

/* Takes the answer to a call from within the daemon. It borrows one of the two. */
typedef void call_reply(void *context, const json_t *answer, const struct error *error);

/* Another thread may read a call while its handler leaves it unchanged. */
struct call {
    struct server *server;
    struct evhttp_request *request; /* NULL for a call from within, which has a `reply` */
    struct client *client;
    call_reply *reply;
    void *reply_context;
    struct arena arena; /* freed with the call */

    enum role role;
    bool is_probe;            /* it came to the probes' listener, and is told no cause */
    const char *caller_name;  /* the token's name or the local user; NULL for a stranger */
    const char *actor;        /* how logs and histories name the caller */
    const json_t *allow_list; /* NULL for a local caller */
    const json_t *scope;      /* the token's label selector, or NULL */
    const char *if_match;     /* or NULL */

    const struct route *route;
    const char *id; /* the variable part of the path, or NULL */
    json_t *query;  /* the parameters by name, with their defaults */
    /* The JSON object, if the route takes one. If it is signed by its sender, a string of bytes. */
    json_t *body;
    json_t *texts; /* the JSON of each element of the route's `verbatim` array; or NULL */
    /* A handler may list here all that is wrong with the body, for call_fail to show. */
    json_t *mistakes;
};

struct call *call_new(const struct server_listener *listener, struct evhttp_request *request);
/* A call from within the daemon, for a route that ends with call_answer or call_fail. */
struct call *call_new_inner(struct server *server, const char *actor, call_reply *reply);
/* A copy that is valid UTF-8, and lives as long as the call. NULL stays NULL. */
const char *call_keep_text(struct call *call, const char *text);
/* A header of the request, as such a copy; or NULL. */
const char *call_header(struct call *call, const char *name);
/* False once the client has hung up. */
bool call_has_client(const struct call *call);

void call_add_header(struct call *call, const char *name, const char *value);
void call_remove_header(struct call *call, const char *name);

void call_answer(struct call *call, int status, const json_t *body);
void call_answer_text(struct call *call, int status, const char *content_type, const char *text);
/* Answers with the status that the error's kind and code stand for. */
void call_fail(struct call *call, const struct error *error);
/* For a handler that has sent the answer itself. */
void call_end(struct call *call, int status);
