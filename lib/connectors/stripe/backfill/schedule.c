#include "connectors/stripe/backfill/schedule.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/allowance.h"
#include "connectors/stripe/backfill/comparing.h"
#include "connectors/stripe/backfill/deletion_check.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/backfill/verify_range.h"
#include "connectors/stripe/core/fetch_retry.h"
#include "connectors/stripe/core/implied.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

enum {
    SHORTEST_SWEEP_INTERVAL = 5 * MINUTE,
    LONGEST_SWEEP_INTERVAL = DAY,
    /* A list that takes at most this many requests is swept whole, which also finds deletions. */
    CHEAP_WALK = 3,
    CHEAP_WALK_PER_PARENT = 12,
    RECENT_PAST = HOUR,
    DEEPER_PAST = 3 * DAY,
    EDITED_PAST = 30 * DAY,
    TIMER_PAUSE =
        5 * MINUTE, /* for each page that a timer took, so that timers cannot eat the reads */
};

/* What a listing's events leave to its sweeps. */
enum event_gap {
    GAP_NONE,
    GAP_EDITS,   /* only edits, for which a daily sweep is enough */
    GAP_OBJECTS, /* new objects too */
};

static enum event_gap event_gap(const struct listing *listing)
{
    const struct account *account = listing->account;
    /* A view is swept only while no event can be read. */
    bool is_swept = !listing->is_view || account->coverage[listing->root->v2].denied;
    enum event_gap gap = GAP_NONE;

    for (size_t i = 0; is_swept && i < listing->stream_count; i++) {
        const struct resource *resource = listing->streams[i].resource;

        if (listing->streams[i].blocked)
            continue;
        if (reader_selection(account->reader, resource)->full_refresh ||
            !account_events_cover(account, resource))
            return GAP_OBJECTS;
        if ((resource->embedded ? resource->parent : resource)->silent_edits)
            gap = GAP_EDITS;
    }
    return gap;
}

/* The kind of walk that finds changes with no event, between re-lists. */
static enum walk_kind sweep_kind(const struct listing *listing)
{
    const struct account *account = listing->account;
    bool announced = false;

    if (event_gap(listing) == GAP_NONE)
        return WALK_NONE;
    for (size_t i = 0; i < listing->stream_count; i++) {
        const struct selected_stream *selected = &listing->streams[i];

        if (selected->blocked)
            continue;
        if (reader_selection(account->reader, selected->resource)->full_refresh)
            return WALK_SWEEP;
        announced |= resource_has_events(selected->resource);
    }
    if (listing->history.cost <= (listing->per_parent ? CHEAP_WALK_PER_PARENT : CHEAP_WALK))
        return WALK_SWEEP;
    if (announced && account->coverage[listing->root->v2].denied)
        return WALK_SWEEP;
    if (listing->per_parent)
        return WALK_NONE;
    return listing->root->created_field ? WALK_RECENT : WALK_SWEEP;
}

/* A rationed listing is repeated only if events may have been missed. */
static bool is_relisted_regularly(const struct listing *listing)
{
    return !listing->is_rationed || !listing->account->reader->polls ||
           listing->account->coverage[listing->root->v2].denied;
}

static int64_t relist_due_at(const struct listing *listing)
{
    int64_t listed_at = listing->history.listed_at;

    if (listed_at < listing->account->relist_before || listing->history.wants_relist)
        return 0;
    return MIN(is_relisted_regularly(listing)
                   ? listed_at + listing->account->reader->config.reconcile_interval
                   : NO_BOUND,
               listing->owed_relist.since ? listing->owed_relist.due : NO_BOUND);
}

static bool scan_is_owed(const struct listing *listing)
{
    return listing->history.scan < listing->account->scan;
}

static int64_t deep_sweep_due_at(const struct listing *listing)
{
    return listing->root->append_only
               ? NO_BOUND
               : MAX(listing->history.deep_at, listing->history.listed_at) + DAY;
}

