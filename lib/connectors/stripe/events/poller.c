#include "connectors/stripe/events/poller.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/fetch.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

enum {
    RETENTION = 30 * DAY - HOUR, /* for how long Stripe is sure to keep an event */
    RESTART_LIMIT = 3,
    PUSH_MEMORY = 5 * MINUTE,   /* an older pushed event leads to a fetch */
    SWEEP_AFTER = 5 * MINUTE,   /* of refusals; polling closes a shorter gap more cheaply */
    BUSY_SECONDS = 15 * MINUTE, /* after an event, until polls are back at their longest interval */
};
/* An idle account is polled 7,200 times a month, of the 10,000 reads that Stripe allots it. */
static const double SHORTEST_INTERVAL = 5, LONGEST_INTERVAL = 360, INTERVAL_GROWTH = 1.5;
static const char *const list_paths[] = {"/v1/events", "/v2/core/events"};
static const char *const cursor_keys[] = {"events_cursor", "v2_events_cursor"};
static const char *const poll_keys[] = {"poll", "v2_poll"};

static struct reader *reader_of(const struct events *events)
{
    return events->account->reader;
}

static int64_t poll_start(const struct poller *poller)
{
    return poller->coverage->cursor - reader_of(poller->events)->config.events_overlap;
}

static void forget_position(struct poller *poller)
{
    free(poller->after);
    poller->after = NULL;
    poller->began = poller->second = poller->unsure_second = 0;
    json_object_clear(poller->newest);
}

static void end_poll(struct poller *poller)
{
    struct events *events = poller->events;

    forget_position(poller);
    poller->polling = false;
    events->account->changed = true;
    reader_of(events)->report_is_stale = true;
    if (events->pollers[!poller->v2].polling)
        return;
    events->interval = events->saw_news
                           ? SHORTEST_INTERVAL
                           : fmin(events->interval * INTERVAL_GROWTH, LONGEST_INTERVAL);
    events->saw_news = false;
}

static void take_page(struct poller *poller, const struct reply *reply)
{
    struct events *events = poller->events;
    struct account *account = events->account;
    /* The first request only gets Stripe's time, from which events are then followed. */
    bool first = !poller->coverage->cursor;

    if (!poller->began)
        poller->began = reply->stamp + 1;
    /* Use the current clock, in case it has jumped since the request was sent. */
    if (!first && poll_start(poller) < client_stamp(account->reader->client) - RETENTION)
        account_note_lost_events(account, poller->began);
    account->changed = true;
    if (!first)
        events_apply_page(poller, reply->page.objects);
    if (!first && reply->page.has_more) {
        free(poller->after);
        poller->after = slice_text(reply->page.cursor);
        return;
    }
    poller->coverage->cursor = poller->began;
    poller->restarts = 0;
    poller->page_size = PAGE_SIZE;
    poller->coverage->denied = poller->request.is_suspect = false;
    retry_clear(&poller->retry);
    event_dedup_forget_before(&events->dedup, poll_start(poller) - PUSH_MEMORY);
    end_poll(poller);
}

void events_explain_refusal(struct error *warning, const char *account_id, const json_t *cause)
{
    error_set(warning, ERROR_BLOCKED, "events_refused",
              "the Events of %s cannot be read, so changes are found late, by listing streams "
              "again: %s",
              account_id, json_text_or(cause, "message", ""));
    error_hint(warning, "%s",
               text_equal(json_text(cause, "code"), "stripe_denied")
                   ? "give the key permission to read Events"
                   : "they are asked for again at each poll");
}

/* The cursor stays, so the first poll that works again misses nothing and needs no re-list. */
static void take_refusal(struct poller *poller, const struct reply *reply)
{
    struct account *account = poller->events->account;
    int64_t now = reader_now(account->reader);
    bool was_owed = retry_is_owed(&poller->retry);
    struct error warning;

    /* v2 page tokens expire, and Stripe does not always say that the cursor is at fault. */
    if (poller->retry.since && reply->outcome == OUTCOME_REFUSED)
        forget_position(poller);
    retry_note(&poller->retry, account->reader, reply, HOUR);
    poller->coverage->cursor = poller->coverage->cursor ? poller->coverage->cursor : now + 1;
    account->changed = account->reader->report_is_stale = true;
    if (poller->retry.is_awaited)
        return;
    if (!was_owed) {
        events_explain_refusal(&warning, account->id, poller->retry.cause);
        sink_log(account->reader->request->sink, LOG_WARN, "%s; %s", warning.message, warning.hint);
    }
    poller->coverage->denied |= now - poller->retry.since >= SWEEP_AFTER ||
                                (reply->outcome == OUTCOME_DENIED && account->must_catch_up);
    account->reschedules |= poller->coverage->denied;
    poller->page_size = PAGE_SIZE;
    end_poll(poller);
}

