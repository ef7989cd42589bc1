#include "connectors/stripe/sync/account_sync.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/events/probe_cursor.h"

#include <math.h>
#include <sys/param.h>

/* Any response from Stripe gives the time, even a refusal. */
static void clock_done(void *owner, const struct reply *reply)
{
    struct account_sync *sync = owner;

    sync->needs_clock = false;
    if (reply->outcome != OUTCOME_OK)
        account_take_failure(&sync->account, reply);
}

static bool has_walk_due(const struct account_sync *sync)
{
    return backfill_due_at(&sync->backfill) <= reader_now(sync->account.reader);
}

static int64_t *listed_at(const void *backfill)
{
    return backfill_listed_at(backfill);
}

static bool adopt_probes(struct events *events, const char *text)
{
    AUTO_JSON json_t *json = json_loads(text, 0, NULL);
    struct probe_cursor cursor;

    probe_cursor_parse(&cursor, json);
    return json && probe_cursor_adopt(&cursor, events);
}

void account_sync_init(struct account_sync *sync, struct reader *reader,
                       const struct account_sync *platform, const struct account_start *start)
{
    const struct run_request *options = reader->request->options;

    *sync = (struct account_sync){.clock_request = {.done = clock_done, .owner = sync}};
    account_init(&sync->account, reader, start);
    events_init(&sync->events, &sync->account, listed_at, &sync->backfill);
    if (options->probe_cursor && !platform)
        sync->follows_probes = adopt_probes(&sync->events, options->probe_cursor);
    backfill_init(&sync->backfill, &sync->account, platform ? &platform->backfill : NULL);
    if (options->replays && !platform)
        events_rewind(&sync->events, options->replay_after);
    else if (options->rewind_to && !platform)
        events_rewind(&sync->events, options->rewind_to - reader->config.events_overlap - 1);
    if (start->for_pushes && !reader->relist && !has_walk_due(sync) &&
        events_poll_due_in(&sync->events) > 0)
        return;
    events_start_poll(&sync->events);
}

void account_sync_release(struct account_sync *sync)
{
    client_cancel(sync->account.reader->client, &sync->clock_request);
    backfill_release(&sync->backfill);
    events_release(&sync->events);
    account_release(&sync->account);
}

json_t *account_sync_state(const struct account_sync *sync, bool brief)
{
    json_t *state = json_object();

    json_set_nonzero(state, "serial", sync->backfill.serial);
    if (json_object_size(sync->backfill.followed))
        json_object_set_new(state, "followed", json_deep_copy(sync->backfill.followed));
    account_save(&sync->account, state);
    events_save(&sync->events, state, brief);
    return state;
}

void account_sync_push(struct account_sync *sync, struct slice event)
{
    events_apply_pushed(&sync->events, event);
}

static bool pump_clock(struct account_sync *sync)
{
    struct endpoint endpoint = account_endpoint(&sync->account, "/v1/account", ANSWER_ANY);

    if (!sync->needs_clock ||
        !client_admit(sync->account.reader->client, &sync->clock_request, &endpoint))
        return false;
    client_send(sync->account.reader->client, &sync->clock_request, &endpoint, endpoint.path);
    return true;
}

/* A search waits for the poll to end, so that one serves all of the poll's events. */
static bool can_search(const struct account_sync *sync)
{
    return !events_are_polling(&sync->events) && copy_searches_are_active(&sync->account);
}

static bool pump_searches(struct account_sync *sync)
{
    return can_search(sync) && copy_searches_pump(&sync->account);
}

/* Polls keep their interval during other work. A last poll follows a load or a re-list. */
static void schedule_poll(struct account_sync *sync)
{
    struct events *events = &sync->events;
    double due_in = events_poll_due_in(events);
    bool busy = backfill_is_active(&sync->backfill) || events_are_catching_up(events);

    if (events_await_poll(events))
        return;
    /* A connected account is closed between its polls. */
    if (!busy && !sync->backfill.has_listed &&
        (sync->account.connected || !sync->account.reader->keeps_running))
        return;
    if (due_in > 0 && (busy || !sync->backfill.has_listed)) {
        client_wake_at(sync->account.reader->client, clock_monotonic() + due_in);
        return;
    }
    sync->backfill.has_listed = false;
    events_start_poll(events);
}

bool account_sync_pump(struct account_sync *sync)
{
    struct reader *reader = sync->account.reader;
    int64_t now = client_stamp(reader->client);

    if (sync->account.revoked)
        return account_ask_platform(&sync->account);
    sync->needs_clock |= !sync->account.connected && client_wants_health_check(reader->client);
    if (reader->only_events)
        return pump_clock(sync) || events_pump(&sync->events) || pump_searches(sync);
    if (now)
        record_queue_raise_ceiling(reader->queue,
                                   MAX(now, sync->account.highest_stamp) + CLOCK_SLACK);
    if (events_fix_start(&sync->events, now))
        backfill_start_due_walks(&sync->backfill, now);
    schedule_poll(sync);
    /* With polling off, Stripe's time takes a request of its own. */
    sync->needs_clock |=
        !now && !reader->polls && !reader->failed && (reader->relist || has_walk_due(sync));
    if (pump_clock(sync) || events_pump(&sync->events))
        return true;
    if (backfill_pump(&sync->backfill) || pump_searches(sync))
        return true;
    sync->account.has_loaded = sync->account.has_loaded && account_sync_is_unfinished(sync);
    return false;
}

bool account_sync_is_active(const struct account_sync *sync)
{
    if (sync->account.refetches)
        return true;
    if (sync->account.revoked)
        return sync->account.asks_platform;
    return sync->needs_clock || can_search(sync) || events_are_active(&sync->events) ||
           backfill_is_active(&sync->backfill);
}

bool account_sync_is_unfinished(const struct account_sync *sync)
{
    return backfill_is_unfinished(&sync->backfill) || events_are_unfinished(&sync->events) ||
           sync->account.copy_searches.count;
}

/*
 * How long an account that is not polled may rest with nothing due. The platform's runs show that
 * the pipeline is alive. A connected account is opened only to retry its skipped streams.
 */
static double longest_rest(const struct account_sync *sync, int64_t now)
{
    int64_t rest = sync->account.connected ? DAY : WALK_SLACK;
    const struct listing *listing;

    TAILQ_FOREACH (listing, &sync->backfill.listings, link)
        for (size_t i = 0; i < listing->stream_count; i++)
            if (listing->streams[i].blocked)
                rest = MIN(rest, listing->streams[i].blocked->due - now);
    return (double)MAX(rest, WALK_SLACK);
}

double account_sync_due_in(const struct account_sync *sync, int64_t retry_due)
{
    int64_t now = reader_now(sync->account.reader);
    double poll = events_poll_due_in(&sync->events);
    double soonest = fmax((double)(backfill_due_at(&sync->backfill) - now) + 1, 1);

    soonest =
        isfinite(poll) ? fmin(poll, soonest + WALK_SLACK) : fmin(soonest, longest_rest(sync, now));
    return fmin(soonest, fmax((double)(retry_due - now), 1));
}
