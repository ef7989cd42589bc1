#include "connectors/stripe/events/poll_page.h"

#include "common/text.h"
#include "connectors/stripe/events/apply.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

enum {
    BUSY_PAGES = 5,           /* in one overlap */
    PUSH_MEMORY = 5 * MINUTE, /* an older pushed event leads to a fetch */
};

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
    struct account *account = poller->events->account;
    int64_t overlap = account->reader->config.events_overlap;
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
    if (page->oldest >= chain->began - overlap && chain->began &&
        ++chain->overlap_pages >= BUSY_PAGES)
        poller->busy_until = MAX(poller->busy_until, chain->began + 2 * overlap);
    account->changes->event_pages++;
    account->changes->lane = chain->lane;
    events_apply_page(poller->events, &chain->order, page->events, applied);
    account->changes->lane = LANE_NEWS;
    span_advance(&chain->span, reply->page.has_more ? slice_text(reply->page.cursor) : NULL,
                 page->newest, page->oldest);
    return reply->page.has_more && chain->span.high >= chain->span.low;
}

/* Adds a chain that reads these seconds a second time. */
static struct event_chain *read_again(struct poller *poller, int64_t low, int64_t high)
{
    return poller_add_chain(poller, &(struct event_chain){.span = span_between(low, high),
                                                          .lane = LANE_BACKLOG,
                                                          .page_size = PAGE_SIZE});
}

bool poller_owes_late_check(const struct poller *poller)
{
    return !poller->chain_count && !events_have_backlog(poller->events) &&
           reader_now(poller->events->account->reader) >= poller->late.due;
}

static bool is_reading_before(const struct poller *poller, int64_t second)
{
    const struct event_chain *chain;

    TAILQ_FOREACH (chain, &poller->chains, link)
        if (chain->span.low < second)
            return true;
    return false;
}

/* Whether an earlier poll is still paging through its overlap, which reaches to this second. */
static bool is_reading_overlap(const struct poller *poller, int64_t second)
{
    const struct event_chain *chain;

    TAILQ_FOREACH (chain, &poller->chains, link)
        if (chain->is_active && chain->began && chain->count_to && chain->span.high >= second)
            return true;
    return false;
}

/* Reads the seconds whose overlap is over once more, in a few steps for each overlap. */
static void settle(struct poller *poller, int64_t settles)
{
    int64_t overlap = poller->events->account->reader->config.events_overlap;

    if (is_reading_before(poller, settles) || settles - poller->settled <= overlap / 2)
        return;

    struct event_chain *chain = read_again(poller, poller->settled, settles - 1);

    chain->count_to = poller->settled = settles;
    chain->holds = poller->read_to;
    poller->read_to = MAX(poller->read_to, settles);
}

/* Call it before `polled_at` moves. */
static void note_overlap(struct poller *poller, const struct event_page *page)
{
    struct overlap *overlap = &poller->overlap;

    *overlap = (struct overlap){.is_quiet = true};
    for (size_t i = 0; overlap->is_quiet && i < page->count; i++) {
        AUTO_FREE char *id = slice_text(slice_get(page->events[i], "id"));
        int64_t created = time_of(page->events[i]);
        bool comes_again = id && created >= poller->settled;

        overlap->is_quiet =
            created <= poller->polled_at && !(comes_again && overlap->count == OVERLAP_LIMIT);
        if (overlap->is_quiet && comes_again)
            overlap->events[overlap->count++] = (struct overlap_event){created, text_hash(0, id)};
    }
}

/*
 * A poll's overlap is there for events that are listed late. On a busy account it holds many pages,
 * which every poll would read again. A poll then stops at the last one's start, each second is read
 * once more when its overlap is over, and the cursor follows that second reading.
 */
static void take_first_page(struct poller *poller, struct event_page *page,
                            const struct reply *reply)
{
    struct events *events = poller->events;
    struct event_chain *head = &poller->head;
    int64_t began = reply->stamp + 1;
    int64_t settles =
        MAX(began - poller->events->account->reader->config.events_overlap, poller->settled);
    bool checks_late = poller->reaches_back && poller_owes_late_check(poller);
    bool is_whole = !reply->page.has_more || !page->oldest || checks_late ||
                    poller->reads_overlap || poller->polled_at <= settles ||
                    (began > poller->busy_until && !is_reading_overlap(poller, settles));
    bool has_many = reply->page.has_more && page->oldest >= poller->polled_at;
    /* After a pause, a poll's events are as old as the backlog that webhooks have brought. */
    bool follows_backlog = events_have_backlog(events) && began - poller->polled_at <= MINUTE;

    head->began = began;
    head->overlap_pages = 0;
    head->holds = poller->read_to;
    head->new_from = poller->polled_at;
    head->apply_from = poller->settled;
    head->count_to = is_whole ? settles : 0;
    head->lane = has_many && !follows_backlog ? LANE_BACKLOG : LANE_NEWS;
    head->span.low = checks_late ? head->span.gte
                     : is_whole  ? poller->settled
                                 : MIN(page->oldest + 1, poller->polled_at);
    head->span.high = MAX(began, page->newest);
    if (checks_late)
        late_events_begin_check(&poller->late, began);
    if (is_whole) {
        poller->settled = settles;
        poller->read_to = began;
    } else {
        settle(poller, settles);
    }
    if (read_page(head, page, reply)) {
        poller_add_chain(poller, head);
        head->span = (struct span){0};
        head->order = (struct event_order){0};
    }
    note_overlap(poller, page);
    poller->overlap.is_quiet &= is_whole;
    poller->polled_at = began;
    poller->reads_overlap = false;
    events->first_polled_at = events->first_polled_at ? events->first_polled_at : began;
}

void event_chain_take_page(struct event_chain *chain, const struct reply *reply)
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
        poller_end_poll(poller);
    } else {
        poller->budget.pages++;
        /* A page that only repeats what came before a refusal does not show that it is over. */
        if (chain->span.cursor || (page.oldest && page.oldest < chain->span.high))
            retry_clear(&chain->retry);
        if (!read_page(chain, &page, reply))
            poller_end_chain(poller, chain);
    }
    free(page.events);
    if (poller->late.is_checking && !poller->chain_count)
        while (late_events_take_difference(&poller->late, &low, &high))
            read_again(poller, low, high);
    poller->coverage->denied &= poller_refusal(poller)->since != 0;
    event_dedup_forget_before(&poller->events->dedup, poller->settled - PUSH_MEMORY);
}
