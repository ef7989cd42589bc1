#include "connectors/stripe/account.h"

#include "common/clock.h"
#include "common/json.h"

#include <math.h>
#include <sys/param.h>

/* A round that is due waits this long at most for a poll, to share its run. */
enum { ROUND_SLACK = 6 * MINUTE };
/* A true stamp is at most this many seconds ahead of the last whole second by Stripe's clock. */
enum { CLOCK_SLACK = 3 };

struct endpoint account_endpoint(const struct account *account, const char *path,
                                 enum answer_kind answer)
{
    return (struct endpoint){account->id, account->connected, path, answer};
}

static void take_revocation(struct account *account, const struct reply *reply)
{
    if (account->revoked)
        return;
    if (!account->revocation.since)
        sink_log(account->reader->request->sink, LOG_WARN,
                 "%s is not synced, and its rows stay as they are: %s", account->id,
                 reply->error.message);
    retry_note(&account->revocation, account->reader, reply, 6 * HOUR);
    account->revoked = account->changed = true;
    /* One that the pipeline names is owed until it is taken out of the list. */
    account->has_left = account->asks_platform =
        json_text(account->reader->config, "connected_accounts") != NULL;
}

static void platform_done(void *owner, const struct reply *reply)
{
    struct account *account = owner;

    account->asks_platform = false;
    account->has_left = reply->outcome == OUTCOME_NO_ACCOUNT || reply->outcome == OUTCOME_GONE;
    account->changed = true;
}

/* Tells an account that has left from one that the key cannot reach. */
static bool ask_platform(struct account *account)
{
    struct client *client = account->reader->client;
    struct endpoint endpoint =
        account_endpoint(account->reader->platform, "/v1/accounts", ANSWER_OBJECT);

    if (!account->asks_platform || !client_admit(client, &account->platform_request, &endpoint))
        return false;

    AUTO_FREE char *path = xasprintf("%s/%s", endpoint.path, account->id);

    client_send(client, &account->platform_request, &endpoint, path);
    return true;
}

bool account_take_failure(struct account *account, const struct reply *reply)
{
    if (reply->outcome == OUTCOME_NO_ACCOUNT && account->connected) {
        take_revocation(account, reply);
        return true;
    }
    if (reply->outcome != OUTCOME_TRANSIENT && reply->outcome != OUTCOME_UNAUTHORIZED &&
        reply->outcome != OUTCOME_BAD_CURSOR)
        return false;
    reader_fail(account->reader, &reply->error, reply->outcome == OUTCOME_UNAUTHORIZED);
    return true;
}

void account_relist(struct account *account, int64_t before)
{
    if (before > account->relist_before)
        sink_log(account->reader->request->sink, LOG_WARN,
                 "events of %s may have been missed, so all streams are listed again", account->id);
    account->relist_before = MAX(account->relist_before, before);
    account->reschedules = true;
}

/* Any answer of Stripe's tells the time, even a refusal. */
static void clock_done(void *owner, const struct reply *reply)
{
    struct account *account = owner;

    account->needs_clock = false;
    if (reply->outcome != OUTCOME_OK)
        account_take_failure(account, reply);
}

static bool has_round_due(const struct account *account)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing_due_at(listing) <= reader_now(account->reader))
            return true;
    return false;
}

void account_init(struct account *account, struct reader *reader, const struct account_start *start)
{
    const json_t *state = json_object_get(start->stored, GLOBAL_STATE_KEY);
    bool connected = start->connected_id != NULL;

    *account = (struct account){
        .reader = reader,
        .id = connected ? start->connected_id : json_text_or(reader->config, "account_id", ""),
        .connected = connected,
        .created = connected ? 0 : json_int_or(reader->config, "account_created", 0),
        .stored = json_incref(start->stored),
        .clock_request = {.done = clock_done, .owner = account},
        .platform_request = {.done = platform_done, .owner = account},
        .serial = json_int_or(state, "serial", 0),
        .highest_stamp = json_int_or(state, "highest_stamp", 0),
        .relist_before = json_int_or(state, "relist_before", 0),
        .look = connected ? reader->platform->look : json_int_or(state, "look", 0) + start->looks,
        .retries = connected
                       ? reader->platform->retries
                       : json_int_or(state, "retries", 0) + reader->request->options->retry_streams,
        .must_catch_up = !reader->request->options->scheduled &&
                         !reader->request->options->follow && !reader->request->options->pushed,
    };
    account->retries_now = start->looks || account->retries > json_int_or(state, "retries", 0);
    retry_from_json(&account->revocation, json_object_get(start->stored, "revocation"), NULL);
    TAILQ_INIT(&account->listings);
    events_init(&account->events, account, state);
    listings_plan(account, NULL);
    errands_prune(&account->events.scope);
    if (account->retries_now)
        listings_retry_now(account);
    if (reader->request->options->replays && !connected)
        events_rewind(&account->events, reader->request->options->replay_after);
    if (start->for_pushes && !reader->job && !has_round_due(account) &&
        events_poll_due_in(&account->events) > 0)
        return;
    events_start_poll(&account->events);
}

void account_release(struct account *account)
{
    for (struct listing *listing; (listing = TAILQ_FIRST(&account->listings));) {
        TAILQ_REMOVE(&account->listings, listing, link);
        listing_free(listing);
    }
    client_cancel(account->reader->client, &account->clock_request);
    client_cancel(account->reader->client, &account->platform_request);
    retry_clear(&account->revocation);
    events_release(&account->events);
    json_decref(account->stored);
}

