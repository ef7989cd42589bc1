#include "scheduler/sharing.h"

#include "common/text.h"
#include "engine/destination.h"
#include "engine/resolve.h"

/* Seconds for which a shared run waits for another webhook. That costs only its memory. */
enum { SHARED_LINGER = 10 };
enum { CROWDED_LANE = 20 }; /* jobs */

/* What the running jobs take of one destination. */
struct usage {
    int long_jobs, lanes, own_lanes;
    struct lane_use *emptiest; /* of this daemon's lanes; or NULL */
};

bool sharing_suits(const struct pipeline_state *state, const struct job *job,
                   const struct run_request *request)
{
    const struct pipeline *pipeline = &state->pipeline;
    struct error ignored;

    /* A run that failed may be what ended the shared worker, or what held its connections. */
    if (request->linger == 0 || job->failures || request->relist.id)
        return false;
    if (pipeline->phase == PHASE_BACKFILL || pipeline->run_id)
        return false;

    const struct source *source = resolve_source(request->pipeline, &ignored);
    const struct destination *destination = resolve_destination(request->pipeline, &ignored);

    return source && !connector_is_placeholder(&source->connector) && destination &&
           destination->borrow;
}

static struct usage usage_of(struct lane_uses uses, const char *destination_key, const char *owner)
{
    struct usage usage = {0};

    for (struct lane_use *use = uses.items; use < uses.items + uses.count; use++) {
        if (!text_equal(use->destination_key, destination_key))
            continue;
        usage.long_jobs += (int)use->long_jobs;
        usage.lanes += use->lane != NULL;
        if (!use->lane || !text_equal(use->owner, owner))
            continue;
        usage.own_lanes++;
        if (!usage.emptiest || use->jobs < usage.emptiest->jobs)
            usage.emptiest = use;
    }
    return usage;
}

/*
 * Shared runs never give way, so lanes leave half of the connections to other jobs, and one daemon
 * leaves some lanes to the others until its own are crowded. A connection also stays free of first
 * loads, since a job needs one to be claimed.
 */
static bool may_add_lane(struct usage usage, int connections)
{
    if (usage.lanes >= connections / 2)
        return false;
    if (!usage.emptiest)
        return true;
    return (usage.own_lanes < connections / 3 || usage.emptiest->jobs >= CROWDED_LANE) &&
           usage.long_jobs + usage.lanes + 1 < connections;
}

/* NULL if there is none for it. `uses` has room for one more. */
static const char *choose_lane(struct transaction *transaction, struct lane_uses *uses,
                               const struct job *job, const char *owner, int connections)
{
    struct usage usage = usage_of(*uses, job->destination_key, owner);
    struct lane_use *use = usage.emptiest;

    if (may_add_lane(usage, connections)) {
        use = &uses->items[uses->count++];
        *use = (struct lane_use){.destination_key = job->destination_key,
                                 .owner = owner,
                                 .lane = arena_printf(&transaction->arena, "%lld.%lld",
                                                      (long long)job->id, (long long)job->epoch)};
    }
    if (!use)
        return NULL;
    use->jobs++;
    return use->lane;
}

size_t sharing_assign(struct transaction *transaction, struct lease lease, int connections,
                      size_t room, struct jobs claimed, struct job_beginning *beginnings)
{
    struct lane_uses uses = {0};
    size_t assigned = 0;

    for (size_t i = 0; i < claimed.count && assigned < room; i++) {
        struct run_request *request = &beginnings[i].request;
        struct job *job = &claimed.items[i];

        if (!beginnings[i].may_share)
            continue;
        if (!uses.items)
            uses = job_lanes_in_use(transaction, claimed.count);
        request->lane = choose_lane(transaction, &uses, job, lease.owner, connections);
        if (!request->lane)
            continue;
        request->lane_destination = job->destination_key;
        request->linger = SHARED_LINGER;
        job->is_long = false;
        job_lanes_put(transaction, job, request->lane);
        assigned++;
    }
    return assigned;
}
