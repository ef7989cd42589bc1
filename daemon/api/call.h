/* One request, from its arrival until it is answered. Each is answered once, which frees it. */
#pragma once

#include "api/api.h"
#include "http/clients.h"

#include <event2/http.h>
#include <sys/queue.h>

#define MEDIA_JSON "application/json"
#define MEDIA_NDJSON "application/x-ndjson"
#define MEDIA_METRICS "text/plain; version=0.0.4; charset=utf-8"

struct server {
    struct api *api;
    enum listener listener;
    struct evhttp *http; /* NULL if the daemon has no such listener */
    struct clients *clients;
};

struct api {
    struct event_base *loop;
    struct store *store;
    struct scheduler *scheduler;
    const struct access *access;
    size_t most_clients;
    struct server servers[LISTENER_COUNT];
    int64_t started_ms;
    double started;                /* on the monotonic clock */
    json_t *schemas;               /* schemas.json, from its first use */
    json_t *answers;               /* how many there have been, by HTTP status */
    double next_complaint;         /* when a refused webhook may next be logged */
    LIST_HEAD(, mailbag) mailbags; /* of the pipelines whose webhooks are being stored */
    size_t open_calls, stateless_runs;
    bool draining;
};

struct call {
    struct api *api;
    struct evhttp_request *request;
    struct client *client;
    enum role role; /* the caller's */
    const struct route *route;
    /*
     * The query's parameters by name, and `id` from the path, `body`, `actor`, `caller`, `if_match`
     * and, for a caller over TCP, the list of `allowed` places. It must not change while a
     * transaction has it.
     */
    json_t *arguments;
};

struct call *call_new(const struct server *server, struct evhttp_request *request);

void call_add_header(struct call *call, const char *name, const char *value);
void call_answer(struct call *call, int status, const json_t *body);
void call_answer_text(struct call *call, int status, const char *content_type, const char *text);
/* With the result of the route's work, and 0 for status 200. After a change, it wakes the queue. */
void call_succeed(struct call *call, const json_t *answer, int status);
/* With the status that the error's kind and code stand for. */
void call_fail(struct call *call, const struct error *error);
/* For a handler that has sent the answer itself. */
void call_end(struct call *call, int status);

/* Runs `work` on the call's arguments. The call is the context of `done`. */
void call_submit(struct call *call, store_work *work, store_done *done);
