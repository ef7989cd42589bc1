#include "scheduler/turns.h"

#include <math.h>

/* Until a run has stored an event, it may be lingering for the ones that it was started for. */
static bool can_hurry(const struct runner *runner)
{
    return runner->state == RUNNER_RUNNING && runner->request.linger > 0 &&
           runner->acknowledged_at > 0 && !runner->is_hurried;
}

static void hurry(struct runner *runner)
{
    runner->is_hurried = true;
    task_hurry(runner->task);
}

/* A run that its time limit stops in the midst of a fetch comes back as a long job. */
static void hurry_if_in_the_way(struct runner *runner)
{
    if (can_hurry(runner) && ((runner->runners->others_wait && !runner->request.lane) ||
                              runner_seconds(runner) > runner->kind->time_limit * 0.9))
        hurry(runner);
}

void turns_trim_shared(struct runners *runners, size_t most)
{
    for (;;) {
        struct runner *runner, *idlest = NULL;
        size_t count = 0;

        TAILQ_FOREACH (runner, &runners->all, link) {
            if (!runner->request.lane || !runner->task || runner->is_hurried)
                continue;
            count++;
            if (can_hurry(runner) && (!idlest || runner->acknowledged_at < idlest->acknowledged_at))
                idlest = runner;
        }
        if (count <= most || !idlest)
            return;
        hurry(idlest);
    }
}

/* A client's job is never stopped for others, and stopping a shared run would free nothing. */
static bool may_preempt(const struct runner *runner)
{
    return runner->state == RUNNER_RUNNING && !runner->has_client && !runner->request.lane;
}

bool turns_could_give_way(const struct runner *runner, double time_slice)
{
    return may_preempt(runner) &&
           (runner->stuck_on || runner_seconds(runner) >= fmin(time_slice, SHORT_JOB));
}

/* Stops a sync that is stuck, or has had its time slice. */
static bool yield(struct runner *runner, double time_slice)
{
    if (!may_preempt(runner) || runner->request.operation != OPERATION_SYNC ||
        (runner_seconds(runner) < time_slice && !runner->stuck_on))
        return false;
    runner->was_preempted = true;
    runner_stop(runner);
    return true;
}

/* Short jobs that hang would fill the workers kept for short jobs. They come back as long ones. */
static bool evict(struct runner *runner)
{
    if (!may_preempt(runner) || runner_seconds(runner) <= SHORT_JOB || runner->is_long ||
        runner->report->totals.has_records || runner->is_listening)
        return false;
    runner->was_preempted = true;
    /* A worker that waits for its destination does not see a stop. */
    task_evict(runner->task, SHORT_JOB);
    runner_stop(runner);
    return true;
}

void turns_take(struct runners *runners, struct queue_outlook outlook, double time_slice)
{
    struct runner *runner;

    outlook.waiting += (int64_t)pool_figures(runners->pool).waiting;
    runners->others_wait = outlook.short_waiting > 0;
    TAILQ_FOREACH (runner, &runners->all, link) {
        hurry_if_in_the_way(runner);
        if (outlook.short_waiting && evict(runner))
            outlook.short_waiting--;
        if (outlook.waiting && yield(runner, time_slice))
            outlook.waiting--;
    }
}