static int64_t sweep_due_at(const struct listing *listing)
{
    const struct history *history = &listing->history;
    bool had_events =
        listing->root->follows_activity && listing->account->last_event_at >= history->swept_at;
    int64_t due =
        history->swept_at + (had_events ? SHORTEST_SWEEP_INTERVAL : history->sweep_interval);

    if (sweep_kind(listing) == WALK_NONE)
        return NO_BOUND;
    if (event_gap(listing) == GAP_EDITS || listing->is_rationed)
        return deep_sweep_due_at(listing);
    if (scan_is_owed(listing))
        return 0;
    if (listing->root->form == FORM_DAILY)
        return MIN(due, (history->swept_at / DAY + 1) * DAY);
    return MIN(due, deep_sweep_due_at(listing));
}

/* A stream's timers belong to the regular listing that stores its rows. */
static bool has_timers(const struct listing *listing)
{
    return !listing->relist && !listing->is_view && listing->fetches.wanted[listing->root->index];
}

static int64_t timer_due_at(const struct listing *listing)
{
    return has_timers(listing) ? timers_due_at(&listing->account->timers, listing->root) : NO_BOUND;
}

/* When a refused walk resumes. Never 0, which would mean unfinished work. */
static int64_t retry_due_at(const struct listing *listing)
{
    int64_t due = NO_BOUND;

    for (const struct window *window = listing->windows; window; window = window->next)
        due = MIN(due, window->retry.since ? window->retry.due : NO_BOUND);
    return listing->owed_relist.due ? listing->owed_relist.due : MAX(due, 1);
}

int64_t listing_due_at(const struct listing *listing)
{
    if (!listing_has_readable_streams(listing) || (listing->relist && listing->history.listed_at))
        return NO_BOUND;
    if (!listing->relist && listing_is_refused(listing))
        return retry_due_at(listing);
    if (listing->walk.kind != WALK_NONE || !listing->history.listed_at)
        return 0;
    return MIN(MIN(relist_due_at(listing), sweep_due_at(listing)), timer_due_at(listing));
}

bool listings_have_relisted(const struct backfill *backfill)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing->relist && listing_due_at(listing) != NO_BOUND)
            return false;
    return backfill->has_relist;
}

/* Narrows a WALK_RECENT to what is due. Once a day a sweep goes further back, for edits. */
static void bound_sweep(struct listing *listing, int64_t now)
{
    struct walk *walk = &listing->walk;
    int64_t swept_at = listing->history.swept_at;

    if (sweep_due_at(listing) > now) {
        struct timer span = timers_due_span(&listing->account->timers, listing->root, now);

        walk->purpose = SWEEP_TIMER;
        walk->gte = MAX(walk->gte, span.gte);
        walk->lt = MIN(walk->lt, span.lt);
        span.due = now;
        timers_take(&listing->account->timers, &span);
        return;
    }
    walk->purpose = deep_sweep_due_at(listing) <= now ? SWEEP_DEEP : SWEEP_NEWEST;
    walk->gte = MAX(walk->gte, swept_at - (walk->purpose == SWEEP_NEWEST ? RECENT_PAST
                                           : listing->root->silent_edits ? EDITED_PAST
                                                                         : DEEPER_PAST));
    if (has_timers(listing))
        timers_take(&listing->account->timers,
                    &(struct timer){listing->root, now, walk->gte, NO_BOUND, false});
}

/* Whether the walk has no page to ask for. A past day's snapshot cannot be compared with anything.
 */
static bool lists_nothing(const struct listing *listing, enum walk_kind kind)
{
    return listing->root->form == FORM_GATHERED ||
           (listing->root->form == FORM_DAILY
                ? listing_is_verify(listing)
                : listing->selection->skips_backfill &&
                      (kind == WALK_LOAD || !listing->root->created_field));
}

