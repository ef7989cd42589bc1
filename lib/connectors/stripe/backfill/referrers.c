#include "connectors/stripe/backfill/referrers.h"

#include "common/json.h"
#include "connectors/stripe/backfill/listing_state.h"

#include <string.h>

static bool refers_to(const struct listing *listing, const struct resource *target)
{
    for (size_t i = 0; i < listing->stream_count; i++)
        if (!listing->streams[i].blocked &&
            referenced_is_followed(listing->account->reader, listing->streams[i].resource, target))
            return true;
    return false;
}

/* The listing is saved at once, ahead of the serial that would keep it from being marked again. */
static void relist_referrers(struct backfill *backfill, const struct selected_stream *target,
                             const json_t *followed_before)
{
    const char *name = target->resource->name;
    struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link) {
        if (!refers_to(listing, target->resource))
            continue;
        json_object_set_new(backfill->followed, name, json_integer(target->serial));
        if (json_int_or(followed_before, name, 0) == target->serial)
            continue;
        backfill->account->changed = true;
        if (!listing->history.wants_relist &&
            (listing->history.listed_at || listing->walk.kind != WALK_NONE)) {
            listing->history.wants_relist = 1;
            listing_save(listing);
        }
    }
}

static bool is_referred_to(const struct resources *resources, const struct resource *target)
{
    for (size_t i = 0; i < resources->count; i++)
        for (size_t r = 0; r < resources->all[i].rules.reference_count; r++)
            if (resources->all[i].rules.references[r].target == target)
                return true;
    return false;
}

void referrers_plan(struct backfill *backfill)
{
    const struct reader *reader = backfill->account->reader;
    const json_t *before =
        json_object_get(json_object_get(backfill->account->stored, GLOBAL_STATE_KEY), "followed");
    const struct listing *listing;

    /* A read that lists nothing leaves this to one that does. */
    backfill->followed = reader->only_events ? json_deep_copy(before) : json_object();
    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0; !reader->only_events && !listing->is_view && i < listing->stream_count;
             i++)
            if (!stream_is_skipped(listing, &listing->streams[i]) &&
                is_referred_to(reader->resources, listing->streams[i].resource))
                relist_referrers(backfill, &listing->streams[i], before);
    referrers_note_loads(backfill);
}

void referrers_note_loads(struct backfill *backfill)
{
    struct account *account = backfill->account;
    bool *is_loading = account->referenced.is_loading;
    const struct listing *listing;

    memset(is_loading, 0, account->reader->resources->count * sizeof *is_loading);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0;
             !listing->relist && !listing->history.listed_at && i < listing->stream_count; i++)
            is_loading[listing->streams[i].resource->index] |=
                !listing->streams[i].blocked && !account->reader->only_events;
    referenced_flush(account);
}
