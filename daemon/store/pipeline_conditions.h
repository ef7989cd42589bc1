/* When a pipeline has each kind of problem, as SQL conditions on a row of `pipelines`. */
#pragma once

/* A person who pauses a pipeline has seen to it. One that the daemon paused still needs them. */
#define IS_FAILING "(failing_since IS NOT NULL AND (desired_status <> 'paused' OR actor IS NULL))"
/*
 * Behind by over 20 minutes, which allows an idle pipeline two failed polls, by over three of its
 * own intervals, and by 15 minutes more than its source expects. A first load may rightly take
 * hours, so only its time of failing counts.
 */
#define BEHIND_SINCE "coalesce(synced_through, unsynced_since, failing_since)"
#define BEHIND "$now - " BEHIND_SINCE
#define IS_STALE                                                                                   \
    "(desired_status = 'active' AND " BEHIND " > 20 * 60 * 1000 AND " BEHIND                       \
    " > 3 * poll_interval_ms AND " BEHIND " > source_interval_ms + 15 * 60 * 1000)"
/* This agrees with copy_status_warning. */
#define IS_WARNED                                                                                  \
    "(desired_status = 'active' AND (coalesce(source_warning, setup_warning, schedule_warning)"    \
    " IS NOT NULL OR restored_at >= $now - 24 * 3600 * 1000"                                       \
    " OR (webhook_warning IS NOT NULL AND webhook_refused_at >= $now - 24 * 3600 * 1000)))"
#define IS_DRIFTED "(drift_rows > 0)"
#define IS_OWING "(desired_status = 'active' AND owed_count > 0)"
