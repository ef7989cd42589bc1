/* What the routes' handlers share: the daemon's parts, and running a call's transaction. */
#pragma once

#include "fleet/folder_watch.h"
#include "http/call.h"
#include "pipeline/caller.h"
#include "pipeline/proposal.h"
#include "scheduler/scheduler.h"
#include "store/daemons.h"

#include <sys/queue.h>

struct api {
    struct server server;
    struct store *store;
    struct scheduler *scheduler;
    const struct daemon_entry *self;
    double started;          /* on the monotonic clock */
    json_t *schemas;         /* schemas.json, from its first use */
    double next_refusal_log; /* when a refused webhook may next be logged */
    void *webhook_batches;   /* a tree of tsearch(3) */
    struct refresh_waiters *refresh_waiters;
    size_t stateless_runs;
    struct folder_watch *folder_watch; /* or NULL */
    LIST_HEAD(, probe) probes;
    bool is_probing; /* the store is being asked for them */
};

/* Runs on the store's thread. Returns the answer as a new reference, or NULL after a failure. */
typedef json_t *route_work(struct transaction *transaction, const struct call *call);
/* Runs on the loop. The answer is borrowed, and NULL if there is an error. */
typedef void route_done(void *context, json_t *answer, const struct error *error);

/* What a route asks of a handler that it shares with other routes. */
struct action {
    route_work *work;
    const struct lookup *const *lookups; /* of a GET: what its work will ask about the pipeline */
    /* For handle_change: work that also says which connections to try. */
    json_t *(*change)(struct transaction *transaction, const struct call *call,
                      struct proposal *proposal);
    bool is_bulk;             /* its work may write the rows of every pipeline */
    enum operation operation; /* for a route that streams a run */
};

#define ACTION(...) (&(const struct action){__VA_ARGS__})
/* A route's handler and action, if it answers with what `function` returns. */
#define TRANSACT(function) handle_transaction, ACTION(.work = (function))

void handle_transaction(struct call *call);
/*
 * A route reaches the store through these, which hold the work to the scope of the call's token.
 * If the path names something outside it, the work is not run and `done` gets the refusal.
 */
void handler_read(const struct call *call, store_work *work, store_done *done, void *context);
void handler_write(const struct call *call, store_work *work, store_done *done, void *context);
/* The first of those for a GET, and else the second. */
void handler_submit(struct call *call, route_work *work, route_done *done, void *context);
/* Sends the answer, with 200 if `status` is 0. After a change, it wakes the scheduler. */
void handler_succeed(struct call *call, const json_t *answer, int status);

struct api *api_of(const struct call *call);
struct pool *pool_of(const struct call *call);
/* The result borrows from the call. */
struct caller caller_of(const struct call *call);
/* From the parameters `limit` and `starting_after`. */
struct page page_of(const struct call *call);
/* {"data", "has_more"}. Consumes `data`, which has one item past the page's limit if more follow.
 */
json_t *page_answer(const struct call *call, json_t *data);
/* {"busy", "idle", "limit"} */
json_t *workers_answer(const struct call *call);
