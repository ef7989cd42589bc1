#include "pipeline/deletion_plan.h"

#include "common/json.h"
#include "engine/resolve.h"
#include "engine/schedule.h"
#include "pipeline/config.h"
#include "workflows/kinds/release_destination.h"

struct plan {
    const struct deletion_request *request;
    const struct pipeline_state *state;
    const json_t *filled;
    json_t *removes, *keeps, *warnings;
};

static void add(json_t *list, const char *code, json_t *message)
{
    json_array_append_new(list, json_pack("{ss so}", "code", code, "message", message));
}

static void say(json_t *list, const char *code, const char *message)
{
    add(list, code, json_lossy_string(message));
}

/* The same condition as the teardown job's. */
static bool tears_down(const struct plan *plan)
{
    return !plan->request->force && (plan->state->pipeline.was_set_up || plan->request->drop_data);
}

static void plan_store(struct plan *plan, struct arena *arena)
{
    const struct pipeline *pipeline = &plan->state->pipeline;
    struct schedules schedules = schedules_of(plan->filled, arena);
    bool exports = false;

    say(plan->removes, "pipeline", "The pipeline's settings, jobs and log.");
    if (pipeline->inbox_depth)
        say(plan->removes, "webhooks", "The webhooks that it has received and not yet applied.");
    say(plan->keeps, "history", "The record of who changed the pipeline, and when.");
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (pipeline->credential_ids[side])
            add(plan->keeps, "credential",
                json_sprintf("The credential \"%s\".", pipeline->credential_ids[side]));
    for (size_t i = 0; i < schedules.count; i++)
        exports |= schedules.items[i].run == SCHEDULED_EXPORT;
    if (exports)
        say(plan->keeps, "exports", "Any files that it has exported.");
}

static void plan_source(struct plan *plan)
{
    struct error ignored;
    const struct source *source = resolve_source(plan->filled, &ignored);
    struct webhook_plan webhooks = {0};

    if (source && connector_is_placeholder(&source->connector)) {
        if (tears_down(plan))
            say(plan->removes, "source_program",
                "Whatever the source program's teardown command removes, if it has one.");
        return;
    }
    if (!source || !source->plan_webhooks ||
        !source->plan_webhooks(pipeline_config(plan->filled, SIDE_SOURCE), true, &webhooks,
                               &ignored) ||
        !webhooks.made_endpoint)
        return;
    if (tears_down(plan))
        say(plan->removes, "webhook_endpoint",
            "The webhook endpoint that it made, if its key may still delete that.");
    else
        say(plan->keeps, "webhook_endpoint", "The webhook endpoint that it made.");
}

static void plan_dropping(struct plan *plan)
{
    const struct pipeline *pipeline = &plan->state->pipeline;
    struct error ignored;
    const struct destination *destination = resolve_destination(plan->filled, &ignored);

    if (!destination || connector_is_placeholder(&destination->connector)) {
        say(plan->removes, "destination_program",
            "Whatever the destination program's teardown command removes, which may be all that "
            "it holds. If it has no such command, the rows stay.");
        return;
    }
    /* A destination records who writes each stream of an account, and not who wrote each row. */
    say(plan->removes, "rows",
        pipeline->was_set_up
            ? "Every row of its accounts in each stream that it has synced, whoever wrote it."
            : "Any rows of an earlier pipeline with this id. This one has written none.");
    if (destination->dialect)
        say(plan->removes, "versions",
            "Any history and change feed of those rows. No new load can bring these back.");
    say(plan->keeps, "tables",
        destination->dialect ? "The tables, and the rows of other accounts and streams."
                             : "The tabs, and the rows of other accounts and streams.");
    if (pipeline->phase == PHASE_DISPLACED)
        say(plan->warnings, "another_writer",
            "Another writer has taken over this copy. Deleting the rows deletes its copy.");
}

static void plan_destination(struct plan *plan)
{
    const struct pipeline *pipeline = &plan->state->pipeline;
    bool drops = plan->request->drop_data, is_moving = !release_is_over(plan->state);

    if (drops)
        plan_dropping(plan);
    else if (pipeline->was_set_up)
        say(plan->keeps, "rows", "Every row in the destination. It no longer updates them.");
    if (pipeline->was_set_up && plan->request->force)
        say(plan->keeps, "claims",
            "Its claims in the destination. No other pipeline can write those streams there "
            "until you make this one again, under the same id, and delete it.");
    if (is_moving && drops)
        say(plan->removes, "earlier_rows",
            "Its rows in the destination that it is just leaving, if that still answers.");
    if (pipeline->moved_at || (is_moving && !drops))
        say(plan->keeps, "earlier_rows", "The rows in the destinations that it had before.");
    if (tears_down(plan) && pipeline->failing_since)
        say(plan->warnings, "failing",
            "The pipeline is failing. If the destination does not answer, the deletion waits "
            "until it does, or until you force it.");
}

json_t *deletion_plan(struct transaction *transaction, const struct caller *caller,
                      const struct deletion_request *request)
{
    const struct pipeline_state *state = deletion_load(transaction, caller, request);
    const json_t *filled = state ? pipeline_filled(transaction, &state->pipeline) : NULL;

    if (!filled)
        return NULL;

    struct plan plan = {request, state, filled, json_array(), json_array(), json_array()};

    plan_destination(&plan);
    plan_source(&plan);
    plan_store(&plan, &transaction->arena);
    return json_pack("{sI so so so}", "generation", (json_int_t)state->pipeline.generation,
                     "removes", plan.removes, "keeps", plan.keeps, "warnings", plan.warnings);
}
