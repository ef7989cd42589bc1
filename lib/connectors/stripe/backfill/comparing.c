#include "connectors/stripe/backfill/comparing.h"

#include "connectors/stripe/core/changes.h"
#include "connectors/stripe/core/fetch_retry.h"

#include <sys/param.h>

enum { WAIT_FOR_OLDER_REQUESTS = 3 }; /* seconds */

bool listing_is_verify(const struct listing *listing)
{
    return listing->relist && listing->relist->compares;
}

bool listing_may_compare(const struct listing *listing)
{
    return listing_is_verify(listing) || record_queue_allows_walks(listing->account->reader->queue);
}

/* The time up to which the events of all the listing's streams have been applied. */
static int64_t stored_through(const struct listing *listing)
{
    struct owed_tally tally = EMPTY_TALLY;

    for (size_t i = 0; i < listing->stream_count; i++) {
        const struct resource *resource = listing->streams[i].resource;

        fetches_tally(&listing->account->event_fetches, resource, &tally);
        copy_searches_tally(listing->account, resource, &tally);
        tally.through = MIN(tally.through, changes_through(listing->account->changes, resource));
    }
    return MIN(tally.through, listing_announced_through(listing, listing->root));
}

/* A resync and each view of a stream may begin in the same second as its scheduled walk. */
static int64_t new_number(const struct listing *listing)
{
    const struct resource *via = listing->streams[0].via;
    int64_t lane = 2 * (via ? (int64_t)via->index : 0) + (listing->relist != NULL);

    return listing_is_verify(listing)
               ? WALK_OF_VERIFY
               : listing->walk.stamp * WALKS_PER_SECOND + lane % WALKS_PER_SECOND;
}

void listing_start_comparing(struct listing *listing)
{
    struct walk *walk = &listing->walk;

    listing_reset_checks(listing);
    if (walk->kind == WALK_LOAD || !listing_may_compare(listing))
        return;
    walk->number = new_number(listing);
    /* A verify of a range also looks for the range's extra rows. */
    walk->checks = (walk->checks || listing_is_verify(listing)) && !listing->is_view
                       ? CHECK_ASK
                       : CHECK_LEFTOVER;
    if (walk->kind == WALK_RELIST && !listing->relist)
        walk->stored_through = stored_through(listing);
}

void listing_resume_comparing(struct listing *listing)
{
    struct walk *walk = &listing->walk;

    if (!listing_is_verify(listing) || walk->kind == WALK_NONE || walk->number)
        return;
    /* 0.1.0 began this verify. Its marks count, but it did not record the sets that it checked. */
    walk->number = WALK_OF_VERIFY;
    walk->checks = walk->checks ? CHECK_ASK : CHECK_LEFTOVER;
    listing_reset_checks(listing);
}

bool listing_prepare_comparing(struct listing *listing)
{
    struct client *client = listing->account->reader->client;
    const struct walk *walk = &listing->walk;

    /* A whole walk needs only the sets that its deletion check fetches. */
    listing->fetches.comparing = (struct comparing){
        .walk = walk->number,
        .stamp = walk->stamp,
        .is_partial = walk->checks != CHECK_ASK,
        .needs_sets = walk->checks != CHECK_ASK || listing->checking || listing->range,
    };
    /* Until those requests end, records are written in full. */
    return !walk->number || listing_is_verify(listing) ||
           client_oldest_stamp(client) >= walk->stamp ||
           client_reaches(client, walk->stamp + WAIT_FOR_OLDER_REQUESTS);
}

void listing_end_comparing(struct listing *listing)
{
    struct reader *reader = listing->account->reader;
    const struct walk *walk = &listing->walk;
    bool is_empty = !walk->rows && walk->requests + listing->fetches.requests <=
                                       (int64_t)resource_pass_count(listing->root);

    listing_reset_checks(listing);
    /* A verify's lists stay until it has counted them. */
    if (!walk->number || listing_is_verify(listing) || is_empty)
        return;
    for (size_t i = 0; i < listing->stream_count; i++)
        record_queue_end_walk(reader->queue,
                              reader_selection(reader, listing->streams[i].resource)->stream,
                              listing->account->id, walk->number);
}
