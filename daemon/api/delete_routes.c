/* Deleting a pipeline, and telling what that could not remove. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "pipeline/validate.h"
#include "scheduler/lifecycle.h"
#include "store/inbox.h"
#include "store/jobs.h"
#include "store/leftovers.h"
#include "store/pipelines.h"
#include "store/space.h"

enum { LONGEST_WAIT = 5 }; /* seconds, for the teardown */
/* The store reclaims what it can after each failure, so the next try may fit. */
enum { MOST_FAILURES = 4 };
static const double LOOK_INTERVAL = 0.05;

struct deletion {
    struct call *call;
    struct event *timer;
    double deadline;
    int failures; /* in a row, on a full store */
};

/* The answer: how far the deletion is. While its teardown fails, that is `left_behind` too. */
static json_t *deletion_look(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id");
    const json_t *pipeline = pipelines_find(transaction, id);
    bool goes_on = pipeline && pipelines_status(pipeline) == STATUS_TEARDOWN;
    json_t *left = leftovers_list(transaction, id);
    json_t *failure = goes_on ? json_object_get(jobs_current(transaction, id), "last_error") : NULL;

    if (json_is_object(failure))
        json_array_append(left, failure);
    return json_pack("{s{ss sb ss* sO*} sb}", "answer", "id", id, "deleted", true, "status",
                     goes_on ? "teardown" : NULL, "left_behind",
                     json_array_size(left) ? left : NULL, "settled",
                     !goes_on || json_is_object(failure));
}

static void forget(struct transaction *transaction, const json_t *pipeline, const char *actor)
{
    const char *id = json_text(pipeline, "id");
    struct error left;

    transaction_notice(transaction, LOG_WARN, id, "deleted without a teardown by %s", actor);
    if (json_int_or(pipeline, "set_up", 0) || json_int_or(pipeline, "drop_data", 0)) {
        error_set(&left, ERROR_BLOCKED, "teardown_skipped",
                  "with no teardown, the destination keeps the pipeline's rows and its claims on "
                  "their streams, and the source keeps any webhook endpoint that was made for it");
        error_hint(&left, "to remove them later, make the pipeline again under the same id, and "
                          "delete it with --drop-data");
        leftovers_add(transaction, id, transaction_own(transaction, error_show(&left)));
    }
    pipelines_remove(transaction, id);
}

static json_t *target_of(struct transaction *transaction, const json_t *arguments)
{
    json_t *pipeline = vet_target(transaction, arguments);

    if (!pipeline || !json_flag_or(arguments, "force", false) ||
        !json_flag_or(arguments, "drop_data", false))
        return pipeline;
    error_invalid(&transaction->error, "drop_data", "needs the teardown that force leaves out");
    return NULL;
}

static json_t *pipeline_delete(struct transaction *transaction, json_t *arguments)
{
    const char *actor = json_text(arguments, "actor");
    bool drop_data = json_flag_or(arguments, "drop_data", false);
    json_t *pipeline = target_of(transaction, arguments);

    if (!pipeline)
        return NULL;
    if (json_flag_or(arguments, "force", false)) {
        forget(transaction, pipeline, actor);
    } else {
        inbox_remove(transaction, pipeline, INT64_MAX);
        json_object_update_new(
            pipeline, json_pack("{ss si}", "desired_status", "deleted", "drop_data", drop_data));
        lifecycle_request(transaction, pipeline, ON_DELETE, actor,
                          drop_data ? "with its rows" : NULL);
    }
    return deletion_look(transaction, arguments);
}

/* Frees a little of a full store, and returns true while there may be more to free. */
static json_t *make_room(struct transaction *transaction, json_t *arguments)
{
    json_t *pipeline = target_of(transaction, arguments);

    if (pipeline && !transaction->driver->shared)
        space_release_reserve(transaction->location);
    if (!pipeline || !inbox_discard_some(transaction, pipeline))
        return json_false();
    /* If the deletion fails even so, a resync makes up for the events. */
    json_object_set_new(pipeline, "owes_resync", json_integer(1));
    pipelines_save(transaction, pipeline);
    return json_true();
}

static void submit(struct deletion *deletion, store_work *work, store_done *done)
{
    store_submit(deletion->call->api->store, work, json_incref(deletion->call->arguments), done,
                 deletion);
}

static store_done on_looked;

static bool may_retry(struct deletion *deletion, const struct error *error)
{
    return error && text_equal(error->code, STORE_FULL) && ++deletion->failures < MOST_FAILURES;
}

static void on_room_made(void *context, json_t *more, const struct error *error)
{
    struct deletion *deletion = context;

    if (!error && json_is_true(more))
        deletion->failures = 0;
    if (error ? may_retry(deletion, error) : json_is_true(more))
        submit(deletion, make_room, on_room_made);
    else
        submit(deletion, pipeline_delete, on_looked);
}

static void on_looked(void *context, json_t *result, const struct error *error)
{
    struct deletion *deletion = context;
    struct call *call = deletion->call;

    if (may_retry(deletion, error)) {
        submit(deletion, make_room, on_room_made);
        return;
    }
    if (!error && !json_flag_or(result, "settled", false) && !call->api->draining &&
        clock_monotonic() < deletion->deadline) {
        scheduler_wake(call->api->scheduler);
        timer_start(deletion->timer, LOOK_INTERVAL);
        return;
    }
    if (error)
        call_fail(call, error);
    else
        call_succeed(call, json_object_get(result, "answer"), 0);
    event_free(deletion->timer);
    free(deletion);
}

EVENT_CALLBACK(look)
{
    submit(context, deletion_look, on_looked);
}

static void handle_delete(struct call *call)
{
    struct deletion *deletion = xmalloc(sizeof *deletion);

    *deletion = (struct deletion){
        .call = call,
        .timer = must_allocate(evtimer_new(call->api->loop, look, deletion)),
        .deadline =
            json_flag_or(call->arguments, "wait", true) ? clock_monotonic() + LONGEST_WAIT : 0,
    };
    submit(deletion, call->route->work, on_looked);
}

static json_t *leftover_list(struct transaction *transaction, json_t *arguments)
{
    return json_pack("{sO sb}", "data", leftovers_list(transaction, json_text(arguments, "id")),
                     "has_more", false);
}

static const struct parameter deletion[] = {
    {"drop_data", PARAMETER_FLAG, .summary = "Also delete the pipeline's rows"},
    {"force", PARAMETER_FLAG, .summary = "Forget it without a teardown"},
    {"wait", PARAMETER_FLAG, "If false, answer before the teardown", .otherwise = "true"},
    {0},
};

const struct route delete_routes[] = {
    {"DELETE", "/pipelines/{id}", "Delete a pipeline", handle_delete, pipeline_delete, deletion,
     ROLE_ADMIN, .answer = "Deletion"},
    {"GET", "/pipelines/{id}/leftovers", "What its deletion could not remove", handle_plainly,
     leftover_list, .role = ROLE_READ, .answer = "LeftoverList"},
    {0},
};
