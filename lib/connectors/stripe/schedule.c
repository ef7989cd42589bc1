/* When a listing goes round again, and over what. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/account.h"

#include <sys/param.h>

enum {
    SHORTEST_SWEEP_INTERVAL = 5 * MINUTE,
    LONGEST_SWEEP_INTERVAL = DAY,
    /* A round that costs no more requests than this is made whole, which also finds deletes. */
    CHEAP_ROUND = 3,
    CHEAP_ROUND_PER_PARENT = 12,
    RECENT_PAST = HOUR,
    DEEPER_PAST = 3 * DAY,
    LONGEST_PENDING = 35 * DAY,
};

int64_t listings_relist_interval(const struct account *account)
{
    return json_int_or(account->reader->config, "reconcile_interval", 7 * DAY);
}

/* How changes that have no event are looked for between re-lists. */
static enum round_kind sweep_kind(const struct listing *listing)
{
    const struct account *account = listing->scope.account;
    bool covered = true, announced = false;

    for (size_t i = 0; i < listing->member_count; i++) {
        const struct member *member = &listing->members[i];

        if (member->blocked || member->inline_prices)
            continue;
        if (reader_choice(account->reader, member->resource)->full_refresh)
            return ROUND_SWEEP;
        covered &= events_cover(&account->events, member->resource);
        announced |= events_announce(member->resource);
    }
    if (covered)
        return ROUND_NONE;
    if (listing->history.cost <= (listing->per_parent ? CHEAP_ROUND_PER_PARENT : CHEAP_ROUND))
        return ROUND_SWEEP;
    if (announced && account->events.pollers[listing->root->v2].denied)
        return ROUND_SWEEP;
    if (listing->per_parent)
        return ROUND_NONE;
    return listing->root->created_field ? ROUND_RECENT : ROUND_SWEEP;
}

static int64_t relist_due_at(const struct listing *listing)
{
    int64_t listed_at = listing->history.listed_at;

    if (listed_at < listing->scope.account->relist_before)
        return 0;
    return MIN(listed_at + listings_relist_interval(listing->scope.account),
               listing->relist.since ? listing->relist.due : NO_BOUND);
}

static bool look_is_owed(const struct listing *listing)
{
    return listing->history.look < listing->scope.account->look;
}

static int64_t sweep_due_at(const struct listing *listing)
{
    const struct history *history = &listing->history;
    /* What has events brings balance transactions and the like with it. */
    bool nudged = (listing->root->settles_on || listing->root->partial_events) &&
                  listing->scope.account->events.last_event_at >= history->swept_at;

    if (sweep_kind(listing) == ROUND_NONE)
        return NO_BOUND;
    if (look_is_owed(listing))
        return 0;
    return MIN(history->swept_at + (nudged ? SHORTEST_SWEEP_INTERVAL : history->sweep_interval),
               history->pending_due ? history->pending_due : NO_BOUND);
}

/* When a round that Stripe has refused goes on. Never 0, which would mean unfinished work. */
static int64_t retry_due_at(const struct listing *listing)
{
    int64_t due = NO_BOUND;

    for (const struct window *window = listing->windows; window; window = window->next)
        due = MIN(due, window->retry.since ? window->retry.due : NO_BOUND);
    return listing->relist.due ? listing->relist.due : MAX(due, 1);
}

int64_t listing_due_at(const struct listing *listing)
{
    if (!listing_has_readable_members(listing) || (listing->job && listing->history.listed_at))
        return NO_BOUND;
    if (!listing->job && listing_is_refused(listing))
        return retry_due_at(listing);
    if (listing->round.kind != ROUND_NONE || !listing->history.listed_at)
        return 0;
    return MIN(relist_due_at(listing), sweep_due_at(listing));
}

/* Once a day, on request, and when a pending object is to settle, the sweep goes further back. */
static int64_t start_of_recent_past(struct listing *listing, int64_t now)
{
    const struct history *history = &listing->history;
    bool settling = history->pending_due && history->pending_due <= now;

    if (!look_is_owed(listing) && !settling && history->swept_at / DAY == now / DAY) {
        listing->round.pending_from = history->pending_from;
        listing->round.pending_due = history->pending_due;
        return history->swept_at - RECENT_PAST;
    }
    return MIN(history->swept_at - DEEPER_PAST,
               history->pending_from
                   ? MAX(history->pending_from, history->swept_at - LONGEST_PENDING)
                   : now);
}

static void start_round(struct listing *listing, enum round_kind kind, int64_t now)
{
    const struct account *account = listing->scope.account;
    const struct choice *choice = listing->choice;
    const struct relist_request *range =
        listing->job && listing->job->has_range ? listing->job : NULL;
    struct round *round = &listing->round;
    bool skips = choice->skips_backfill && (kind == ROUND_LOAD || !listing->root->created_field);

    if (skips && !listing->history.floor)
        listing->history.floor = now;
    listing->splits = (struct split_tally){0};
    listing->relist.due = 0;
    /*
     * Its pages must outrank all that is stored: to replace it, and to show what they left out.
     * That can mean a wait of two seconds. A stamp that is further ahead is not of Stripe's clock.
     */
    *round = (struct round){
        .kind = kind,
        .gte = MAX(MAX(choice->gte, listing->history.floor), range ? range->gte : 0),
        .lt = MIN(choice->lt, range && range->lt ? range->lt : NO_BOUND),
        .look = account->look,
        .stamp = MAX(now, MIN(MAX(account->stamp_at_start + 1, listing->history.lost_at), now + 3)),
    };
    if (kind == ROUND_RECENT)
        round->gte = MAX(round->gte, start_of_recent_past(listing, now));
    else if (kind == ROUND_LOAD)
        round->checks = listing_has_rows(listing, 0) ? CHECK_ASK : CHECK_NONE;
    else
        round->checks = range ? CHECK_NONE : CHECK_ASK;
    if (kind == ROUND_LOAD && !round->checks)
        round->stamp = now;
    /* Another engine has just written, or wrote by a clock that is ahead of Stripe's. */
    else if (kind == ROUND_LOAD && !account->stamp_at_start && listing_has_rows(listing, now))
        round->stamp = record_queue_ceiling(account->reader->queue) + 1;
    for (size_t i = 0; !skips && round->gte < round->lt && i < resource_pass_count(listing->root);
         i++) {
        struct window *window = listing_add_window(listing);

        window->gte = round->gte;
        window->lt = round->lt;
        window->pass = i;
    }
    if (kind == ROUND_LOAD || kind == ROUND_RELIST)
        listing_announce(listing);
}