json_t *account_state(const struct account *account, bool brief)
{
    json_t *state = json_object();

    json_set_nonzero(state, "serial", account->serial);
    json_set_nonzero(state, "highest_stamp", account->highest_stamp);
    json_set_nonzero(state, "relist_before", account->relist_before);
    json_set_nonzero(state, "look", account->look);
    json_set_nonzero(state, "retries", account->retries);
    events_save(&account->events, state, brief);
    return state;
}

void account_save_listings(struct account *account)
{
    struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing->changed)
            listing_save(listing);
}

/* No list is asked for until it is fixed from when the events will be followed. */
static bool can_list(struct account *account, int64_t now)
{
    for (size_t v2 = 0; now && v2 < COUNT_OF(account->events.pollers); v2++) {
        struct poller *poller = &account->events.pollers[v2];

        if (!poller->cursor && poller->enabled)
            return false;
        if (!poller->cursor && poller->needed) {
            poller->cursor = now;
            account->changed = true;
        }
    }
    return now != 0;
}

static void start_due_rounds(struct account *account, int64_t now)
{
    struct reader *reader = account->reader;
    /* Before the first load is over, a comparison would find that rows are missing. */
    bool starts_job = reader->job && !account->has_job && account_is_loaded(account);
    struct listing *listing;

    if (account->scheduled_at && !starts_job && !account->reschedules &&
        (account->scheduled_at == now || !reader->goes_on))
        return;
    if (starts_job) {
        listings_plan(account, reader->job);
        errands_retry_now(&account->events.scope);
    }
    account->has_job |= starts_job;
    account->scheduled_at = now;
    account->reschedules = false;
    account->stamp_at_start = account->highest_stamp;
    listings_retry(account);
    TAILQ_FOREACH (listing, &account->listings, link)
        listing_start_if_due(listing, now);
}

static bool pump_clock(struct account *account)
{
    struct endpoint endpoint = account_endpoint(account, "/v1/account", ANSWER_ANY);

    if (!account->needs_clock ||
        !client_admit(account->reader->client, &account->clock_request, &endpoint))
        return false;
    client_send(account->reader->client, &account->clock_request, &endpoint, endpoint.path);
    return true;
}

static bool listings_are_active(const struct account *account)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (account->scheduled_at && listing_is_active(listing))
            return true;
    return false;
}

/* While there is other work, polls keep their interval. A last one follows a long round. */
static void schedule_poll(struct account *account)
{
    struct events *events = &account->events;
    double due_in = events_poll_due_in(events);
    bool busy = listings_are_active(account);

    if (events->pollers[0].polling || events->pollers[1].polling)
        return;
    /* A connected account is closed between its polls. */
    if (!busy && !account->has_listed && (account->connected || !account->reader->goes_on))
        return;
    if (due_in > 0 && (busy || !account->has_listed)) {
        client_wake_at(account->reader->client, clock_monotonic() + due_in);
        return;
    }
    account->has_listed = false;
    events_start_poll(events);
}

bool account_pump(struct account *account)
{
    struct reader *reader = account->reader;
    int64_t now = client_stamp(reader->client);
    struct listing *listing;

    if (account->revoked)
        return ask_platform(account);
    account->needs_clock |= !account->connected && client_wants_second_opinion(reader->client);
    if (reader->only_events)
        return pump_clock(account) || events_pump(&account->events);
    if (now)
        record_queue_raise_ceiling(reader->queue, MAX(now, account->highest_stamp) + CLOCK_SLACK);
    if (can_list(account, now))
        start_due_rounds(account, now);
    schedule_poll(account);
    /* Without polls, the time has to be asked for. */
    account->needs_clock |=
        !now && !reader->polls && !reader->failed && (reader->job || has_round_due(account));
    if (pump_clock(account) || events_pump(&account->events))
        return true;
    /* Each page ends in a state, so more of them would overshoot the state limit. */
    if (!account->scheduled_at ||
        (int64_t)client_in_flight(reader->client) >= record_queue_states_left(reader->queue))
        return false;
    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing_pump(listing)) {
            /* The others go first next time. */
            TAILQ_REMOVE(&account->listings, listing, link);
            TAILQ_INSERT_TAIL(&account->listings, listing, link);
            return true;
        }
    return false;
}

bool account_is_active(const struct account *account)
{
    if (account->revoked)
        return account->asks_platform;
    return account->needs_clock || events_are_active(&account->events) ||
           listings_are_active(account);
}

bool account_is_unfinished(const struct account *account)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing_due_at(listing) == 0)
            return true;
    return events_are_unfinished(&account->events);
}

bool account_is_loaded(const struct account *account)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (!listing->job && !listing->history.listed_at && !listing_is_skipped(listing) &&
            !listing_is_refused(listing))
            return false;
    return true;
}

bool account_has_done_job(const struct account *account)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing->job && listing_due_at(listing) != NO_BOUND)
            return false;
    return account->has_job;
}

double account_due_in(const struct account *account, int64_t retry_due)
{
    double poll = events_poll_due_in(&account->events), soonest = INFINITY;
    int64_t now = reader_now(account->reader);
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        soonest = fmin(soonest, (double)(listing_due_at(listing) - now) + 1);
    /* Even with nothing due, a run tries skipped streams, and shows signs of life. */
    soonest = isfinite(poll) ? fmin(poll, fmax(soonest, 1) + ROUND_SLACK)
                             : fmin(fmax(soonest, 1), ROUND_SLACK);
    return fmin(soonest, fmax((double)(retry_due - now), 1));
}

const json_t *account_refusal_of_all(const struct account *account)
{
    const struct listing *listing, *first = TAILQ_FIRST(&account->listings);

    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing_has_readable_members(listing))
            return NULL;
    return first ? first->members->blocked : NULL;
}
