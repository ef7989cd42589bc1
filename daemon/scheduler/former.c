#include "scheduler/former.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/leftovers.h"
#include "store/pipelines.h"
#include "store/seal.h"

#define REMOVAL_HINT                                                                               \
    "to remove the rows, make a paused pipeline \"%s\" for that destination, and delete it with "  \
    "--drop-data"

/* An array, oldest first. The first release stored a single one, with no array around it. */
static json_t *load(struct transaction *transaction, const json_t *pipeline)
{
    const char *sealed = json_text(pipeline, "former_document");
    json_t *stored =
        sealed ? seal_open_document(transaction, "former", json_text(pipeline, "id"), sealed)
               : NULL;

    return json_is_array(stored) ? stored : transaction_own(transaction, json_pack("[O*]", stored));
}

static void save(struct transaction *transaction, json_t *pipeline, const json_t *formers)
{
    json_object_set(pipeline, "former_document",
                    json_array_size(formers)
                        ? seal_document(transaction, "former", json_text(pipeline, "id"), formers)
                        : json_null());
}

void former_note_move(struct transaction *transaction, json_t *pipeline, const json_t *before,
                      const json_t *after, former_comparison *is_same_place)
{
    json_t *formers = load(transaction, pipeline);
    const char *id = json_text(pipeline, "destination_id");
    const json_t *job = jobs_current(transaction, json_text(pipeline, "id"));

    /* A job that is running may be setting it up just now. */
    if (id || text_equal(json_text(job, "state"), "running")) {
        json_t *left = json_deep_copy(before);

        json_object_set_new(left, "destination_id", json_string(id ? id : ""));
        json_array_append_new(formers, left);
    }
    json_object_del(pipeline, "destination_id");
    for (size_t i = json_array_size(formers); i-- > 0;) {
        const json_t *former = json_array_get(formers, i);

        if (!is_same_place(former, after))
            continue;
        json_object_set_new(pipeline, "destination_id",
                            json_string(json_text_or(former, "destination_id", "")));
        json_array_remove(formers, i);
    }
    save(transaction, pipeline, formers);
}

void former_note_arrival(struct transaction *transaction, json_t *pipeline, const char *id)
{
    if (id || !json_text(pipeline, "destination_id"))
        json_object_set_new(pipeline, "destination_id", json_string(id ? id : ""));
    if (!id || !json_text(pipeline, "former_document"))
        return;

    json_t *formers = load(transaction, pipeline);

    /* The old address is not even tried, since its login may be gone by now. */
    for (size_t i = json_array_size(formers); i-- > 0;)
        if (text_equal(json_text(json_array_get(formers, i), "destination_id"), id))
            json_array_remove(formers, i);
    save(transaction, pipeline, formers);
}

json_t *former_release_request(struct transaction *transaction, const json_t *pipeline)
{
    json_t *former = json_array_get(load(transaction, pipeline), 0);
    const char *spared = json_text_or(pipeline, "destination_id", "");

    if (!former)
        return NULL;
    json_object_del(former, "destination_id");
    return json_pack("{ss ss sO ss* sb}", "operation", "teardown", "only", "destination",
                     "pipeline", former, "spared_id", *spared ? spared : NULL, "drop_data",
                     json_int_or(pipeline, "drop_data", 0) != 0);
}

static void tell_failure(struct transaction *transaction, json_t *pipeline, const json_t *cause)
{
    const char *id = json_text(pipeline, "id");
    struct error error;

    error_from_json(&error, cause);
    error_prefix(&error, "cannot %s in the old destination",
                 json_int_or(pipeline, "drop_data", 0) ? "delete the rows" : "give up the streams");
    error_hint(&error, REMOVAL_HINT, id);
    if (pipelines_status(pipeline) == STATUS_TEARDOWN)
        leftovers_add(transaction, id, transaction_own(transaction, error_show(&error)));
    else
        journal_add_log(transaction, id, LOG_WARN, error.message);
}

/* One attempt is all: an old destination is often gone for good. */
void former_note_release(struct transaction *transaction, json_t *pipeline, const json_t *sent,
                         const json_t *error)
{
    json_t *formers = load(transaction, pipeline);

    if (json_differ_at(json_array_get(formers, 0), sent, "destination"))
        return;
    json_array_remove(formers, 0);
    save(transaction, pipeline, formers);
    /* The differences were in the tables that it has left. */
    json_object_del(pipeline, "drift");
    if (error)
        tell_failure(transaction, pipeline, error);
    if (!json_int_or(pipeline, "drop_data", 0))
        json_object_set_new(pipeline, "moved_at", json_integer(transaction->now));
}

void former_tell_kept_rows(struct transaction *transaction, const json_t *pipeline)
{
    int64_t moved_at = json_int_or(pipeline, "moved_at", 0);
    const char *id = json_text(pipeline, "id");
    struct error error;

    if (!moved_at || !json_int_or(pipeline, "drop_data", 0))
        return;
    error_set(&error, ERROR_BLOCKED, "rows_left",
              "the rows in its earlier destinations were not deleted; it left the last at %s",
              time_format(moved_at / 1000).text);
    error_hint(&error, REMOVAL_HINT, id);
    leftovers_add(transaction, id, transaction_own(transaction, error_show(&error)));
}
