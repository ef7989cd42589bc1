/* Deleting a pipeline, and telling what that could not remove. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "pipeline/deletion_plan.h"
#include "pipeline/render.h"
#include "store/leftovers.h"

enum { LONGEST_WAIT = 5 }; /* seconds, for the teardown */
/* The store reclaims what it can after each failure, so the next try may fit. */
enum { MOST_FAILURES = 4 };
static const double POLL_INTERVAL = 0.05;

struct deletion {
    struct call *call;
    struct caller caller;
    struct deletion_request request;
    struct event *timer;
    double deadline;
    int failures; /* in a row, on a full store */

    /* From the last transaction. */
    bool may_free_more;
    struct deletion_progress progress;
};

static void poll_work(struct transaction *transaction, void *context)
{
    struct deletion *deletion = context;

    deletion->progress = deletion_progress(transaction, deletion->request.id);
}

static void delete_work(struct transaction *transaction, void *context)
{
    struct deletion *deletion = context;

    deletion_begin(transaction, &deletion->caller, &deletion->request);
    poll_work(transaction, deletion);
}

static void make_room_work(struct transaction *transaction, void *context)
{
    struct deletion *deletion = context;

    deletion->may_free_more =
        deletion_make_room(transaction, &deletion->caller, &deletion->request);
}

static void submit(struct deletion *deletion, store_work *work, store_done *done)
{
    handler_write(deletion->call, work, done, deletion);
}

static store_done on_progress;

static bool may_retry(struct deletion *deletion, const struct error *error)
{
    return error && text_equal(error->code, STORE_FULL) && ++deletion->failures < MOST_FAILURES;
}

static void on_room_made(void *context, const struct error *error)
{
    struct deletion *deletion = context;

    if (!error && deletion->may_free_more)
        deletion->failures = 0;
    if (error ? may_retry(deletion, error) : deletion->may_free_more)
        submit(deletion, make_room_work, on_room_made);
    else
        submit(deletion, delete_work, on_progress);
}

static void on_progress(void *context, const struct error *error)
{
    struct deletion *deletion = context;
    const struct deletion_progress *progress = &deletion->progress;
    struct call *call = deletion->call;

    if (may_retry(deletion, error)) {
        submit(deletion, make_room_work, on_room_made);
        return;
    }
    if (!error && progress->is_tearing_down && !progress->failure && !call->server->is_draining &&
        clock_monotonic() < deletion->deadline) {
        scheduler_wake(api_of(call)->scheduler);
        timer_start(deletion->timer, POLL_INTERVAL);
        return;
    }
    AUTO_JSON json_t *answer = error ? NULL : render_deletion(call->id, progress);

    if (error)
        call_fail(call, error);
    else
        handler_succeed(call, answer, 0);
    event_free(deletion->timer);
    free(deletion);
}

EVENT_CALLBACK(on_poll_due)
{
    submit(context, poll_work, on_progress);
}

static struct deletion_request request_of(const struct call *call)
{
    return (struct deletion_request){.id = call->id,
                                     .drop_data = json_flag_or(call->query, "drop_data", false),
                                     .force = json_flag_or(call->query, "force", false)};
}

static json_t *show_plan(struct transaction *transaction, const struct call *call)
{
    struct caller caller = caller_of(call);
    struct deletion_request request = request_of(call);
    json_t *plan = deletion_plan(transaction, &caller, &request);

    return plan ? json_pack("{ss sb so}", "id", call->id, "deleted", false, "plan", plan) : NULL;
}

static void handle_delete(struct call *call)
{
    if (json_flag_or(call->query, "dry_run", false)) {
        handle_transaction(call);
        return;
    }

    struct deletion *deletion = xmalloc(sizeof *deletion);

    *deletion = (struct deletion){
        .call = call,
        .caller = caller_of(call),
        .request = request_of(call),
        .timer = must_allocate(evtimer_new(call->server->loop, on_poll_due, deletion)),
        .deadline = json_flag_or(call->query, "wait", true) ? clock_monotonic() + LONGEST_WAIT : 0,
    };
    submit(deletion, delete_work, on_progress);
}

static json_t *list_leftovers(struct transaction *transaction, const struct call *call)
{
    return json_pack("{sO sb}", "data", leftovers_list(transaction, call->id), "has_more", false);
}

static const struct parameter delete_options[] = {
    {"drop_data", PARAMETER_FLAG, .summary = "Also delete the pipeline's rows"},
    {"dry_run", PARAMETER_FLAG, .summary = "Only say what would be removed, and what kept"},
    {"force", PARAMETER_FLAG, .summary = "Skip the teardown"},
    {"wait", PARAMETER_FLAG, "If false, answer before the teardown", .otherwise = "true"},
    {0},
};

const struct route delete_routes[] = {
    {"DELETE", "/pipelines/{id}", "Delete a pipeline", handle_delete, ACTION(.work = show_plan),
     delete_options, ROLE_ADMIN, .answer = "Deletion", .scoping = SCOPING_PIPELINE},
    {"GET", "/pipelines/{id}/leftovers", "List what its deletion left behind",
     TRANSACT(list_leftovers), .role = ROLE_READ, .answer = "LeftoverList",
     .scoping = SCOPING_PIPELINE},
    {0},
};