static void start_walk(struct listing *listing, enum walk_kind kind, int64_t now)
{
    const struct account *account = listing->account;
    const struct selection *selection = listing->selection;
    const struct relist_request *range = listing->range;
    struct walk *walk = &listing->walk;
    bool skips = lists_nothing(listing, kind);

    assert(walk->kind == WALK_NONE);
    if (skips && selection->skips_backfill && !listing->history.floor)
        listing->history.floor = now;
    listing->splits = (struct split_tally){0};
    listing->owed_relist.due = 0;
    /*
     * The walk's stamp must exceed all stored stamps, so that its pages replace stored rows and
     * unlisted rows stand out. That can mean waiting two seconds. A stored stamp that is further
     * ahead did not come from Stripe's clock.
     */
    *walk = (struct walk){
        .kind = kind,
        .gte = MAX(MAX(selection->gte, listing->history.floor), range ? range->gte : 0),
        .lt = MIN(selection->lt, range && range->lt ? range->lt : NO_BOUND),
        .scan = account->scan,
        .unlisted = referenced_unlisted_digest(account, listing->root),
        .stamp = MAX(now, MIN(MAX(listing->backfill->stamp_at_start + 1, listing->history.lost_at),
                              now + 3)),
    };
    if (kind != WALK_RECENT && has_timers(listing))
        timers_take(&listing->account->timers,
                    &(struct timer){listing->root, now, 0, NO_BOUND, false});
    if (kind != WALK_RECENT)
        listing->history.wants_relist = 0;
    if (kind == WALK_RECENT)
        bound_sweep(listing, now);
    else if (kind == WALK_LOAD)
        walk->checks = listing_has_rows(listing, 0) ? CHECK_ASK : CHECK_NONE;
    else
        walk->checks = range ? CHECK_NONE : CHECK_ASK;
    listing_start_comparing(listing);
    if (kind == WALK_LOAD && !walk->checks)
        walk->stamp = now;
    /* Another engine has just written, or wrote by a clock that is ahead of Stripe's. */
    else if (kind == WALK_LOAD && !listing->backfill->stamp_at_start &&
             listing_has_rows(listing, now))
        walk->stamp = record_queue_ceiling(account->reader->queue) + 1;
    for (size_t i = 0; !skips && walk->gte < walk->lt && i < resource_pass_count(listing->root);
         i++) {
        struct window *window = listing_add_window(listing);

        window->gte = walk->gte;
        window->lt = walk->lt;
        window->pass = i;
    }
    if (kind == WALK_LOAD || kind == WALK_RELIST)
        listing_announce(listing);
}

void listing_start_if_due(struct listing *listing, int64_t now)
{
    if (listing->walk.kind != WALK_NONE || listing_due_at(listing) > now)
        return;

    AUTO_JSON json_t *shortfall = range_shortfall(listing, now);

    if (shortfall)
        listing_block(listing, listing->root, shortfall);
    else if (!listing->history.listed_at)
        start_walk(listing, listing->relist ? WALK_RELIST : WALK_LOAD, now);
    else if (relist_due_at(listing) <= now)
        start_walk(listing, WALK_RELIST, now);
    else
        start_walk(listing, sweep_due_at(listing) <= now ? sweep_kind(listing) : WALK_RECENT, now);
}

void listing_observe(struct listing *listing, struct slice object, int64_t created)
{
    struct walk *walk = &listing->walk;

    walk->newest = MAX(walk->newest, created);
    allowance_charge(listing);
    if (listing->walk.kind == WALK_SWEEP && walk->requests <= CHEAP_WALK) {
        AUTO_FREE char *text = xstrndup(object.data, object.size);

        walk->digest = (int64_t)(((uint64_t)walk->digest + text_hash(0, text)) & INT32_MAX);
    }
}

/* A walk that reached the present puts off the next sweep, and for longer if it found nothing. */
static void note_sweep(struct history *history, const struct walk *walk)
{
    bool changed = walk->kind == WALK_LOAD || walk->newest > history->swept_at ||
                   (walk->kind == WALK_SWEEP && history->digest && walk->digest != history->digest);

    history->sweep_interval = changed
                                  ? SHORTEST_SWEEP_INTERVAL
                                  : MIN(MAX(history->sweep_interval * 2, SHORTEST_SWEEP_INTERVAL),
                                        LONGEST_SWEEP_INTERVAL);
    history->swept_at = walk->stamp;
    history->scan = walk->scan;
    if (walk->purpose == SWEEP_DEEP)
        history->deep_at = walk->stamp;
}

static void finish_timers(struct listing *listing)
{
    const struct walk *walk = &listing->walk;
    int64_t pause = MIN(MIN(walk->requests - 1, DAY) * TIMER_PAUSE, DAY);
    struct account *account = listing->account;

    if (timer_due_at(listing) == NO_BOUND)
        return;
    timers_finish(&account->timers, listing->root, walk->stamp,
                  walk->purpose == SWEEP_TIMER ? pause : 0);
    account->changed = true;
    account->reschedules |= timer_due_at(listing) <= walk->stamp;
}

