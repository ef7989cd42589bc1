#include "ctl/await.h"

#include "common/clock.h"
#include "common/text.h"
#include "ctl/columns.h"

#include <math.h>
#include <unistd.h>

/* The last poll gets this many seconds, however little of the time-out is left. */
enum { SHORTEST_REQUEST = 3 };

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

static void explain_timeout(const struct session *session, const struct await *await,
                            const json_t *status, struct error *error)
{
    AUTO_FREE char *state = format_pipeline_status(status);
    AUTO_FREE char *cause = format_error(json_at(status, "last_error"));
    const char *reason = cause ? cause : json_text_or(status, "waiting_on", "");
    const char *hint = json_text_or(json_at(status, "last_error"), "hint", "");

    error_set(error, ERROR_BLOCKED, "timed_out",
              "timed out after %s: pipeline \"%s\" is in %s, not %s%s%s",
              duration_format(await->timeout).text, session->id, state, await->target,
              *reason ? ": " : "", reason);
    if (*hint)
        error_hint(error, "%s", hint);
    else if (is_settled_in(status, "paused"))
        error_hint(error, "start it with: syncctl pipeline start %s", session->id);
    else
        error_hint(error, "see where it stands with: syncctl pipeline describe %s", session->id);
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
static json_t *conclude_deletion(struct session *session, struct error *error)
{
    AUTO_JSON json_t *leftovers =
        client_get(&session->client, session_pipeline_path(session, "/leftovers"), error);

    if (!leftovers)
        return NULL;

    json_t *causes = json_object_get(leftovers, "data");

    return json_pack("{so sb sO*}", "id", json_lossy_string(session->id), "deleted", true,
                     "left_behind", json_array_size(causes) ? causes : NULL);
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
            return conclude_deletion(session, error);
        if (!status && (is_late || !session_should_retry(session, error)))
            return NULL;
        if (!status)
            continue;
        session->in_outage = false;
        may_vanish |= !await->target || text_equal(await->target, "teardown");
        if (await->target ? has_reached(status, await->target) : is_late)
            return json_incref(status);
        if (await->target &&
            (is_settled_in(status, "error") || is_held_back(status, await->target))) {
            error_from_json(error, json_at(status, "last_error"));
            error_prefix(error, "pipeline \"%s\" failed", session->id);
            error->kind = ERROR_BLOCKED;
            return NULL;
        }
        if (is_late) {
            explain_timeout(session, await, status, error);
            return NULL;
        }
    }
}
