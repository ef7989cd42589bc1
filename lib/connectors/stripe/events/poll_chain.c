#include "connectors/stripe/events/poll_chain.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

enum {
    RESTART_LIMIT = 3,
    CHAIN_LIMIT = 2 * MOST_CHAINS, /* with those of later polls; then polls wait */
    PUSH_MEMORY = 5 * MINUTE,      /* an older pushed event leads to a fetch */
    SWEEP_AFTER = 5 * MINUTE,      /* of refusals; polling closes a shorter gap more cheaply */
    BUSY_SECONDS = 15 * MINUTE, /* after an event, until polls are back at their longest interval */
    LONG_OVERDUE = 10 * MINUTE,
};
static const char *const list_paths[] = {"/v1/events", "/v2/core/events"};

static struct account *account_of(const struct poller *poller)
{
    return poller->events->account;
}

struct event_chain *poller_add_chain(struct poller *poller, const struct event_chain *model)
{
    struct event_chain *chain = xmalloc(sizeof *chain);

    *chain = *model;
    chain->poller = poller;
    chain->is_active = true;
    chain->retry = (struct retry){0};
    chain->request = (struct request){0};
    TAILQ_INSERT_HEAD(&poller->chains, chain, link); /* newer events go first */
    poller->chain_count++;
    return chain;
}

void event_chain_release(struct event_chain *chain)
{
    client_cancel(account_of(chain->poller)->reader->client, &chain->request);
    retry_clear(&chain->retry);
    span_release(&chain->span);
    json_decref(chain->order.newest);
    chain->order = (struct event_order){0};
}

static void end_chain(struct poller *poller, struct event_chain *chain)
{
    event_chain_release(chain);
    TAILQ_REMOVE(&poller->chains, chain, link);
    poller->chain_count--;
    free(chain);
}

void poller_drop_chains(struct poller *poller)
{
    for (struct event_chain *chain = TAILQ_FIRST(&poller->chains), *next; chain; chain = next) {
        next = TAILQ_NEXT(chain, link);
        end_chain(poller, chain);
    }
}

static bool has_new_events(const struct event_chain *chain)
{
    return chain->new_from && chain->span.high >= chain->new_from;
}

void poller_update_coverage(struct poller *poller)
{
    const struct event_chain *chain;
    double pages = 0;

    poller->coverage->cursor = poller->polled_at;
    TAILQ_FOREACH (chain, &poller->chains, link)
        if (has_new_events(chain)) {
            poller->coverage->cursor = MIN(poller->coverage->cursor, chain->new_from);
            pages += chain->is_active && !poller->given_up ? span_pages_left(&chain->span) + 1 : 0;
        }
    /* Thin events do not say when their objects were created, so they share no pages. */
    if (!poller->v2)
        account_of(poller)->changes->events_ahead = pages * PAGE_SIZE;
}

void poller_set_cursor(struct poller *poller, int64_t cursor)
{
    poller_drop_chains(poller);
    late_events_release(&poller->late);
    poller->polled_at = cursor;
    poller->settled = cursor - account_of(poller)->reader->config.events_overlap;
    if (cursor)
        late_events_start(&poller->late, poller->settled, cursor);
    poller_update_coverage(poller);
}

bool poller_has_active_chains(const struct poller *poller)
{
    const struct event_chain *chain;

    TAILQ_FOREACH (chain, &poller->chains, link)
        if (chain->is_active)
            return true;
    return false;
}

const struct retry *poller_refusal(const struct poller *poller)
{
    const struct event_chain *chain;

    TAILQ_FOREACH (chain, &poller->chains, link)
        if (chain->retry.since)
            return &chain->retry;
    return &poller->head.retry;
}

bool events_have_backlog(const struct events *events)
{
    const struct changes *changes = events->account->changes;
    const struct dirty_stream *stream;

    TAILQ_FOREACH (stream, &changes->streams, link)
        if (!stream->given_up &&
            (stream->range_count || stream->lanes[LANE_BACKLOG].set.count >= PAGE_SIZE))
            return true;
    return changes->events_ahead > 0;
}