/* A walk that stands in for a connected account's events must also cover what they imply. */
static void cover_platform_rows(struct listing *listing)
{
    struct account *account = listing->account;

    if (!account->connected || !account->coverage[0].denied || listing->relist ||
        listing->walk.stamp <= listing->backfill->assumed_at)
        return;
    listing->backfill->assumed_at = listing->walk.stamp;
    implied_assume_events(account, listing_through(listing), listing->walk.stamp);
}

void listing_end_walk(struct listing *listing)
{
    struct history *history = &listing->history;
    const struct walk *walk = &listing->walk;
    enum walk_kind kind = listing->walk.kind;

    cover_platform_rows(listing);
    if (walk->purpose != SWEEP_TIMER)
        note_sweep(history, walk);
    finish_timers(listing);
    if (kind == WALK_SWEEP)
        history->digest = walk->digest;
    if (kind != WALK_RECENT) {
        history->listed_at = walk->stamp;
        history->checked_at = history->spared_at < walk->stamp ? 0 : history->checked_at;
        history->cost = walk->requests + listing->fetches.requests;
    }
    fetches_hand_over(&listing->fetches, &listing->account->event_fetches);
    listing_take_dropped(listing);
    if (kind != WALK_RECENT && walk->stamp >= history->lost_at) {
        history->lost_at = history->lost_through = 0;
        retry_clear(&listing->owed_relist);
    } else if (listing->owed_relist.since) {
        retry_put_off(&listing->owed_relist, listing->account->reader, DAY);
    }
    listing->fetches.requests = 0;
    listing->walk.kind = WALK_NONE;
    /* Events may have been lost during the walk, or a full scan requested. */
    listing->account->reschedules |= listing_due_at(listing) == 0;
    listing->backfill->has_listed |= kind == WALK_LOAD || kind == WALK_RELIST;
    listing_save(listing);
    if (kind == WALK_LOAD || kind == WALK_RELIST)
        listing_announce(listing);
}

static void owe_relist(struct backfill *backfill, const struct dropped_fetch *dropped)
{
    struct account *account = backfill->account;
    int64_t through = dropped->through;
    struct listing *listing;

    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0; !listing->relist && i < listing->stream_count; i++) {
            struct history *history = &listing->history;

            if (listing->streams[i].blocked ||
                !resource_descends_from(listing->streams[i].resource, dropped->resource))
                continue;
            history->lost_through =
                history->lost_at ? MIN(history->lost_through, through) : through;
            history->lost_at = MAX(reader_now(account->reader), listing->walk.stamp + 1);
            if (!listing->owed_relist.since)
                listing->owed_relist = (struct retry){.since = reader_now(account->reader),
                                                      .cause = json_incref(dropped->cause)};
            listing->changed = account->reschedules = true;
        }
}

void listings_owe_relists(struct backfill *backfill, struct fetch_queue *fetches)
{
    for (size_t i = 0; i < fetches->dropped_count; i++)
        owe_relist(backfill, &fetches->dropped[i]);
    fetches_clear_dropped(fetches);
}

void listing_take_dropped(struct listing *listing)
{
    struct fetch_queue *fetches = &listing->fetches;

    if (!listing->relist) {
        listings_owe_relists(listing->backfill, fetches);
        return;
    }
    for (size_t i = 0; i < fetches->dropped_count; i++)
        listing_block(listing, fetches->dropped[i].resource, fetches->dropped[i].cause);
    fetches_clear_dropped(fetches);
}

double listing_idle_reads(const struct listing *listing)
{
    const struct history *history = &listing->history;
    enum walk_kind sweep = sweep_kind(listing);
    double month = 30.0 * DAY, cost = (double)history->cost;
    double sweeps = sweep == WALK_NONE ? 0 : month / LONGEST_SWEEP_INTERVAL;

    if (listing->relist || !history->listed_at || !is_relisted_regularly(listing))
        return 0;
    if (sweep == WALK_SWEEP)
        return cost *
               MAX(sweeps, month / (double)listing->account->reader->config.reconcile_interval);
    return sweeps + cost * month / (double)listing->account->reader->config.reconcile_interval;
}
