#include "api/change.h"

#include "api/routes.h"
#include "common/json.h"
#include "common/text.h"
#include "pipeline/diff.h"

enum { MOST_REHEARSALS = 4 };

struct change {
    struct call *call;
    json_t *pending; /* the checks that are left; the call's `passed` has the others */
    int rehearsals;
};

json_t *change_check(json_t *pipeline, const char *side, json_t *state)
{
    return json_pack("{ss sO ss* sO*}", "operation", "check", "pipeline", pipeline, "only", side,
                     "state", state);
}

json_t *change_describe(json_t *result, const json_t *before, const json_t *after)
{
    if (after)
        json_object_set_new(json_object_get(result, "answer"), "change",
                            diff_documents(before, after));
    json_object_set_new(result, "creates", json_boolean(!before));
    return result;
}

/* A check's `state` moves on while the pipeline runs, so it does not count. */
static bool contains(const json_t *checks, const json_t *check)
{
    for (size_t i = 0; i < json_array_size(checks); i++)
        if (!json_differ_at(json_array_get(checks, i), check, "only") &&
            !json_differ_at(json_array_get(checks, i), check, "pipeline"))
            return true;
    return false;
}

json_t *change_propose(struct transaction *transaction, const json_t *arguments, json_t *answer,
                       json_t *checks)
{
    json_t *pending = json_array(), *check;
    bool dry_run = json_flag_or(arguments, "dry_run", false);
    size_t i;

    if (!dry_run && !json_flag_or(arguments, "skip_check", false))
        json_array_foreach (checks, i, check)
            if (!contains(json_object_get(arguments, "passed"), check))
                json_array_append(pending, check);
    json_decref(checks);
    transaction->is_dry_run = dry_run || json_array_size(pending) > 0;
    return json_pack("{so so}", "checks", pending, "answer", answer);
}

/* Answers the call with the error, if there is one. */
static void change_end(struct change *change, const struct error *error)
{
    if (error)
        call_fail(change->call, error);
    json_decref(change->pending);
    free(change);
}

static void go_on(struct change *change);

static void on_checked(void *context, json_t *eof)
{
    struct change *change = context;
    struct error error;

    if (text_equal(json_text(eof, "status"), "succeeded")) {
        json_array_append(json_object_get(change->call->arguments, "passed"),
                          json_array_get(change->pending, 0));
        json_array_remove(change->pending, 0);
        go_on(change);
        return;
    }
    if (json_object_get(eof, "error"))
        error_from_json(&error, json_object_get(eof, "error"));
    else
        error_set(&error, ERROR_TRANSIENT, "check_stopped",
                  "the check of the connections was stopped before it had an answer");
    /* Unless the fault is the daemon's, it is the request that names something unusable. */
    if (json_object_get(eof, "run_progress") && !change->call->api->draining)
        error.kind = ERROR_INVALID;
    change_end(change, &error);
}

static void on_attempted(void *context, json_t *result, const struct error *error)
{
    struct change *change = context;
    struct error conflict;

    json_array_extend(change->pending, json_object_get(result, "checks"));
    if (error) {
        change_end(change, error);
    } else if (!json_array_size(change->pending)) {
        struct call *call = change->call;
        bool created = json_flag_or(result, "creates", false) &&
                       !json_flag_or(call->arguments, "dry_run", false);

        call_succeed(call, json_object_get(result, "answer"), created ? 201 : call->route->status);
        change_end(change, NULL);
    } else if (++change->rehearsals < MOST_REHEARSALS) {
        go_on(change);
    } else {
        error_set(&conflict, ERROR_CONFLICT, "changed_meanwhile",
                  "other changes kept arriving while this one was being checked");
        error_hint(&conflict, "try again");
        change_end(change, &conflict);
    }
}

static void go_on(struct change *change)
{
    struct call *call = change->call;
    json_t *check = json_array_get(change->pending, 0);

    if (check)
        task_start(scheduler_pool(call->api->scheduler), check, LONGEST_CHECK,
                   &(struct task_observer){.done = on_checked, .context = change});
    else
        store_submit(call->api->store, call->route->work, json_incref(call->arguments),
                     on_attempted, change);
}

void handle_change(struct call *call)
{
    struct change *change = xmalloc(sizeof *change);

    *change = (struct change){call, json_array(), 0};
    json_object_set_new(call->arguments, "passed", json_array());
    /* Chosen once, so that every rehearsal is of the same thing. */
    json_object_set_new(call->arguments, "new_id",
                        json_sprintf("pipe_%08x%08x", arc4random(), arc4random()));
    go_on(change);
}