/* A page's events, and the times of its ends; those are 0 for v2, whose order is not promised. */
struct event_page {
    struct slice *events;
    size_t count;
    int64_t newest, oldest;
};

static int64_t time_of(struct slice event)
{
    return stripe_time_or(slice_get(event, "created"), 0);
}

static struct event_page split_page(const struct poller *poller, const struct reply *reply)
{
    struct event_page page = {0};

    for (struct slice rest = reply->page.objects, event; slice_next(&rest, &event);) {
        if (page.count % PAGE_SIZE == 0)
            page.events = xreallocarray(page.events, page.count + PAGE_SIZE, sizeof *page.events);
        page.events[page.count++] = event;
    }
    if (page.count && !poller->v2) {
        page.newest = time_of(page.events[0]);
        page.oldest = time_of(page.events[page.count - 1]);
    }
    return page;
}

/* Applies or compares the page's events, and moves the chain past them. False if it is over. */
static bool read_page(struct event_chain *chain, struct event_page *page, const struct reply *reply)
{
    struct poller *poller = chain->poller;
    struct account *account = account_of(poller);
    size_t applied = 0;

    /* Use the current clock, in case it has jumped since the request was sent. */
    if (chain->new_from && MAX(chain->span.low, chain->apply_from) <
                               client_stamp(account->reader->client) - EVENT_RETENTION)
        account_note_lost_events(account, chain->began);
    for (size_t i = 0; i < page->count; i++) {
        AUTO_FREE char *id = slice_text(slice_get(page->events[i], "id"));
        int64_t created = time_of(page->events[i]);

        if (!id || created < chain->span.low)
            continue;
        if (created < chain->apply_from) {
            late_events_compare(&poller->late, id, created);
            continue;
        }
        if (created < chain->count_to)
            late_events_count(&poller->late, id, created);
        /* Even an irrelevant event shows that the account is busy. */
        poller->events->saw_news |= chain->new_from && created > chain->new_from;
        page->events[applied++] = page->events[i];
    }
    account->changes->event_pages++;
    account->changes->lane = chain->lane;
    events_apply_page(poller->events, &chain->order, page->events, applied);
    account->changes->lane = LANE_NEWS;
    span_advance(&chain->span, reply->page.has_more ? slice_text(reply->page.cursor) : NULL,
                 page->newest, page->oldest);
    return reply->page.has_more && chain->span.high >= chain->span.low;
}

/* Adds a chain that reads these seconds a second time. */
static void read_again(struct poller *poller, int64_t low, int64_t high, int64_t count_to)
{
    poller_add_chain(poller, &(struct event_chain){.span = span_between(low, high),
                                                   .count_to = count_to,
                                                   .lane = LANE_BACKLOG,
                                                   .page_size = PAGE_SIZE});
}

/*
 * A poll's overlap is there for events that are listed late. On a busy account it holds many pages,
 * which every poll would read again. So a poll that follows closely on the last one stops at that
 * one's start, and each second is read once more when its overlap is over.
 */
static void take_first_page(struct poller *poller, struct event_page *page,
                            const struct reply *reply)
{
    struct events *events = poller->events;
    struct event_chain *head = &poller->head;
    int64_t overlap = account_of(poller)->reader->config.events_overlap;
    int64_t began = reply->stamp + 1, settled = poller->settled;
    int64_t settles = MAX(began - overlap, settled);
    bool is_whole = !reply->page.has_more || !page->oldest || poller->checks_late ||
                    poller->reads_overlap || poller->polled_at <= settles;
    bool has_many = reply->page.has_more && page->oldest >= poller->polled_at;

    head->began = began;
    head->new_from = poller->polled_at;
    head->apply_from = settled;
    head->count_to = is_whole ? settles : 0;
    head->lane = has_many && !events_have_backlog(events) ? LANE_BACKLOG : LANE_NEWS;
    head->span.low = is_whole ? head->span.gte : MIN(page->oldest + 1, poller->polled_at);
    head->span.high = MAX(began, page->newest);
    if (poller->checks_late)
        late_events_begin_check(&poller->late, began);
    if (is_whole) {
        poller->settled = settles;
    } else if (!poller->chain_count && settles - settled > overlap / 2) {
        read_again(poller, settled, settles - 1, settles);
        poller->settled = settles;
    }
    if (read_page(head, page, reply)) {
        poller_add_chain(poller, head);
        head->span = (struct span){0};
        head->order = (struct event_order){0};
    }
    poller->polled_at = began;
    poller->reads_overlap = false;
    events->first_polled_at = events->first_polled_at ? events->first_polled_at : began;
}

