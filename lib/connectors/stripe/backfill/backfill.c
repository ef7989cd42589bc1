#include "connectors/stripe/backfill/backfill.h"

#include "common/json.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/backfill/paging.h"
#include "connectors/stripe/backfill/plan.h"
#include "connectors/stripe/backfill/referrers.h"
#include "connectors/stripe/backfill/schedule.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/core/fetch_retry.h"

#include <assert.h>
#include <sys/param.h>

void backfill_init(struct backfill *backfill, struct account *account,
                   const struct backfill *platform)
{
    assert(account->connected == (platform != NULL));
    *backfill = (struct backfill){
        .account = account,
        .platform = platform,
        .serials = platform ? json_incref(platform->serials) : json_object(),
        .serial = json_int_or(json_object_get(account->stored, GLOBAL_STATE_KEY), "serial", 0),
    };
    TAILQ_INIT(&backfill->listings);
    listings_plan(backfill, NULL);
    referrers_plan(backfill);
    fetches_prune(&account->event_fetches);
    if (account->retries_now)
        listings_retry_now(backfill);
}

void backfill_release(struct backfill *backfill)
{
    for (struct listing *listing; (listing = TAILQ_FIRST(&backfill->listings));) {
        TAILQ_REMOVE(&backfill->listings, listing, link);
        listing_free(listing);
    }
    json_decref(backfill->serials);
    json_decref(backfill->followed);
    client_cancel(backfill->account->reader->client, &backfill->transactions.request);
    free(backfill->transactions.cursor);
}

void backfill_take_dropped(struct backfill *backfill)
{
    struct listing *listing;

    referrers_note_loads(backfill);
    listings_owe_relists(backfill, &backfill->account->event_fetches);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        listing_take_dropped(listing);
}

void backfill_save(struct backfill *backfill)
{
    struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing->changed)
            listing_save(listing);
}

void backfill_start_due_walks(struct backfill *backfill, int64_t now)
{
    struct account *account = backfill->account;
    struct reader *reader = account->reader;
    /* A verify must wait for the first load, or it would report unloaded rows as missing. */
    bool starts_relist = reader->relist && !backfill->has_relist && backfill_is_loaded(backfill);
    struct listing *listing;

    if (backfill->scheduled_at && !starts_relist && !account->reschedules &&
        (backfill->scheduled_at == now || !reader->keeps_running))
        return;
    if (starts_relist) {
        listings_plan(backfill, reader->relist);
        fetches_retry_now(&account->event_fetches);
    }
    backfill->has_relist |= starts_relist;
    backfill->scheduled_at = now;
    account->reschedules = false;
    backfill->stamp_at_start = account->highest_stamp;
    listings_retry(backfill);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        listing_start_if_due(listing, now);
}

bool backfill_pump(struct backfill *backfill)
{
    const struct reader *reader = backfill->account->reader;
    struct listing *listing;

    /*
     * Each page produces a checkpoint, so more pages would exceed the run's state limit. Polls must
     * not count, since one of them may always be in flight.
     */
    if (!backfill->scheduled_at || (int64_t)client_in_flight_for_walks(reader->client) >=
                                       record_queue_states_left(reader->queue))
        return false;
    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing_pump(listing)) {
            /* Round robin: the other listings go first next time. */
            TAILQ_REMOVE(&backfill->listings, listing, link);
            TAILQ_INSERT_TAIL(&backfill->listings, listing, link);
            return true;
        }
    return false;
}

bool backfill_is_active(const struct backfill *backfill)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (backfill->scheduled_at && listing_is_active(listing))
            return true;
    return false;
}

bool backfill_is_loaded(const struct backfill *backfill)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (!listing->relist && !listing->history.listed_at && !listing_is_skipped(listing) &&
            !listing_is_refused(listing))
            return false;
    return true;
}

const struct stream_block *backfill_refusal_of_all(const struct backfill *backfill)
{
    const struct listing *listing, *first = TAILQ_FIRST(&backfill->listings);

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing_has_readable_streams(listing))
            return NULL;
    return first ? first->streams->blocked : NULL;
}

int64_t backfill_due_at(const struct backfill *backfill)
{
    const struct listing *listing;
    int64_t due = NO_BOUND;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        due = MIN(due, listing_due_at(listing));
    return due;
}

bool backfill_is_unfinished(const struct backfill *backfill)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing_due_at(listing) == 0)
            return true;
    return false;
}

int64_t *backfill_listed_at(const struct backfill *backfill)
{
    int64_t *times = xcalloc(backfill->account->reader->resources->count, sizeof *times);
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link) {
        bool lists = listing->walk.kind != WALK_NONE && listing->walk.kind != WALK_RECENT;
        int64_t listed_at = lists ? listing->walk.stamp : listing->history.listed_at;

        for (size_t i = 0; i < listing->stream_count; i++)
            for (const struct resource *each = listing->streams[i].resource; each;
                 each = each->parent)
                times[each->index] = MAX(times[each->index], listed_at);
    }
    return times;
}
