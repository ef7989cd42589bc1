/* An entry of a pipeline's `schedules`. Only the daemon runs them. No I/O. */
#pragma once

#include "common/mistakes.h"
#include "engine/run_request.h"

enum scheduled_run { SCHEDULED_VERIFY, SCHEDULED_REPAIR, SCHEDULED_RESYNC, SCHEDULED_EXPORT };

extern const char *const scheduled_run_names[];

/* It borrows from the JSON that it was parsed from. */
struct schedule {
    const char *cron;
    enum scheduled_run run;
    json_t *streams;  /* an array of names, or NULL for all */
    const char *to;   /* of an export: an absolute path, or s3://bucket/prefix */
    int64_t position; /* in the pipeline's list */
};

struct schedules {
    struct schedule *items;
    size_t count;
};

/* For a pipeline that fits the schema: checks each `cron` and `to`, and that none repeats. */
void schedules_find_mistakes(const json_t *pipeline, struct mistakes *mistakes);
struct schedules schedules_of(const json_t *pipeline, struct arena *arena);

/* These two are for the form that the store keeps. */
struct schedule schedule_parse(const json_t *json);
json_t *schedule_render(const struct schedule *schedule);

/* Whether they ask for the same, wherever they are in the list. */
bool schedule_equal(const struct schedule *one, const struct schedule *other);
/* Its first time after `after`, both in milliseconds since 1970. 0 if its `cron` is not valid. */
int64_t schedule_next(const struct schedule *schedule, int64_t after);
struct relist_request schedule_relist_request(const struct schedule *schedule);
