#include "connectors/stripe/watermark.h"

#include "common/clock.h"
#include "common/json.h"

#include <sys/param.h>

/* The time up to which the changes that have events are stored, but for pending errands. */
static int64_t announced_through(const struct listing *listing, const struct resource *resource)
{
    const struct account *account = listing->scope.account;
    int64_t listed_at = listing->history.listed_at;

    if (!listed_at || listed_at < account->relist_before)
        return listed_at;
    /* Webhooks prove nothing, since one may have been lost or refused. */
    return MAX(listed_at, account->events.pollers[resource->v2].cursor - 1);
}

static int64_t stream_through(const struct listing *listing, const struct resource *resource)
{
    int64_t announced = events_announce(resource) ? announced_through(listing, resource) : NO_BOUND;

    return events_cover(&listing->scope.account->events, resource)
               ? announced
               : MIN(announced, listing->history.swept_at);
}

int64_t listing_through(const struct listing *listing)
{
    int64_t through = NO_BOUND;

    for (size_t i = 0; i < listing->member_count; i++) {
        const struct resource *resource = listing->members[i].resource;
        const struct listing *own =
            listing->job ? listings_find(listing->scope.account, resource) : listing;

        through = MIN(through, own ? stream_through(own, resource) : 0);
    }
    return through;
}

static struct owed_tally tally_member(const struct listing *listing, const struct member *member)
{
    struct owed_tally tally = EMPTY_TALLY;

    for (const struct window *window = listing->windows; window; window = window->next)
        if (window->retry.since)
            owed_tally_add(&tally, &window->retry, window->retry.since, "its list");
    tally.count = MIN(tally.count, 1); /* however many windows the list is split into */
    errands_tally(&listing->scope.account->events.scope, member->resource, &tally);
    errands_tally(&listing->scope, member->resource, &tally);
    if (listing->relist.since)
        owed_tally_add(&tally, &listing->relist, listing->history.lost_through, "a new listing");
    return tally;
}

int64_t watermark_of_member(const struct listing *listing, const struct member *member)
{
    return MIN(stream_through(listing, member->resource), tally_member(listing, member).through);
}

int64_t watermark_listed_at(const struct listing *listing, const struct member *member)
{
    struct owed_tally tally = EMPTY_TALLY;

    /* A round ends without its refused errands, which it hands over to the events' scope. */
    errands_tally(&listing->scope.account->events.scope, member->resource, &tally);
    return tally.count || listing->relist.since ? 0 : listing->history.listed_at;
}

/* Like stream_through, but changes that have no event are not counted until a sweep is overdue. */
static int64_t current_through(const struct listing *listing, const struct resource *resource)
{
    const struct history *history = &listing->history;
    int64_t announced = events_announce(resource) ? announced_through(listing, resource) : NO_BOUND;

    if (!history->listed_at)
        return 0;
    if (events_cover(&listing->scope.account->events, resource))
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
    const struct account *account = poller->events->scope.account;
    struct owed_tally tally = EMPTY_TALLY;
    struct error warning;

    if (!poller->enabled)
        return;
    owed_tally_add(&tally, &poller->retry, NO_BOUND, "its events");
    if (tally.count && !watermark->warning) {
        events_explain_refusal(&warning, account->id, tally.cause);
        watermark->warning = error_show(&warning);
    }
    /* A run that is to bring the copy up to date fails, unless sweeps have stood in for the poll.
     */
    if (!tally.count || (account->must_catch_up && !poller->denied))
        add_tally(watermark, account, NULL, &tally);
}

struct watermark watermark_of_account(const struct account *account)
{
    struct watermark watermark = {.through = reader_now(account->reader),
                                  .listed_at = NO_BOUND,
                                  .retry_due = NO_BOUND,
                                  .owed = json_array()};
    struct owed_tally revocation = EMPTY_TALLY;
    const struct listing *listing;

    if (account->revoked)
        owed_tally_add(&revocation, &account->revocation, NO_BOUND, "the whole account");
    add_tally(&watermark, account, NULL, &revocation);
    for (size_t v2 = 0; v2 < COUNT_OF(account->events.pollers); v2++)
        add_poller(&watermark, &account->events.pollers[v2]);
    TAILQ_FOREACH (listing, &account->listings, link)
        for (size_t i = 0; !listing->job && i < listing->member_count; i++) {
            const struct member *member = &listing->members[i];

            if (member->blocked || member->inline_prices ||
                (listing_is_skipped(listing) && !listing_is_refused(listing)))
                continue;

            struct owed_tally tally = tally_member(listing, member);

            add_tally(&watermark, account, member->resource->name, &tally);
            watermark.through = MIN(watermark.through, current_through(listing, member->resource));
            watermark.listed_at = MIN(watermark.listed_at, watermark_listed_at(listing, member));
        }
    if (!account->connected && account_refusal_of_all(account))
        watermark.through = 0;
    return watermark;
}

void watermark_release(struct watermark *watermark)
{
    json_decref(watermark->owed);
    json_decref(watermark->warning);
}
