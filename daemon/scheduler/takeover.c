#include "scheduler/takeover.h"

#include "common/json.h"
#include "common/text.h"
#include "scheduler/lifecycle.h"
#include "store/pipelines.h"

#define STORE_RESTORED "store_restored"

void takeover_identify(json_t *request, const json_t *pipeline, const json_t *job)
{
    bool yields = !json_int_or(pipeline, "takes_over", 0);
    json_int_t epoch = yields ? json_int_or(pipeline, "fence", 0) : json_int_or(job, "epoch", 0);

    json_object_update_new(request, json_pack("{sI ss sb}", "epoch", epoch, "store_id",
                                              json_text(pipeline, "store_id"), "yields", yields));
}

void takeover_confirm(json_t *pipeline, const json_t *job)
{
    json_object_set(pipeline, "fence", json_object_get(job, "epoch"));
    /* A start that came while the run was under way is for the next one. */
    if (!json_differ_at(pipeline, job, "generation"))
        json_object_set_new(pipeline, "takes_over", json_integer(0));
}

bool takeover_found_restore(const json_t *pipeline, const json_t *error)
{
    return text_equal(json_text(error, "code"), "fenced") &&
           !json_int_or(pipeline, "takes_over", 0);
}

void takeover_pause(struct transaction *transaction, json_t *pipeline)
{
    struct error error;

    error_set(&error, ERROR_BLOCKED, STORE_RESTORED,
              "the store was restored, or is behind the destination, so the pipeline's settings "
              "may be out of date");
    error_hint(&error,
               "repeat any later edits, above all of excluded fields, then run: syncctl pipeline "
               "start %s",
               json_text(pipeline, "id"));
    json_object_update_new(pipeline, json_pack("{ss so sI si}", "desired_status", "paused",
                                               "last_error", error_show(&error), "failing_since",
                                               (json_int_t)transaction->now, "takes_over", 0));
    lifecycle_request(transaction, pipeline, ON_PAUSE, NULL, error.message);
}

void takeover_pause_all(struct transaction *transaction)
{
    json_t *active = pipelines_active(transaction), *pipeline;
    size_t i;

    json_array_foreach (active, i, pipeline)
        takeover_pause(transaction, pipeline);
}

bool takeover_is_awaited(const json_t *pipeline)
{
    const char *code = json_string_value(json_at(pipeline, "last_error.code"));

    return text_equal(code, STORE_RESTORED) || text_equal(code, "another_writer");
}

void takeover_allow(json_t *pipeline)
{
    json_object_set_new(pipeline, "takes_over", json_integer(1));
    if (!takeover_is_awaited(pipeline))
        return;
    json_object_del(pipeline, "last_error");
    json_object_del(pipeline, "failing_since");
}