static void poll_done(void *owner, const struct reply *reply)
{
    struct poller *poller = owner;

    if (reply->outcome == OUTCOME_OK) {
        take_page(poller, reply);
    } else if (poller->after && reply_blames_cursor(reply) && ++poller->restarts < RESTART_LIMIT) {
        forget_position(poller);
    } else if (reply->outcome == OUTCOME_BROKEN && poller->coverage->cursor &&
               poller->page_size > 1) {
        poller->page_size /= 4;
        poller->request.is_suspect = true;
    } else if (account_take_failure(poller->events->account, reply)) {
        if (reply_blames_cursor(reply))
            forget_position(poller);
        poller->given_up = true;
    } else {
        take_refusal(poller, reply);
    }
}

static bool selects_v2(const struct reader *reader)
{
    for (size_t i = 0; i < reader->resources->count; i++)
        if (reader->selections[i].stream && reader->resources->all[i].v2)
            return true;
    return false;
}

void events_init(struct events *events, struct account *account)
{
    const json_t *state = json_object_get(account->stored, GLOBAL_STATE_KEY);

    *events = (struct events){
        .interval = json_number_or(state, "poll_interval", SHORTEST_INTERVAL / INTERVAL_GROWTH),
        .polled_ms = json_int_or(state, "polled_ms", 0),
        .account = account,
    };
    event_dedup_from_json(&events->dedup, json_object_get(state, "known"));
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++) {
        struct poller *poller = &events->pollers[v2];
        bool needed = !v2 || selects_v2(account->reader);
        const json_t *poll = needed ? json_object_get(state, poll_keys[v2]) : NULL;

        *poller = (struct poller){
            .events = events,
            .v2 = v2,
            .needed = needed,
            .enabled = account->reader->polls && needed,
            .coverage = &account->coverage[v2],
            .began = json_int_or(poll, "began", 0),
            .after = xstrdup(json_text(poll, "after")),
            .second = json_int_or(poll, "second", 0),
            .unsure_second = json_int_or(poll, "second", 0),
            .newest = json_object(),
            .page_size = PAGE_SIZE,
            .request = {.done = poll_done, .owner = poller},
        };
        poller->coverage->cursor = needed ? json_time_or(state, cursor_keys[v2], 0) : 0;
        poller->coverage->denied = json_flag_or(poll, "denied", false);
        retry_from_json(&poller->retry, json_object_get(poll, "retry"), NULL);
        poller->polling = poller->enabled && poller->after;
    }
}

void events_release(struct events *events)
{
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++) {
        client_cancel(reader_of(events)->client, &events->pollers[v2].request);
        retry_clear(&events->pollers[v2].retry);
        free(events->pollers[v2].after);
        json_decref(events->pollers[v2].newest);
    }
    event_dedup_release(&events->dedup);
}

void events_save(const struct events *events, json_t *state, bool brief)
{
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++) {
        const struct poller *poller = &events->pollers[v2];

        if (poller->coverage->cursor)
            json_object_set_new(state, cursor_keys[v2], json_integer(poller->coverage->cursor));
        if (poller->after || poller->coverage->denied || poller->retry.since)
            json_object_set_new(
                state, poll_keys[v2],
                json_pack("{sI ss* sI sb so*}", "began", (json_int_t)poller->began, "after",
                          poller->after, "second", (json_int_t)poller->second, "denied",
                          poller->coverage->denied, "retry", retry_to_json(&poller->retry, true)));
    }
    json_object_set_new(state, "poll_interval", json_real(round(events->interval * 10) / 10));
    json_object_set_new(state, "polled_ms", json_integer(events->polled_ms));
    if (events->dedup.count || events->dedup.forgotten)
        json_object_set_new(state, "known", event_dedup_to_json(&events->dedup, brief));
}

