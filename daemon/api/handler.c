#include "api/handler.h"

#include "common/json.h"
#include "common/text.h"
#include "pipeline/scope.h"

struct scoped_work {
    const struct call *call;
    bool locks;
    store_work *work;
    store_done *done;
    void *context;
};

struct submitted_call {
    const struct call *call;
    route_work *work;
    route_done *done;
    void *context;
    json_t *answer; /* the transaction's */
};

struct api *api_of(const struct call *call)
{
    return call->server->context;
}

struct pool *pool_of(const struct call *call)
{
    return scheduler_pool(api_of(call)->scheduler);
}

struct caller caller_of(const struct call *call)
{
    return (struct caller){call->actor, call->allow_list, call->if_match,
                           json_text(call->query, "assume_credentials"), call->mistakes};
}

struct page page_of(const struct call *call)
{
    const json_t *after = json_object_get(call->query, "starting_after");

    return (struct page){json_int_or(call->query, "limit", 0), json_string_value(after),
                         json_is_integer(after), json_integer_value(after)};
}

json_t *page_answer(const struct call *call, json_t *data)
{
    bool has_more = json_array_remove(data, (size_t)page_of(call).limit) == 0;

    return json_pack("{so sb}", "data", data, "has_more", has_more);
}

json_t *workers_answer(const struct call *call)
{
    struct pool_figures pool = pool_figures(pool_of(call));

    return json_pack("{si si si}", "busy", (int)pool.busy, "idle", (int)pool.idle, "limit",
                     (int)pool.limit);
}

/* The one check that what a call's path names is in its token's scope. */
static bool admit(struct transaction *transaction, const struct call *call, bool locks)
{
    struct scope_subject subject = {call->id, locks, text_equal(call->route->method, "PUT")};

    switch (call->route->scoping) {
    case SCOPING_PIPELINE:
        return scope_admit_pipeline(transaction, subject);
    case SCOPING_JOB:
        return scope_admit_job(transaction, subject);
    case SCOPING_CREDENTIAL:
        return scope_admit_credential(transaction, subject);
    default:
        return true;
    }
}

static void run_in_scope(struct transaction *transaction, void *context)
{
    const struct scoped_work *scoped = context;

    transaction->scope = scoped->call->scope;
    if (!transaction->scope || admit(transaction, scoped->call, scoped->locks))
        scoped->work(transaction, scoped->context);
}

static void on_run_in_scope(void *context, const struct error *error)
{
    AUTO_FREE struct scoped_work *scoped = context;

    scoped->done(scoped->context, error);
}

static struct scoped_work *scoped_work_new(struct scoped_work work)
{
    struct scoped_work *scoped = xmalloc(sizeof *scoped);

    *scoped = work;
    return scoped;
}

void handler_write(const struct call *call, store_work *work, store_done *done, void *context)
{
    const struct action *action = call->route->action;

    (action && action->is_bulk ? store_submit_alone : store_submit)(
        api_of(call)->store, run_in_scope, on_run_in_scope,
        scoped_work_new((struct scoped_work){call, true, work, done, context}));
}

void handler_read(const struct call *call, store_work *work, store_done *done, void *context)
{
    const struct action *action = call->route->action;

    store_submit_read(api_of(call)->store, call->id, action ? action->lookups : NULL, run_in_scope,
                      on_run_in_scope,
                      scoped_work_new((struct scoped_work){call, false, work, done, context}));
}

static void run_work(struct transaction *transaction, void *context)
{
    struct submitted_call *submitted = context;

    submitted->answer = transaction_own(transaction, submitted->work(transaction, submitted->call));
}

static void on_stored(void *context, const struct error *error)
{
    AUTO_FREE struct submitted_call *submitted = context;

    submitted->done(submitted->context, error ? NULL : submitted->answer, error);
}

void handler_submit(struct call *call, route_work *work, route_done *done, void *context)
{
    struct submitted_call *submitted = xmalloc(sizeof *submitted);

    *submitted = (struct submitted_call){call, work, done, context, NULL};
    if (text_equal(call->route->method, "GET"))
        handler_read(call, run_work, on_stored, submitted);
    else
        handler_write(call, run_work, on_stored, submitted);
}

/* A pipeline's version is its generation, and a credential's is the time of its last change. */
static void add_etag(struct call *call, const json_t *answer)
{
    long long generation = json_int_or(answer, "generation", 0);
    AUTO_FREE char *tag = generation ? xasprintf("\"%lld\"", generation)
                                     : xasprintf("\"%s\"", json_text(answer, "updated_at"));

    call_add_header(call, "ETag", tag);
}

void handler_succeed(struct call *call, const json_t *answer, int status)
{
    if (call->route->versioned)
        add_etag(call, answer);
    if (!text_equal(call->route->method, "GET"))
        scheduler_wake(api_of(call)->scheduler);
    call_answer(call, status ? status : HTTP_OK, answer);
}

static void answer_call(void *context, json_t *answer, const struct error *error)
{
    struct call *call = context;

    if (error)
        call_fail(call, error);
    else
        handler_succeed(call, answer, call->route->status);
}

void handle_transaction(struct call *call)
{
    handler_submit(call, call->route->action->work, answer_call, call);
}
