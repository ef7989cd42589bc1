#include "scheduler/outcome.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

#include <math.h>

enum { LONGEST_BACKOFF = 5 * MINUTE, LONGEST_BLOCKED_PAUSE = HOUR, DEFAULT_POLL = 5 * MINUTE };

/* Pipelines that were made together drift apart, and none polls sooner than its source said. */
static double spread(double seconds, double chance)
{
    return seconds * (1 + 0.05 * chance);
}

static double backoff(int64_t failures, double chance)
{
    return fmin(exp2((double)failures - 1), LONGEST_BACKOFF) * (1 - 0.25 * chance);
}

/* It ended by itself with work left, and did none: running it again at once would spin. */
static bool has_stalled(const struct attempt *attempt)
{
    return json_flag_or(attempt->eof, "has_more", false) && !attempt->progressed &&
           !text_equal(json_text_or(attempt->eof, "reason", "aborted"), "aborted");
}

static struct outcome judge_failure(const struct attempt *attempt, json_t *error)
{
    struct outcome outcome = {.failures = attempt->progressed ? 1 : attempt->failures + 1,
                              .error = error};
    struct error parsed;

    error_from_json(&parsed, error);
    if (parsed.kind == ERROR_TRANSIENT || parsed.kind == ERROR_FENCED) {
        outcome.delay = backoff(outcome.failures, attempt->chance);
    } else {
        outcome.decided = true;
        outcome.trigger = ON_BLOCKED;
        /* Even a refused key or a missing database may be back within seconds. */
        outcome.delay = spread((double)owed_pause(attempt->failing_for, LONGEST_BLOCKED_PAUSE),
                               attempt->chance);
    }
    return outcome;
}

struct outcome outcome_judge(const struct attempt *attempt)
{
    json_t *error = json_object_get(attempt->eof, "error");
    const json_t *source = json_at(attempt->eof, "run_progress.source");
    bool has_more = json_flag_or(attempt->eof, "has_more", false);
    struct outcome outcome = {.decided = true, .error = error};

    if (error && !text_equal(json_text(error, "code"), "stream_failed"))
        return judge_failure(attempt, error);
    /* A run that was stopped before the source had said anything proves nothing. */
    if (has_more && (attempt->step != STEP_SYNC || !source))
        return (struct outcome){.failures = attempt->failures};
    if (attempt->step != STEP_SYNC) {
        outcome.trigger = attempt->step == STEP_SETUP ? ON_SET_UP : ON_TORN_DOWN;
        return outcome;
    }
    outcome.trigger = json_flag_or(source, "loaded", false) ? ON_LOADED : ON_LOADING;
    if (error)
        outcome.trigger = ON_STREAM_FAILED;
    if (!has_more)
        outcome.delay =
            spread(json_number_or(source, "next_run_in", DEFAULT_POLL), attempt->chance);
    if (has_stalled(attempt)) {
        outcome.failures = attempt->failures + 1;
        outcome.delay = backoff(outcome.failures, attempt->chance);
    }
    return outcome;
}

json_t *outcome_eof(const struct error *error)
{
    return json_pack("{ss sb ss so*}", "status", error ? "failed" : "started", "has_more", !error,
                     "reason", error ? "error" : "aborted", "error",
                     error ? error_to_json(error) : NULL);
}