void listing_start_if_due(struct listing *listing, int64_t now)
{
    if (listing->round.kind != ROUND_NONE || listing_due_at(listing) > now)
        return;
    if (!listing->history.listed_at)
        start_round(listing, listing->job ? ROUND_RELIST : ROUND_LOAD, now);
    else
        start_round(listing, relist_due_at(listing) <= now ? ROUND_RELIST : sweep_kind(listing),
                    now);
}

static int64_t earlier_of(int64_t set_or_zero, int64_t moment)
{
    return set_or_zero ? MIN(set_or_zero, moment) : moment;
}

void listing_observe(struct listing *listing, struct slice object, int64_t created)
{
    struct round *round = &listing->round;
    const char *settles_on = listing->root->settles_on;

    round->newest = MAX(round->newest, created);
    if (settles_on && slice_equals(slice_get(object, "status"), "pending")) {
        int64_t due = stripe_time_or(slice_get(object, settles_on), 0);

        round->pending_from = earlier_of(round->pending_from, created);
        round->pending_due = earlier_of(round->pending_due, MAX(due, round->stamp + HOUR));
    }
    if (listing->round.kind == ROUND_SWEEP && round->requests <= CHEAP_ROUND) {
        AUTO_FREE char *text = xstrndup(object.data, object.size);

        round->digest = (int64_t)(((uint64_t)round->digest + text_hash(0, text)) & INT32_MAX);
    }
}

void listing_end_round(struct listing *listing)
{
    struct history *history = &listing->history;
    const struct round *round = &listing->round;
    enum round_kind kind = listing->round.kind;
    bool changed = kind == ROUND_LOAD || round->newest > history->swept_at ||
                   (kind == ROUND_SWEEP && history->digest && round->digest != history->digest);

    history->sweep_interval = changed
                                  ? SHORTEST_SWEEP_INTERVAL
                                  : MIN(MAX(history->sweep_interval * 2, SHORTEST_SWEEP_INTERVAL),
                                        LONGEST_SWEEP_INTERVAL);
    history->swept_at = round->stamp;
    history->look = round->look;
    history->pending_from = round->pending_from;
    history->pending_due = round->pending_due;
    if (kind == ROUND_SWEEP)
        history->digest = round->digest;
    if (kind != ROUND_RECENT) {
        history->listed_at = round->stamp;
        history->cost = round->requests + listing->scope.requests;
    }
    errands_hand_over(&listing->scope, &listing->scope.account->events.scope);
    if (kind != ROUND_RECENT && round->stamp >= history->lost_at) {
        history->lost_at = history->lost_through = 0;
        retry_clear(&listing->relist);
    } else if (listing->relist.since) {
        retry_put_off(&listing->relist, listing->scope.account->reader, DAY);
    }
    listing->scope.requests = 0;
    listing->round.kind = ROUND_NONE;
    /* Events may have been lost while it went on, or a look asked for. */
    listing->scope.account->reschedules |= listing_due_at(listing) == 0;
    listing->scope.account->has_listed |= kind == ROUND_LOAD || kind == ROUND_RELIST;
    listing_save(listing);
    if (kind == ROUND_LOAD || kind == ROUND_RELIST)
        listing_announce(listing);
}

void listings_owe_relist(struct account *account, const struct resource *resource, json_t *cause,
                         int64_t through)
{
    struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        for (size_t i = 0; !listing->job && i < listing->member_count; i++) {
            struct history *history = &listing->history;

            if (listing->members[i].blocked ||
                !resource_descends_from(listing->members[i].resource, resource))
                continue;
            history->lost_through =
                history->lost_at ? MIN(history->lost_through, through) : through;
            history->lost_at = MAX(reader_now(account->reader), listing->round.stamp + 1);
            if (!listing->relist.since)
                listing->relist = (struct retry){.since = reader_now(account->reader),
                                                 .cause = json_incref(cause)};
            listing->changed = account->reschedules = true;
        }
}

double listing_idle_reads(const struct listing *listing)
{
    const struct history *history = &listing->history;
    enum round_kind sweep = sweep_kind(listing);
    double month = 30.0 * DAY, cost = (double)history->cost;
    double sweeps = sweep == ROUND_NONE ? 0 : month / LONGEST_SWEEP_INTERVAL;

    if (listing->job || !history->listed_at)
        return 0;
    if (sweep == ROUND_SWEEP)
        return cost * MAX(sweeps, month / (double)listings_relist_interval(listing->scope.account));
    return sweeps + cost * month / (double)listings_relist_interval(listing->scope.account);
}