void events_rewind(struct events *events, int64_t after)
{
    struct poller *poller = &events->pollers[0];
    int64_t start = MAX(after + 1, reader_now(reader_of(events)) - RETENTION + HOUR);
    int64_t cursor = start + poller->coverage->cursor - poll_start(poller);

    forget_position(poller);
    poller->coverage->cursor =
        poller->coverage->cursor ? MIN(poller->coverage->cursor, cursor) : cursor;
    /* Forget the events that are to be replayed, or they would be skipped as repeats. */
    while (events->dedup.count && events->dedup.events[events->dedup.count - 1].created >= start)
        events->dedup.count--;
}

void events_start_poll(struct events *events)
{
    events->polled_ms = clock_wall_ms();
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        events->pollers[v2].polling |= events->pollers[v2].enabled;
}

static double events_poll_interval(const struct events *events)
{
    if (!events->pollers[0].enabled)
        return INFINITY;
    return reader_of(events)->config.poll_interval > 0 ? reader_of(events)->config.poll_interval
                                                       : fmax(events->interval, SHORTEST_INTERVAL);
}

double events_poll_due_in(const struct events *events)
{
    double elapsed = (double)(clock_wall_ms() - events->polled_ms) / 1000;
    double interval = events_poll_interval(events);
    int64_t wanted_after_ms = reader_of(events)->poll_by_ms - events->polled_ms;

    if (wanted_after_ms > 0 && isfinite(interval))
        interval = fmin(interval, (double)wanted_after_ms / 1000);
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        if (events->pollers[v2].enabled && events->pollers[v2].retry.since)
            interval = fmin(interval, elapsed + (double)(events->pollers[v2].retry.due -
                                                         reader_now(reader_of(events))));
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

static bool send_poll(struct poller *poller)
{
    struct account *account = poller->events->account;
    struct endpoint endpoint = account_endpoint(account, list_paths[poller->v2], ANSWER_LIST);
    AUTO_BUFFER struct buffer path = {0};

    if (!poller->polling || poller->given_up ||
        (poller->retry.is_awaited && !retry_is_due(&poller->retry, account->reader)) ||
        !client_admit(account->reader->client, &poller->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    path_add_number(&path, "limit",
                    !poller->coverage->cursor
                        ? 1
                        : MIN(poller->page_size, poller->v2 ? V2_PAGE_SIZE : PAGE_SIZE));
    if (poller->coverage->cursor)
        path_add_created(&path, poller->v2, "gte", poll_start(poller));
    path_continue(&path, poller->v2, poller->after);
    client_send(account->reader->client, &poller->request, &endpoint, path.data);
    /* The first page of a poll at a fixed interval is one of the idle reads. */
    account->reader->change_reads +=
        poller->after ||
        (account->reader->config.poll_interval <= 0 &&
         poller->events->account->last_event_at + BUSY_SECONDS > poller->coverage->cursor &&
         poller->events->account->last_event_at);
    return true;
}

bool events_pump(struct events *events)
{
    return fetches_pump(&events->account->event_fetches) ||
           (!events_are_backed_up(events) &&
            (send_poll(&events->pollers[0]) || send_poll(&events->pollers[1])));
}

bool events_are_active(const struct events *events)
{
    bool polling = false;

    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers); v2++)
        polling |= events->pollers[v2].polling && !events->pollers[v2].given_up;
    return fetches_are_active(&events->account->event_fetches) ||
           (polling && !events_are_backed_up(events));
}

bool events_are_unfinished(const struct events *events)
{
    return fetches_are_unfinished(&events->account->event_fetches) || events->pollers[0].polling ||
           events->pollers[1].polling;
}

bool events_fix_start(struct events *events, int64_t now)
{
    for (size_t v2 = 0; now && v2 < COUNT_OF(events->pollers); v2++) {
        struct poller *poller = &events->pollers[v2];

        if (!poller->coverage->cursor && poller->enabled)
            return false;
        if (!poller->coverage->cursor && poller->needed) {
            poller->coverage->cursor = now;
            events->account->changed = true;
        }
    }
    return now != 0;
}
