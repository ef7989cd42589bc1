#include "connectors/stripe/events/poller.h"

#include "common/json.h"
#include "connectors/stripe/core/change_fetch.h"
#include "connectors/stripe/core/change_state.h"
#include "connectors/stripe/core/fetch.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/events/poll_state.h"

#include <math.h>
#include <sys/param.h>

/* An idle account is polled 7,200 times a month, of the 10,000 reads that Stripe allots it. */
static const double SHORTEST_INTERVAL = 5, LONGEST_INTERVAL = 360, INTERVAL_GROWTH = 1.5;
/* Beside a backlog's requests, more polls for news cost next to nothing. */
static const double BACKLOG_INTERVAL = 2;
/* News goes first, except in one turn of this many, so that it cannot starve a backlog. */
enum { BACKLOG_TURN = 4 };

static struct reader *reader_of(const struct events *events)
{
    return events->account->reader;
}

void events_init(struct events *events, struct account *account,
                 int64_t *(*listed_at)(const void *context), const void *context)
{
    const json_t *state = json_object_get(account->stored, GLOBAL_STATE_KEY);

    *events = (struct events){
        .interval = json_number_or(state, "poll_interval", SHORTEST_INTERVAL / INTERVAL_GROWTH),
        .polled_ms = json_int_or(state, "polled_ms", 0),
        .account = account,
        .listed_at = listed_at,
        .context = context,
    };
    account->changes = changes_new(account);
    changes_restore(account->changes, state);
    event_dedup_from_json(&events->dedup, json_object_get(state, "known"));
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        poller_init(&events->pollers[v2], events, v2, state);
}

void events_release(struct events *events)
{
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        poller_release(&events->pollers[v2]);
    event_dedup_release(&events->dedup);
    changes_free(events->account->changes);
    events->account->changes = NULL;
}

void events_save(const struct events *events, json_t *state, bool brief)
{
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        poller_save(&events->pollers[v2], state);
    json_object_set_new(state, "poll_interval", json_real(round(events->interval * 10) / 10));
    json_object_set_new(state, "polled_ms", json_integer(events->polled_ms));
    if (events->dedup.count || events->dedup.forgotten)
        json_object_set_new(state, "known", event_dedup_to_json(&events->dedup, brief));
    changes_save(events->account->changes, state);
}

void events_rewind(struct events *events, int64_t after)
{
    struct poller *poller = &events->pollers[0];
    int64_t start = MAX(after + 1, reader_now(reader_of(events)) - EVENT_RETENTION + HOUR);
    int64_t cursor = start + reader_of(events)->config.events_overlap;

    poller_set_cursor(poller,
                      poller->coverage->cursor ? MIN(poller->coverage->cursor, cursor) : cursor);
    poller->reads_overlap = true;
    /* Forget the events that are to be replayed, or they would be skipped as repeats. */
    while (events->dedup.count && events->dedup.events[events->dedup.count - 1].created >= start)
        events->dedup.count--;
}

void events_start_poll(struct events *events)
{
    events->polled_ms = clock_wall_ms();
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++) {
        struct poller *poller = &events->pollers[v2];
        struct event_chain *chain;

        poller->head.is_active = poller->enabled;
        TAILQ_FOREACH (chain, &poller->chains, link)
            chain->is_active = poller->enabled;
        poller_update_coverage(poller);
    }
}

bool events_await_poll(const struct events *events)
{
    return events->pollers[0].head.is_active || events->pollers[1].head.is_active;
}

bool events_are_polling(const struct events *events)
{
    return events_await_poll(events) || poller_has_active_chains(&events->pollers[0]) ||
           poller_has_active_chains(&events->pollers[1]);
}

static bool has_fetch_from_before(const struct fetch_queue *fetches, int64_t through)
{
    const struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &fetches->pending, link)
        if (!fetch->given_up && fetch->through < through)
            return true;
    return false;
}

bool events_are_catching_up(const struct events *events)
{
    const struct account *account = events->account;
    int64_t through = events->first_polled_at - 1;

    if (events_have_backlog(events) && account->coverage[0].cursor <= through)
        return true;
    /* One slow object, or one parent's many children, can take as long as a backlog. */
    return has_fetch_from_before(&account->event_fetches, through) ||
           (changes_are_active(account->changes) &&
            changes_through(account->changes, NULL) < through);
}

