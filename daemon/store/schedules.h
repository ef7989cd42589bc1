/* Finding the schedules that are due. To fire one, see workflow_fire_schedule. */
#pragma once

#include "store/transaction.h"

struct due_schedules {
    const char **pipeline_ids; /* the transaction owns them */
    size_t count;
    int64_t next_at; /* of the first schedule that is not due yet, or 0 */
};

/*
 * The pipelines whose schedules have been due for longest. A fleet often shares one `cron`, so it
 * gives only so many that each live daemon has `most_started` that began lately and have not ended.
 */
struct due_schedules schedules_due(struct transaction *transaction, int most_started);
/* Some pipelines with a schedule whose time was worked out by a clock that was far ahead. */
struct due_schedules schedules_from_the_future(struct transaction *transaction);
