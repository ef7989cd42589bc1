#include "store/schedules.h"

#include "common/clock.h"
#include "common/json.h"
#include "store/daemons.h"
#include "workflows/kinds/schedule.h"

#include <sys/param.h>

/* A run that takes longer has become a long job, and no longer uses the workers kept for polls. */
enum { LATELY_MS = 2 * MINUTE * 1000 };

static struct due_schedules pipelines_of(struct transaction *transaction, const json_t *rows)
{
    struct due_schedules due = {
        arena_allocate(&transaction->arena, json_array_size(rows), sizeof *due.pipeline_ids),
        json_array_size(rows), 0};

    for (size_t i = 0; i < due.count; i++)
        due.pipeline_ids[i] = json_text(json_array_get(rows, i), "pipeline_id");
    return due;
}

struct due_schedules schedules_due(struct transaction *transaction, int most_started)
{
    const json_t *outlook = transaction_row(
        transaction,
        "SELECT (SELECT min(run_at) FROM jobs WHERE state = 'scheduled' AND run_at > $now)"
        " AS next_at, (SELECT count(*) FROM daemons WHERE " IS_LIVE ") AS daemons,"
        " count(*) AS started FROM jobs WHERE state = 'started'"
        " AND due_at BETWEEN $now - $lately AND $now + $lately",
        json_pack("{si}", "lately", LATELY_MS));
    int64_t room = most_started * MAX(json_int_or(outlook, "daemons", 0), 1) -
                   json_int_or(outlook, "started", 0);
    struct due_schedules due = pipelines_of(
        transaction, transaction_rows(transaction,
                                      "SELECT pipeline_id FROM jobs WHERE state = 'scheduled'"
                                      " AND run_at <= $now ORDER BY run_at, id LIMIT $room",
                                      json_pack("{sI}", "room", (json_int_t)MAX(room, 0))));

    due.next_at = json_int_or(outlook, "next_at", 0);
    return due;
}

struct due_schedules schedules_from_the_future(struct transaction *transaction)
{
    return pipelines_of(transaction,
                        transaction_rows(transaction,
                                         "SELECT pipeline_id FROM jobs WHERE state = 'scheduled'"
                                         " AND due_at > $now + $margin LIMIT 100",
                                         json_pack("{si}", "margin", SCHEDULE_CLOCK_MARGIN_MS)));
}