static double events_poll_interval(const struct events *events)
{
    if (!events->pollers[0].enabled)
        return INFINITY;
    if (reader_of(events)->config.poll_interval > 0)
        return reader_of(events)->config.poll_interval;
    return events_have_backlog(events) ? BACKLOG_INTERVAL
                                       : fmax(events->interval, SHORTEST_INTERVAL);
}

double events_poll_due_in(const struct events *events)
{
    double elapsed = (double)(clock_wall_ms() - events->polled_ms) / 1000;
    double interval = events_poll_interval(events);
    int64_t wanted_after_ms = reader_of(events)->poll_by_ms - events->polled_ms;

    if (wanted_after_ms > 0 && isfinite(interval))
        interval = fmin(interval, (double)wanted_after_ms / 1000);
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++) {
        const struct retry *refusal = poller_refusal(&events->pollers[v2]);

        if (events->pollers[v2].enabled && retry_is_owed(refusal))
            interval =
                fmin(interval,
                     fmax(elapsed + (double)(refusal->due - reader_now(reader_of(events))), 1));
    }
    /* A clock that was set back must not put the poll off. */
    return elapsed < 0 && isfinite(interval) ? 0 : fmax(interval - elapsed, 0);
}

double events_longest_interval(const struct events *events)
{
    const struct stripe_config *config = &reader_of(events)->config;

    return config->poll_events
               ? (config->poll_interval > 0 ? config->poll_interval : LONGEST_INTERVAL)
               : INFINITY;
}

double events_idle_reads(const struct events *events)
{
    return 30.0 * DAY / events_longest_interval(events) *
           (events->pollers[0].enabled + events->pollers[1].enabled);
}

double events_shortest_interval(void)
{
    return SHORTEST_INTERVAL;
}

double events_interval_after_quiet(double interval)
{
    return fmin(interval * INTERVAL_GROWTH, LONGEST_INTERVAL);
}

static void adapt_interval(struct events *events)
{
    if (!events->has_polled || events_await_poll(events))
        return;
    events->interval =
        events->saw_news ? SHORTEST_INTERVAL : events_interval_after_quiet(events->interval);
    events->has_polled = events->saw_news = false;
    events->account->changed = true;
}

static bool pump_news(struct events *events)
{
    return changes_pump(events->account->changes, LANE_NEWS) ||
           fetches_pump(&events->account->event_fetches);
}

static bool pump_backlog(struct events *events)
{
    return (!events_are_backed_up(events) &&
            (poller_pump_chains(&events->pollers[0]) || poller_pump_chains(&events->pollers[1]))) ||
           changes_pump(events->account->changes, LANE_BACKLOG);
}

bool events_pump(struct events *events)
{
    struct client *client = reader_of(events)->client;
    int64_t requests = client_counts(client).requests;

    adapt_interval(events);
    if (poller_pump_head(&events->pollers[0]) || poller_pump_head(&events->pollers[1]))
        return true;

    bool has_moved = events->turn % BACKLOG_TURN ? pump_news(events) || pump_backlog(events)
                                                 : pump_backlog(events) || pump_news(events);

    events->turn += client_counts(client).requests > requests;
    return has_moved;
}

bool events_are_active(const struct events *events)
{
    bool polling = false;

    for (const struct poller *poller = events->pollers;
         poller < events->pollers + COUNT_OF(events->pollers); poller++)
        polling |= !poller->given_up &&
                   (poller->head.is_active ||
                    (poller_has_active_chains(poller) && !events_are_backed_up(events)));
    return polling || changes_are_active(events->account->changes) ||
           fetches_are_active(&events->account->event_fetches);
}

bool events_are_unfinished(const struct events *events)
{
    return fetches_are_unfinished(&events->account->event_fetches) || events_are_polling(events) ||
           changes_are_unfinished(events->account->changes);
}

bool events_fix_start(struct events *events, int64_t now)
{
    for (size_t v2 = 0; now && v2 < COUNT_OF(events->pollers); v2++) {
        struct poller *poller = &events->pollers[v2];

        if (!poller->coverage->cursor && poller->enabled)
            return false;
        if (!poller->coverage->cursor && poller->needed) {
            poller_set_cursor(poller, now);
            events->account->changed = true;
        }
    }
    return now != 0;
}
