#include "scheduler/restore.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/pipeline.h"
#include "scheduler/relist.h"
#include "store/checkpoints.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/pipelines.h"

static void notice(struct transaction *transaction, json_t *pipeline, const json_t *source)
{
    json_object_set_new(pipeline, "restored_at", json_integer(transaction->now));
    journal_add_log(transaction, json_text(pipeline, "id"), LOG_WARN,
                    "the destination has lost commits, as if it was restored from an older backup");
    /* Its own checkpoint leads a poll to all that it lost, but pushed events do not come again. */
    if (!json_flag_or(source, "poll_events", true))
        json_object_set_new(pipeline, "owes_resync", json_integer(1));
}

void restore_note(struct transaction *transaction, json_t *pipeline, const json_t *report)
{
    int64_t found = json_int_or(report, "commits_found", -1);
    /* Only a last report cannot be stored twice, and find the count that it left itself. */
    bool first = found >= 0 && !json_object_get(report, "eof");
    json_t *count = json_object_get(report, first ? "commits_found" : "commits");

    /*
     * With no checkpoint, the count is of an earlier destination, or from before a teardown. But a
     * new one that has commits already is a backup that was restored in another place.
     */
    if (found >= 0 && found < json_int_or(pipeline, "commits", 0) &&
        (found > 0 || checkpoints_state(transaction, json_text(pipeline, "id"))))
        notice(transaction, pipeline,
               pipeline_config(json_object_get(report, "sent"), SIDE_SOURCE));
    if (count)
        json_object_set(pipeline, "commits", count);
}

void restore_catch_up(struct transaction *transaction, json_t *pipeline)
{
    if (!json_int_or(pipeline, "owes_resync", 0) ||
        !text_equal(json_text(pipeline, "desired_status"), "active") ||
        jobs_open_relist(transaction, json_text(pipeline, "id")))
        return;
    json_object_set_new(pipeline, "owes_resync", json_integer(0));
    relist_request(transaction, pipeline, "resync", transaction_own(transaction, json_object()),
                   NULL);
}
