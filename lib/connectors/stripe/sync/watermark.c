#include "connectors/stripe/sync/watermark.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/schedule.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/backfill/views.h"
#include "connectors/stripe/core/fetch_retry.h"
#include "connectors/stripe/events/poller.h"

#include <sys/param.h>

static struct owed_tally tally_stream(const struct listing *listing,
                                      const struct selected_stream *selected)
{
    struct owed_tally tally = EMPTY_TALLY;

    listing_tally(listing, selected->resource, &tally);
    fetches_tally(&listing->account->event_fetches, selected->resource, &tally);
    tally.through =
        MIN(tally.through, changes_through(listing->account->changes, selected->resource));
    views_tally(listing->backfill, selected->resource, &tally);
    copy_searches_tally(listing->account, selected->resource, &tally);
    return tally;
}

int64_t watermark_of_stream(const struct listing *listing, const struct selected_stream *selected)
{
    /* A view that is skipped leaves rows out, and no claim can be made. */
    if (views_are_blocked(listing->backfill, selected->resource))
        return 0;
    return MIN(listing_stream_through(listing, selected->resource),
               tally_stream(listing, selected).through);
}

int64_t watermark_listed_at(const struct listing *listing, const struct selected_stream *selected)
{
    const struct history *history = &listing->history;
    bool has_spared = history->checked_at && json_is_true(selected->resource->unlisted);
    struct owed_tally tally = EMPTY_TALLY;

    /* A walk ends without its refused fetches, which move to the events' queue. */
    fetches_tally(&listing->account->event_fetches, selected->resource, &tally);
    return tally.count || listing->owed_relist.since
               ? 0
               : MIN(has_spared ? history->checked_at : history->listed_at,
                     views_listed_at(listing->backfill, selected->resource));
}

/* Like listing_stream_through, but ignores changes with no event until a sweep is overdue. */
static int64_t current_through(const struct listing *listing, const struct resource *resource)
{
    const struct history *history = &listing->history;
    int64_t announced =
        resource_has_events(resource) ? listing_announced_through(listing, resource) : NO_BOUND;

    if (!history->listed_at)
        return 0;
    if (account_events_cover(listing->account, resource))
        return announced;
    return MIN(announced,
               MAX(listing_due_at(listing), history->swept_at + history->sweep_interval));
}

static void add_tally(struct watermark *watermark, const struct account *account,
                      const char *stream, const struct owed_tally *tally)
{
    watermark->through = MIN(watermark->through, tally->through);
    watermark->retry_due = MIN(watermark->retry_due, tally->due);
    if (tally->awaits)
        watermark->waiting_on = json_text(tally->awaits, "message");
    owed_tally_report(tally, account->id, stream, watermark->owed);
}

static void add_poller(struct watermark *watermark, const struct poller *poller)
{
    const struct account *account = poller->events->account;
    struct owed_tally tally = EMPTY_TALLY;
    struct error warning;

    if (!poller->enabled)
        return;
    owed_tally_add(&tally, poller_refusal(poller), NO_BOUND, "its events");
    if (tally.count && !watermark->warning) {
        events_explain_refusal(&warning, account->id, tally.cause);
        watermark->warning = error_show(&warning);
    }
    /* A run that must catch up fails, unless sweeps have replaced the poll. */
    if (!tally.count || (account->must_catch_up && !poller->coverage->denied))
        add_tally(watermark, account, NULL, &tally);
}

/*
 * Most accounts refuse some lists from the start, in words that we do not know. The short wait
 * before such a stream is skipped is no trouble with Stripe, and must not make the run look stuck.
 */
static bool may_be_switched_off(const struct listing *listing, const json_t *cause)
{
    return !listing->history.listed_at && !listing->walk.requests &&
           text_equal(json_text(cause, "code"), "stripe_refused");
}

struct watermark watermark_of_account(const struct account_sync *sync)
{
    const struct account *account = &sync->account;
    struct watermark watermark = {.through = reader_now(account->reader),
                                  .listed_at = NO_BOUND,
                                  .retry_due = NO_BOUND,
                                  .owed = json_array()};
    struct owed_tally revocation = EMPTY_TALLY;
    const struct listing *listing;

    if (account->revoked)
        owed_tally_add(&revocation, &account->revocation, NO_BOUND, "the whole account");
    add_tally(&watermark, account, NULL, &revocation);
    for (size_t v2 = 0; v2 < COUNT_OF(sync->events.pollers); v2++)
        add_poller(&watermark, &sync->events.pollers[v2]);
    TAILQ_FOREACH (listing, &sync->backfill.listings, link)
        for (size_t i = 0; !listing->relist && i < listing->stream_count; i++) {
            const struct selected_stream *selected = &listing->streams[i];

            if (selected->blocked || selected->via ||
                (listing_is_skipped(listing) && !listing_is_refused(listing)))
                continue;

            struct owed_tally tally = tally_stream(listing, selected);

            if (may_be_switched_off(listing, tally.awaits))
                tally.awaits = NULL;
            add_tally(&watermark, account, selected->resource->name, &tally);
            watermark.through =
                MIN(watermark.through, current_through(listing, selected->resource));
            watermark.listed_at = MIN(watermark.listed_at, watermark_listed_at(listing, selected));
        }
    if (!account->connected && backfill_refusal_of_all(&sync->backfill))
        watermark.through = 0;
    return watermark;
}

void watermark_release(struct watermark *watermark)
{
    json_decref(watermark->owed);
    json_decref(watermark->warning);
}
