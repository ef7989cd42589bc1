#include "connectors/stripe/backfill/views.h"

#include "connectors/stripe/core/fetch_retry.h"

#include <sys/param.h>

bool stream_is_optional(const struct selected_stream *selected)
{
    return selected->via && selected->via->test_mode_only;
}

/* The listing's entry for the resource, unless that is an optional view which is skipped. */
static const struct selected_stream *entry_of(const struct listing *listing,
                                              const struct resource *resource)
{
    for (size_t i = 0; i < listing->stream_count; i++) {
        const struct selected_stream *selected = &listing->streams[i];

        if (selected->resource == resource &&
            !(stream_is_optional(selected) && stream_is_skipped(listing, selected)))
            return selected;
    }
    return NULL;
}

bool views_have_loaded(const struct backfill *backfill, const struct resource *resource,
                       const struct relist_request *relist)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link) {
        const struct selected_stream *selected =
            listing->relist == relist ? entry_of(listing, resource) : NULL;

        if (selected &&
            (selected->blocked || !listing->history.listed_at || listing_is_loading(listing)))
            return false;
    }
    return true;
}

static const struct selected_stream *view_of(const struct listing *listing,
                                             const struct resource *resource)
{
    return listing->is_view && !listing->relist ? entry_of(listing, resource) : NULL;
}

bool views_are_blocked(const struct backfill *backfill, const struct resource *resource)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (view_of(listing, resource) && stream_is_skipped(listing, view_of(listing, resource)))
            return true;
    return false;
}

const json_t *views_deferral(const struct backfill *backfill, const struct resource *resource)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (view_of(listing, resource) && stream_is_deferred(listing, view_of(listing, resource)))
            return listing->owed_relist.cause;
    return NULL;
}

int64_t views_listed_at(const struct backfill *backfill, const struct resource *resource)
{
    int64_t listed_at = NO_BOUND;
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link) {
        const struct selected_stream *selected = view_of(listing, resource);

        if (selected)
            listed_at = MIN(listed_at, selected->blocked || listing->owed_relist.since
                                           ? 0
                                           : listing->history.listed_at);
    }
    return listed_at;
}

void listing_tally(const struct listing *listing, const struct resource *resource,
                   struct owed_tally *tally)
{
    int64_t before = tally->count;

    for (const struct window *window = listing->windows; window; window = window->next)
        if (window->retry.since)
            owed_tally_add(tally, &window->retry, window->retry.since, "its list");
    tally->count = MIN(tally->count, before + 1); /* however many windows the list is split into */
    fetches_tally(&listing->fetches, resource, tally);
    if (listing->owed_relist.since)
        owed_tally_add(tally, &listing->owed_relist, listing->history.lost_through,
                       listing->history.listed_at ? "a new listing" : "the rest of its list");
}

void views_tally(const struct backfill *backfill, const struct resource *resource,
                 struct owed_tally *tally)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link) {
        const struct selected_stream *selected = view_of(listing, resource);

        if (!selected || (stream_is_skipped(listing, selected) && !listing_is_refused(listing)) ||
            selected->blocked || stream_is_deferred(listing, selected))
            continue;
        listing_tally(listing, resource, tally);
        tally->through = MIN(tally->through, listing_announced_through(listing, resource));
    }
}
