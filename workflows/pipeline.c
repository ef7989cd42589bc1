#include "workflows/pipeline.h"

#include <sys/param.h>

#define ACTIVE_PHASES (SETUP_PHASES | SYNC_PHASES | IN(PHASE_DISPLACED) | IN(PHASE_PAUSING))

static const struct transition transitions[] = {
    {IN(PHASE_NEW), ON_CREATE, PHASE_SETUP},
    {ACTIVE_PHASES, ON_EDIT, PHASE_SETUP},
    {ACTIVE_PHASES | IN(PHASE_PAUSED), ON_START, PHASE_SETUP},

    {SETUP_PHASES, ON_SET_UP, PHASE_BACKFILL},
    {SETUP_PHASES, ON_BLOCKED, PHASE_SETUP_FAILED},
    {SYNC_PHASES, ON_LOADING, PHASE_BACKFILL},
    {SYNC_PHASES, ON_LOADED, PHASE_READY},
    {SYNC_PHASES, ON_STREAM_FAILED, PHASE_SYNC_FAILED},
    {SYNC_PHASES, ON_BLOCKED, PHASE_SYNC_FAILED},
    {SETUP_PHASES | SYNC_PHASES, ON_ANOTHER_WRITER, PHASE_DISPLACED},

    {ACTIVE_PHASES, ON_STOP, PHASE_PAUSING},
    {ACTIVE_PHASES | IN(PHASE_NEW), ON_PAUSE, PHASE_PAUSED},
    {IN(PHASE_PAUSED), ON_EDIT, PHASE_PAUSED},

    {ACTIVE_PHASES | IN(PHASE_PAUSED) | IN(PHASE_TEARDOWN), ON_DELETE, PHASE_TEARDOWN},
    {IN(PHASE_TEARDOWN), ON_EDIT, PHASE_TEARDOWN},
    {IN(PHASE_TEARDOWN), ON_BLOCKED, PHASE_TEARDOWN},
    {IN(PHASE_TEARDOWN), ON_TORN_DOWN, PHASE_GONE},
};

const char *const phase_names[] = {
    [PHASE_NEW] = "new",
    [PHASE_SETUP] = "setup",
    [PHASE_SETUP_FAILED] = "setup_failed",
    [PHASE_BACKFILL] = "backfill",
    [PHASE_READY] = "ready",
    [PHASE_SYNC_FAILED] = "sync_failed",
    [PHASE_DISPLACED] = "displaced",
    [PHASE_PAUSING] = "pausing",
    [PHASE_PAUSED] = "paused",
    [PHASE_TEARDOWN] = "teardown",
    [PHASE_GONE] = "gone",
    NULL,
};

const char *const status_names[] = {
    [STATUS_NEW] = "new",     [STATUS_SETUP] = "setup",   [STATUS_BACKFILL] = "backfill",
    [STATUS_READY] = "ready", [STATUS_PAUSED] = "paused", [STATUS_TEARDOWN] = "teardown",
    [STATUS_ERROR] = "error", [STATUS_GONE] = "gone",     NULL,
};

const char *const desired_status_names[] = {
    [DESIRED_ACTIVE] = "active",
    [DESIRED_PAUSED] = "paused",
    [DESIRED_DELETED] = "deleted",
    NULL,
};

static const char *const event_names[] = {
    [ON_NOTHING] = "",
    [ON_CREATE] = "create",
    [ON_EDIT] = "edit",
    [ON_START] = "start",
    [ON_STOP] = "stop",
    [ON_PAUSE] = "pause",
    [ON_DELETE] = "delete",
    [ON_SET_UP] = "set_up",
    [ON_LOADING] = "loading",
    [ON_LOADED] = "loaded",
    [ON_STREAM_FAILED] = "stream_failed",
    [ON_BLOCKED] = "blocked",
    [ON_ANOTHER_WRITER] = "another_writer",
    [ON_TORN_DOWN] = "torn_down",
    NULL,
};

const struct workflow pipeline_workflow = {phase_names, event_names, transitions,
                                           COUNT_OF(transitions)};

enum status status_in_phase(enum phase phase, enum status before)
{
    static const enum status statuses[PHASE_COUNT] = {
        [PHASE_SETUP] = STATUS_SETUP,       [PHASE_SETUP_FAILED] = STATUS_ERROR,
        [PHASE_BACKFILL] = STATUS_BACKFILL, [PHASE_READY] = STATUS_READY,
        [PHASE_SYNC_FAILED] = STATUS_ERROR, [PHASE_DISPLACED] = STATUS_ERROR,
        [PHASE_PAUSED] = STATUS_PAUSED,     [PHASE_TEARDOWN] = STATUS_TEARDOWN,
        [PHASE_GONE] = STATUS_GONE,
    };

    return phase == PHASE_PAUSING ? before : statuses[phase];
}

int64_t pipeline_lag(const struct pipeline *pipeline, int64_t now)
{
    int64_t through = pipeline->synced_through ? pipeline->synced_through : pipeline->created_at;

    return MAX(now - through, 0) / 1000;
}