static void end_poll(struct poller *poller)
{
    poller->head.is_active = false;
    poller->head.page_size = PAGE_SIZE;
    poller->events->has_polled = true;
}

static bool is_late_check_due(const struct poller *poller)
{
    return !poller->chain_count && !events_have_backlog(poller->events) &&
           reader_now(account_of(poller)->reader) >= poller->late.due;
}

/*
 * Until Stripe has answered, its time is an estimate. If a long poll turns out to have missed the
 * check for late events, it starts again, or that check would soon read all its pages once more.
 * So does any poll if the check is long overdue, since the next run may be hours away.
 */
static bool starts_again(const struct event_chain *chain, const struct reply *reply)
{
    const struct poller *poller = chain->poller;

    return chain == &poller->head && poller->coverage->cursor && !poller->checks_late &&
           is_late_check_due(poller) &&
           (reply->page.has_more || reply->stamp >= poller->late.due + LONG_OVERDUE);
}

static void take_page(struct event_chain *chain, const struct reply *reply)
{
    struct poller *poller = chain->poller;
    struct event_page page = split_page(poller, reply);
    int64_t low, high;

    if (chain == &poller->head) {
        /* The first request only gets Stripe's time, from which events are then followed. */
        if (poller->coverage->cursor)
            take_first_page(poller, &page, reply);
        else
            poller_set_cursor(poller, reply->stamp + 1);
        event_chain_release(chain);
        chain->request.is_suspect = false;
        end_poll(poller);
    } else {
        poller->budget.pages++;
        /* A page that only repeats what came before a refusal does not show that it is over. */
        if (chain->span.cursor || (page.oldest && page.oldest < chain->span.high))
            retry_clear(&chain->retry);
        if (!read_page(chain, &page, reply))
            end_chain(poller, chain);
    }
    free(page.events);
    if (poller->late.is_checking && !poller->chain_count)
        while (late_events_take_difference(&poller->late, &low, &high))
            read_again(poller, low, high, 0);
    poller->coverage->denied &= poller_refusal(poller)->since != 0;
    event_dedup_forget_before(&poller->events->dedup, poller->settled - PUSH_MEMORY);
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

static void restart(struct event_chain *chain)
{
    span_restart(&chain->span);
    json_decref(chain->order.newest);
    chain->order = (struct event_order){0};
}

/* The cursor stays, so the first poll that works again misses nothing and needs no re-list. */
static void take_refusal(struct event_chain *chain, const struct reply *reply)
{
    struct poller *poller = chain->poller;
    struct account *account = account_of(poller);
    int64_t now = reader_now(account->reader);
    bool was_owed = retry_is_owed(poller_refusal(poller));
    struct error warning;

    /* v2 page tokens expire, and Stripe does not always say that the cursor is at fault. */
    if (chain->retry.since && chain->span.cursor && reply->outcome == OUTCOME_REFUSED)
        restart(chain);
    retry_note(&chain->retry, account->reader, reply, HOUR);
    if (!poller->coverage->cursor)
        poller_set_cursor(poller, now + 1);
    if (chain->retry.is_awaited)
        return;
    if (!was_owed) {
        events_explain_refusal(&warning, account->id, chain->retry.cause);
        sink_log(account->reader->request->sink, LOG_WARN, "%s; %s", warning.message, warning.hint);
    }
    poller->coverage->denied |= now - chain->retry.since >= SWEEP_AFTER ||
                                (reply->outcome == OUTCOME_DENIED && account->must_catch_up);
    account->reschedules |= poller->coverage->denied;
    chain->page_size = PAGE_SIZE;
    chain->is_active = false;
    if (chain == &poller->head)
        end_poll(poller);
}

static void page_done(void *owner, const struct reply *reply)
{
    struct event_chain *chain = owner;
    struct poller *poller = chain->poller;
    struct account *account = account_of(poller);
    bool blames_cursor = chain->span.cursor && reply_blames_cursor(reply);

    if (blames_cursor)
        restart(chain);
    if (reply->outcome == OUTCOME_OK) {
        if (!starts_again(chain, reply))
            take_page(chain, reply);
    } else if (blames_cursor && ++chain->restarts < RESTART_LIMIT) {
        account->changed = true;
    } else if (reply->outcome == OUTCOME_BROKEN && poller->coverage->cursor &&
               chain->page_size > 1) {
        chain->page_size /= 4;
        chain->request.is_suspect = true;
    } else if (account_take_failure(account, reply)) {
        poller->given_up = true;
    } else {
        take_refusal(chain, reply);
    }
    poller_update_coverage(poller);
    account->changed = account->reader->report_is_stale = true;
}

static bool admit(struct event_chain *chain, const struct endpoint *endpoint)
{
    struct reader *reader = account_of(chain->poller)->reader;

    return chain->is_active && !chain->poller->given_up &&
           (!chain->retry.is_awaited || retry_is_due(&chain->retry, reader)) &&
           client_admit(reader->client, &chain->request, endpoint);
}

static void send_page(struct event_chain *chain, const struct endpoint *endpoint)
{
    const struct poller *poller = chain->poller;
    int64_t limit = MIN(chain->page_size, poller->v2 ? V2_PAGE_SIZE : PAGE_SIZE);
    AUTO_BUFFER struct buffer path = {0};

    buffer_add_text(&path, endpoint->path);
    path_add_number(&path, "limit", poller->coverage->cursor ? limit : 1);
    if (poller->coverage->cursor)
        span_add_to_path(&chain->span, poller->v2, &path);
    chain->request.done = page_done;
    chain->request.owner = chain;
    client_send(account_of(poller)->reader->client, &chain->request, endpoint, path.data);
}

bool poller_pump_head(struct poller *poller)
{
    struct account *account = account_of(poller);
    struct endpoint endpoint = account_endpoint(account, list_paths[poller->v2], ANSWER_LIST);

    /* A later poll covers what this one would have. */
    if (poller->head.is_active && !poller->head.request.transfer &&
        poller->chain_count >= CHAIN_LIMIT)
        end_poll(poller);
    if (!admit(&poller->head, &endpoint))
        return false;
    poller->checks_late = is_late_check_due(poller);
    poller->head.span = (struct span){
        .gte = poller->checks_late ? MIN(poller->late.from, poller->settled) : poller->settled};
    send_page(&poller->head, &endpoint);
    /* A poll at a fixed interval is one of the idle reads. */
    account->reader->change_reads += account->reader->config.poll_interval <= 0 &&
                                     account->last_event_at &&
                                     account->last_event_at + BUSY_SECONDS > poller->polled_at;
    return true;
}

bool poller_pump_chains(struct poller *poller)
{
    struct account *account = account_of(poller);
    struct endpoint endpoint = account_endpoint(account, list_paths[poller->v2], ANSWER_LIST);
    struct event_chain *chain, *widest = NULL;
    size_t in_flight = 0;

    TAILQ_FOREACH (chain, &poller->chains, link) {
        if (admit(chain, &endpoint)) {
            send_page(chain, &endpoint);
            account->reader->change_reads++;
            return true;
        }
        in_flight += chain->request.transfer != NULL;
        if (!widest || span_pages_left(&chain->span) > span_pages_left(&widest->span))
            widest = chain;
    }
    if (!widest || in_flight < poller->chain_count || !span_can_split(&widest->span, in_flight) ||
        !split_is_affordable(&poller->budget) ||
        record_queue_is_congested(account->reader->queue) ||
        !client_has_slack(account->reader->client, &endpoint))
        return false;

    struct event_chain older = *widest;

    poller->budget.splits++;
    older.span = span_split(&widest->span, in_flight);
    older.order = (struct event_order){0};
    chain = poller_add_chain(poller, &older);
    TAILQ_REMOVE(&poller->chains, chain, link);
    TAILQ_INSERT_AFTER(&poller->chains, widest, chain, link);
    return true;
}
