#include "workflows/kinds/step_retry.h"

#include "common/clock.h"
#include "common/text.h"
#include "driver/backoff.h"
#include "workflows/kinds/relist.h"
#include "workflows/takeover.h"

#include <sys/param.h>

/* A new error is retried soon, however long the pipeline has been failing with another. */
static int64_t seconds_failing(const struct pipeline_state *state, const struct job *job,
                               const struct error *error)
{
    if (!state->pipeline.failing_since || !job->last_error ||
        !text_equal(error->code, job->last_error->code))
        return 0;
    return MIN((state->now - state->pipeline.failing_since) / 1000,
               (int64_t)1 << MIN(job->failures, 30));
}

struct outcome step_retry(struct pipeline_state *state, struct job *job,
                          const struct job_report *report)
{
    const struct error *error = report->run->error;
    struct outcome outcome = {.error = error, .failures = job->failures, .repeats = true};

    if (error)
        outcome.failures = backoff_count(job->failures, run_report_has_progressed(report->run));
    /* A job that keeps failing, or that hung, may take a whole time-out when it is tried again. */
    outcome.is_long = outcome.failures > 1 || report->is_slow;
    if (!error)
        return outcome;
    if (error->kind == ERROR_TRANSIENT || error->kind == ERROR_FENCED) {
        outcome.delay = backoff_after_transient(outcome.failures, state->chance);
    } else {
        bool gives_way =
            takeover_met_another_writer(error) && state->pipeline.phase != PHASE_TEARDOWN;

        outcome.event = gives_way ? ON_ANOTHER_WRITER : ON_BLOCKED;
        outcome.delay = backoff_after_block(seconds_failing(state, job, error), state->chance);
    }
    step_record_error(state, job, &outcome);
    if (outcome.event && state_job_is_current(state, job))
        relist_fail_requested(state, error);
    return outcome;
}

void step_record_error(struct pipeline_state *state, const struct job *job,
                       const struct outcome *outcome)
{
    const struct error *error = outcome->error, *before = state->pipeline.last_error;
    bool is_current = state_job_is_current(state, job);
    /* A failed stream is reported by every poll, and is news only once. */
    bool is_news = error && !(outcome->event == ON_STREAM_FAILED && before &&
                              text_equal(error->message, before->message));

    if (is_news)
        state_log(state, outcome->event ? LOG_ERROR : LOG_WARN,
                  is_current && outcome->failures
                      ? arena_printf(state->arena, "%s (next try in %s)", error->message,
                                     duration_format(outcome->delay).text)
                      : error->message);
    if (is_current)
        state_set_error(state, error);
}
