#include "connectors/stripe/job.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <math.h>
#include <sys/param.h>

/* How long a difference is given to turn out to be a change whose event is still on its way. */
enum { SETTLE_SECONDS = 10 };

void job_init(struct job *job, struct reader *reader, const json_t *global)
{
    const json_t *saved = json_object_get(global, "job");
    const struct relist_request *relist = &reader->request->options->relist;

    *job = (struct job){.request = relist->id ? relist : NULL};
    if (!text_equal(json_text(saved, "id"), relist_id(job->request))) {
        record_queue_clear_marks(reader->queue);
        saved = NULL;
    }
    job->result = json_deep_copy(json_object_get(saved, "streams"));
    reader->job = job->result ? NULL : job->request;
    reader->poll_by_ms =
        MIN(json_int_or(saved, "poll_by_ms", 0), clock_wall_ms() + SETTLE_SECONDS * 1000L);
}

void job_release(struct job *job)
{
    json_decref(job->result);
}

static bool has_differences(json_t *findings)
{
    const char *name;
    json_t *stream;

    json_object_foreach (findings, name, stream)
        if (json_int_or(stream, "remaining", 0))
            return true;
    return false;
}

/* Why the stream was not listed, or not for all accounts; NULL if it was. */
static json_t *message_for(const struct member *member, long long left_out)
{
    if (member->blocked)
        return json_incref(json_object_get(member->blocked, "reason"));
    return left_out ? json_sprintf("left out %lld connected account%s that could not be read",
                                   left_out, left_out == 1 ? "" : "s")
                    : NULL;
}

/* Joins the findings with each stream's status, and does away with the job's listings. */
static json_t *conclude(struct account *own, const struct roster *roster, const json_t *findings)
{
    AUTO_JSON json_t *misses = roster_job_misses(roster);
    struct roster_summary accounts = roster_summarize(roster);
    /* An account that has left has nothing to compare, unless all have. */
    size_t lost = accounts.revoked - (accounts.left < accounts.count ? accounts.left : 0);
    json_t *result = json_object();

    for (struct listing *listing = TAILQ_FIRST(&own->listings), *next; listing; listing = next) {
        next = TAILQ_NEXT(listing, link);
        if (!listing->job)
            continue;
        for (const struct member *member = listing->members;
             member < listing->members + listing->member_count; member++) {
            const char *name = member->resource->name;
            int64_t missed = json_int_or(misses, name, 0);
            bool is_skipped = member->blocked && !member_has_failed(listing, member) && !missed;
            const char *status = is_skipped                          ? "skipped"
                                 : member->blocked || missed || lost ? "errored"
                                                                     : "completed";

            record_queue_state(own->reader->queue, member->key, NULL, true);
            if (member->inline_prices)
                continue;
            json_object_set_new(result, name,
                                json_pack("{ss so*}", "status", status, "message",
                                          message_for(member, (int64_t)accounts.revoked + missed)));
            json_object_update(json_object_get(result, name), json_object_get(findings, name));
        }
        TAILQ_REMOVE(&own->listings, listing, link);
        listing_free(listing);
    }
    return result;
}

static bool has_settled(const struct account *own)
{
    const struct reader *reader = own->reader;
    double wait = (double)(reader->poll_by_ms - clock_wall_ms()) / 1000;

    if (wait > 0)
        client_wake_at(reader->client, clock_monotonic() + wait);
    return wait <= 0 && (!reader->polls || own->events.polled_ms >= reader->poll_by_ms) &&
           !events_are_unfinished(&own->events);
}

bool job_advance(struct job *job, struct account *own, const struct roster *roster)
{
    struct reader *reader = own->reader;
    bool compares = job->request && job->request->compares;

    if (!reader->job || !account_has_done_job(own) || !has_settled(own) ||
        roster_summarize(roster).owes_work)
        return false;

    AUTO_JSON json_t *findings = compares ? record_queue_tally(reader->queue) : json_object();

    if (!findings)
        return false;
    if (has_differences(findings) && !reader->poll_by_ms) {
        reader->poll_by_ms =
            clock_wall_ms() +
            1000 * MIN(SETTLE_SECONDS, json_int_or(reader->config, "events_overlap", 60));
        return true;
    }
    job->result = conclude(own, roster, findings);
    reader->job = NULL;
    reader->poll_by_ms = 0;
    return true;
}

json_t *job_state(const struct job *job, const struct reader *reader)
{
    if (!job->request)
        return NULL;
    return json_pack("{ss sI so*}", "id", job->request->id, "poll_by_ms",
                     (json_int_t)reader->poll_by_ms, "streams", json_deep_copy(job->result));
}

json_t *job_report(const struct job *job, const struct account *own,
                   const struct roster_summary *roster)
{
    double done = 0, total = 0;
    const struct listing *listing;

    if (!job->request)
        return NULL;
    /* A round's size is guessed from the stream's last one. */
    TAILQ_FOREACH (listing, &own->listings, link) {
        const struct listing *usual;
        double weight = 1;

        TAILQ_FOREACH (usual, &own->listings, link)
            if (usual->root == listing->root)
                weight = fmax(weight, (double)usual->history.cost);
        total += listing->job ? weight : 0;
        done += listing->job ? weight * listing_fraction(listing) : 0;
    }
    double fraction =
        (done / fmax(total, 1) + (double)roster->job_done) / (double)(1 + roster->count);

    return json_pack("{ss sb sf so*}", "id", job->request->id, "done", job->result != NULL,
                     "fraction", job->result ? 1 : fmin(round(fraction * 1000) / 1000, 0.99),
                     "streams", json_deep_copy(job->result));
}
