#include "ctl/await.h"

#include "common/clock.h"
#include "common/text.h"
#include "ctl/columns.h"
#include "ctl/polling.h"

#include <math.h>
#include <unistd.h>

const char *const await_targets[] = {"setup",    "backfill", "ready",   "paused",
                                     "teardown", "error",    "deleted", NULL};

/* Until the workflow has seen the latest edit, its status describes the pipeline before that. */
static bool is_settled_in(const json_t *status, const char *name)
{
    return text_equal(json_text(status, "status"), name) &&
           json_int_or(status, "observed_generation", 0) >= json_int_or(status, "generation", 0);
}

/* A short stage can be over between two polls, so the stages after it count too. */
static bool has_reached(const json_t *status, const char *target)
{
    /* A pipeline stays `ready` through a transient error, but is then not up to date. */
    bool retries = text_equal(target, "ready") && json_text(status, "failing_since");

    return (is_settled_in(status, target) && !retries) ||
           (text_equal(target, "setup") && has_reached(status, "backfill")) ||
           (text_equal(target, "backfill") && is_settled_in(status, "ready"));
}

/* Whether the daemon has paused the pipeline, so that only a person can bring it to the target. */
static bool is_held_back(const json_t *status, const char *target)
{
    return !text_equal(target, "deleted") && is_settled_in(status, "paused") &&
           text_equal(json_string_value(json_at(status, "last_error.code")), "store_restored");
}

static void explain_timeout(const char *id, const struct await *await, const json_t *status,
                            struct error *error)
{
    AUTO_FREE char *state = format_pipeline_status(status);
    AUTO_FREE char *cause = format_error(json_at(status, "last_error"));
    const char *reason = cause ? cause : json_text_or(status, "waiting_on", "");
    const char *hint = json_text_or(json_at(status, "last_error"), "hint", "");

    error_set(error, ERROR_BLOCKED, "timed_out",
              "timed out after %s: pipeline \"%s\" is in %s, not %s%s%s",
              duration_format(await->timeout).text, id, state, await->target, *reason ? ": " : "",
              reason);
    if (*hint)
        error_hint(error, "%s", hint);
    else if (is_settled_in(status, "paused"))
        error_hint(error, "start it with: syncctl pipeline start %s", id);
    else
        error_hint(error, "see its progress with: syncctl pipeline describe %s", id);
}

/* Whether a pipeline that has not reached the target is to be given up, for the reason in `error`.
 */
static bool has_failed(const char *id, const struct await *await, const json_t *status,
                       bool is_late, struct error *error)
{
    if (await->target && (is_settled_in(status, "error") || is_held_back(status, await->target))) {
        error_from_json(error, json_at(status, "last_error"));
        error_prefix(error, "pipeline \"%s\" failed", id);
        error->kind = ERROR_BLOCKED;
        return true;
    }
    if (is_late)
        explain_timeout(id, await, status, error);
    return is_late;
}

static json_t *poll_status(struct session *session, double seconds_left, struct error *error)
{
    double usual = session->client.timeout;

    session->client.timeout = fmin(usual, fmax(seconds_left, SHORTEST_REQUEST));

    json_t *status = client_get(&session->client, session_pipeline_path(session, "/status"), error);

    session->client.timeout = usual;
    return status;
}

/* The result for a pipeline that no longer exists. */
static json_t *conclude_deletion(struct session *session, const char *id, struct error *error)
{
    AUTO_JSON json_t *leftovers = client_get(
        &session->client, path_set(&session->path, "pipelines", id, "/leftovers"), error);

    if (!leftovers)
        return NULL;

    json_t *causes = json_object_get(leftovers, "data");

    return json_pack("{so sb sO*}", "id", json_lossy_string(id), "deleted", true, "left_behind",
                     json_array_size(causes) ? causes : NULL);
}

bool await_report_leftovers(const json_t *deletion, struct error *error)
{
    const char *id = json_text_or(deletion, "id", "");
    json_t *cause;
    size_t i;

    json_array_foreach (json_object_get(deletion, "left_behind"), i, cause) {
        output_line(stderr, "left behind by pipeline %s: %s", id,
                    json_text_or(cause, "message", ""));
        if (json_text(cause, "hint"))
            output_line(stderr, "hint: %s", json_text(cause, "hint"));
    }
    return !i || error_set(error, ERROR_BLOCKED, "left_behind",
                           "the deletion of pipeline \"%s\" could not remove everything", id);
}

json_t *await_pipeline(struct session *session, const struct await *await, struct error *error)
{
    double deadline = clock_monotonic() + await->timeout;
    bool may_vanish = text_equal(await->target, "deleted");

    for (;; usleep((useconds_t)(await->interval * 1e6))) {
        AUTO_JSON json_t *status = poll_status(session, deadline - clock_monotonic(), error);
        bool is_late = clock_monotonic() >= deadline;

        if (await->on_status)
            await->on_status(await->context, status);
        if (!status && error->kind == ERROR_NOT_FOUND && may_vanish)
            return conclude_deletion(session, session->id, error);
        if (!status && (is_late || !session_should_retry(session, error)))
            return NULL;
        if (!status)
            continue;
        session->in_outage = false;
        may_vanish |= !await->target || text_equal(await->target, "teardown");
        if (await->target ? has_reached(status, await->target) : is_late)
            return json_incref(status);
        if (has_failed(session->id, await, status, is_late, error))
            return NULL;
    }
}

struct awaited {
    struct session *session;
    const struct await *await;
    const json_t *ids;
    struct tally *tally;
    bool *is_known; /* by index: it has been seen to exist */
};

static void tally_deletion(const struct awaited *awaited, const char *id)
{
    struct error error;
    AUTO_JSON json_t *deletion = conclude_deletion(awaited->session, id, &error);

    if (deletion && await_report_leftovers(deletion, &error))
        tally_succeed(awaited->tally, id, deletion, "deleted");
    else
        tally_fail(awaited->tally, id, deletion, &error);
}

static bool is_over(void *context, size_t index, json_t *status, const struct error *refusal,
                    bool is_last)
{
    const struct awaited *awaited = context;
    const char *id = json_string_value(json_array_get(awaited->ids, index));
    const char *target = awaited->await->target;
    bool may_vanish = text_equal(target, "deleted") ||
                      (text_equal(target, "teardown") && awaited->is_known[index]);
    struct error error;

    awaited->is_known[index] = true;
    if (!status && refusal->kind == ERROR_NOT_FOUND && may_vanish)
        tally_deletion(awaited, id);
    else if (!status)
        tally_fail(awaited->tally, id, NULL, refusal);
    else if (has_reached(status, target) ||
             (awaited->await->accepts_pause && is_settled_in(status, "paused") &&
              !is_held_back(status, target)))
        tally_succeed(awaited->tally, id, status, json_text_or(status, "status", ""));
    else if (has_failed(id, awaited->await, status, is_last, &error))
        tally_fail(awaited->tally, id, status, &error);
    else
        return false;
    return true;
}

bool await_pipelines(struct session *session, const struct await *await, const json_t *ids,
                     struct tally *tally, struct error *error)
{
    AUTO_FREE bool *is_known = xcalloc(json_array_size(ids) + 1, sizeof *is_known);
    struct awaited awaited = {session, await, ids, tally, is_known};
    struct polling polling = {"pipelines", "/status", ids, await->timeout, is_over, &awaited};

    return polling_run(session, &polling, error);
}
