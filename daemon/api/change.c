#include "api/change.h"

#include "common/json.h"
#include "pipeline/diff.h"

enum { MOST_ATTEMPTS = 4 };

struct change {
    struct call *call;
    bool is_dry_run, skips_checks;
    int attempts;
    struct run_request *checks; /* they borrow from the call's arena */
    size_t check_count, passed; /* the first so many have passed */
    json_t *passed_pipelines;   /* what those checked, by key_of */

    /* From the last attempt, whose transaction owns them. */
    struct proposal proposal;
    json_t *answer;
};

static char *key_of(const struct run_request *check)
{
    return xasprintf("%d %s", check->only, json_text_or(check->pipeline, "id", ""));
}

/* A check's `state` moves on while the pipeline runs, so the comparison leaves it out. */
static bool is_needed(const struct change *change, const struct run_request *check)
{
    AUTO_FREE char *key = key_of(check);

    return !change->is_dry_run && !change->skips_checks &&
           !json_equal(json_object_get(change->passed_pipelines, key), check->pipeline);
}

static void attempt(struct transaction *transaction, void *context)
{
    struct change *change = context;
    struct proposal *proposal = &change->proposal;
    const struct call *call = change->call;

    /* A credential that is assumed by its id alone has no keys to compare. */
    bool tells_reloads = change->is_dry_run && !json_object_get(call->query, "assume_credentials");

    *proposal = (struct proposal){
        .is_trial = change->is_dry_run || (!change->skips_checks && !change->passed),
        .reloads = tells_reloads ? transaction_own(transaction, json_array()) : NULL};
    change->answer =
        transaction_own(transaction, call->route->action->change(transaction, call, proposal));
    if (change->answer && proposal->after)
        json_object_set_new(change->answer, "change",
                            diff_documents(proposal->before, proposal->after));
    if (json_array_size(proposal->reloads))
        json_object_set(json_object_get(change->answer, "change"), "reloads", proposal->reloads);
    transaction->is_dry_run = change->is_dry_run;
    for (const struct connection_check *check = proposal->checks; check; check = check->next)
        transaction->is_dry_run |= is_needed(change, &check->request);
    if (transaction->is_dry_run && !change->is_dry_run)
        proposal_load_states(transaction, proposal);
}

/* Answers the call with the error, if there is one. */
static void change_end(struct change *change, const struct error *error)
{
    if (error)
        call_fail(change->call, error);
    json_decref(change->passed_pipelines);
    free(change->checks);
    free(change);
}

static void go_on(struct change *change);

/* A failed check is promised to be a 400, so only the hint can say that a retry may succeed. */
static void blame_request(struct error *error)
{
    if (error->kind == ERROR_TRANSIENT)
        error_hint(error, "%s%snothing was saved, so try again", error->hint,
                   *error->hint ? "; " : "");
    error->kind = ERROR_INVALID;
}

static void on_checked(void *context, json_t *eof)
{
    struct change *change = context;
    struct run_report *report = run_report_new();
    struct error error;

    run_report_add(report, NULL, "eof", eof);
    if (report->error)
        error = *report->error;
    else
        error_set(&error, ERROR_TRANSIENT, "check_stopped",
                  "the connection check was stopped before it finished");
    /* If the check itself ran, the fault is in the request and not in the daemon. */
    if (report->status.json && !change->call->server->is_draining)
        blame_request(&error);
    if (report->error || report->has_more) {
        change_end(change, &error);
    } else {
        const struct run_request *check = &change->checks[change->passed++];
        AUTO_FREE char *key = key_of(check);

        json_object_set(change->passed_pipelines, key, (json_t *)check->pipeline);
        go_on(change);
    }
    run_report_free(report);
}

static void keep_needed_checks(struct change *change)
{
    for (const struct connection_check *each = change->proposal.checks; each; each = each->next) {
        if (!is_needed(change, &each->request))
            continue;
        change->checks =
            xreallocarray(change->checks, change->check_count + 1, sizeof *change->checks);
        change->checks[change->check_count++] =
            run_request_copy(&each->request, &change->call->arena);
    }
}

static void on_attempted(void *context, const struct error *error)
{
    struct change *change = context;
    struct error conflict;

    if (error) {
        change_end(change, error);
        return;
    }
    keep_needed_checks(change);
    if (change->passed == change->check_count) {
        bool has_created =
            change->proposal.after && !change->proposal.before && !change->is_dry_run;

        handler_succeed(change->call, change->answer,
                        has_created ? 201 : change->call->route->status);
        change_end(change, NULL);
    } else if (++change->attempts < MOST_ATTEMPTS) {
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
    if (change->passed < change->check_count)
        task_start(pool_of(change->call), &change->checks[change->passed], LONGEST_CHECK,
                   &(struct task_observer){.done = on_checked, .context = change});
    else
        handler_write(change->call, attempt, on_attempted, change);
}

void handle_change(struct call *call)
{
    struct change *change = xmalloc(sizeof *change);

    *change = (struct change){.call = call,
                              .passed_pipelines = json_object(),
                              .is_dry_run = json_flag_or(call->query, "dry_run", false),
                              .skips_checks = json_flag_or(call->query, "skip_check", false)};
    go_on(change);
}
