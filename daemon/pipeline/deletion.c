#include "pipeline/deletion.h"

#include "store/inbox.h"
#include "store/jobs.h"
#include "store/journal.h"
#include "store/leftovers.h"
#include "store/pipelines.h"
#include "store/space.h"
#include "store/states.h"
#include "workflows/commands.h"
#include "workflows/kinds/relist.h"

struct pipeline_state *deletion_load(struct transaction *transaction, const struct caller *caller,
                                     const struct deletion_request *request)
{
    struct pipeline_state *state = states_require(transaction, request->id);

    if (!state || !caller_check_generation(transaction, caller, &state->pipeline))
        return NULL;
    if (!request->force || !request->drop_data)
        return state;
    error_invalid(&transaction->error, "drop_data",
                  "cannot be used with force, which skips the teardown");
    return NULL;
}

static void remove_without_teardown(struct transaction *transaction,
                                    const struct pipeline *pipeline, const char *actor)
{
    struct error left;

    transaction_notice(transaction, LOG_WARN, pipeline->id, "deleted without a teardown by %s",
                       actor);
    if (pipeline->was_set_up || pipeline->drop_data) {
        error_set(&left, ERROR_BLOCKED, "teardown_skipped",
                  "with no teardown, the destination keeps the pipeline's rows and its claims on "
                  "their streams, and the source keeps any webhook endpoint that was made for it");
        error_hint(&left, "to remove them later, make the pipeline again under the same id, and "
                          "delete it with --drop-data");
        leftovers_add(transaction, pipeline->id, &left);
    }
    journal_add_history(transaction, pipeline->id,
                        &(struct journal_entry){.text = "without a teardown",
                                                .from = pipeline->status,
                                                .to = STATUS_GONE,
                                                .event = pipeline_workflow.event_names[ON_DELETE],
                                                .actor = actor,
                                                .generation = pipeline->generation});
    states_remove(transaction, pipeline->id);
}

void deletion_begin(struct transaction *transaction, const struct caller *caller,
                    const struct deletion_request *request)
{
    struct pipeline_state *state = deletion_load(transaction, caller, request);

    if (!state)
        return;
    if (request->force) {
        remove_without_teardown(transaction, &state->pipeline, caller->actor);
        return;
    }
    inbox_remove(transaction, &state->pipeline,
                 inbox_oldest(transaction, state->pipeline.id, INT64_MAX));
    workflow_request(state, &(struct user_request){
                                .actor = caller->actor,
                                .detail = request->drop_data ? "with its rows" : NULL,
                                .sets_status = true,
                                .status = DESIRED_DELETED,
                                .drop_data = request->drop_data,
                            });
    states_save(transaction, state);
}

bool deletion_make_room(struct transaction *transaction, const struct caller *caller,
                        const struct deletion_request *request)
{
    struct pipeline_state *state = deletion_load(transaction, caller, request);

    if (state && !transaction->driver->shared)
        space_release_reserve(transaction->location);
    if (!state || !inbox_discard_some(transaction, &state->pipeline))
        return false;
    /* If the deletion fails even so, a resync makes up for the discarded events. */
    relist_owe_resync(state);
    states_save(transaction, state);
    return true;
}

struct deletion_progress deletion_progress(struct transaction *transaction, const char *id)
{
    const struct pipeline *pipeline = pipelines_find(transaction, id);
    bool is_tearing_down = pipeline && pipeline->phase == PHASE_TEARDOWN;
    const struct job *job = is_tearing_down ? jobs_current(transaction, id) : NULL;

    return (struct deletion_progress){is_tearing_down, job ? job->last_error : NULL,
                                      leftovers_list(transaction, id)};
}
