#include "connectors/stripe/events/poll_request.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/events/poll_page.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

enum {
    RESTART_LIMIT = 3,
    LONG_OVERDUE = 10 * MINUTE,
    CHAIN_LIMIT = 2 * MOST_CHAINS, /* with those of later polls; then polls wait */
    SWEEP_AFTER = 5 * MINUTE,      /* of refusals; polling closes a shorter gap more cheaply */
    BUSY_SECONDS = 15 * MINUTE, /* after an event, until polls are back at their longest interval */
};

const char *const event_list_paths[] = {"/v1/events", "/v2/core/events"};

void events_explain_refusal(struct error *warning, const char *account_id, const json_t *cause)
{
    error_set(warning, ERROR_BLOCKED, "events_refused",
              "the Events of %s cannot be read, so changes are found late, by listing streams "
              "again: %s",
              account_id, json_text_or(cause, "message", ""));
    error_hint(warning, "%s",
               text_equal(json_text(cause, "code"), "stripe_denied")
                   ? "give the key permission to read Events"
                   : "syncd tries again at each poll");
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
    struct account *account = poller->events->account;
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
        poller_end_poll(poller);
}

/*
 * Until Stripe has answered, its time is an estimate. If a long poll turns out to have missed the
 * check for late events, it starts again, or that check would soon read all its pages once more.
 * So does any poll if the check is long overdue, since the next run may be hours away.
 */
static bool starts_again(const struct event_chain *chain, const struct reply *reply)
{
    const struct poller *poller = chain->poller;

    return chain == &poller->head && poller->coverage->cursor && !poller->reaches_back &&
           poller_owes_late_check(poller) &&
           (reply->page.has_more || reply->stamp >= poller->late.due + LONG_OVERDUE);
}

static void page_done(void *owner, const struct reply *reply)
{
    struct event_chain *chain = owner;
    struct poller *poller = chain->poller;
    struct account *account = poller->events->account;
    bool blames_cursor = chain->span.cursor && reply_blames_cursor(reply);

    if (blames_cursor)
        restart(chain);
    if (reply->outcome == OUTCOME_OK) {
        if (!starts_again(chain, reply))
            event_chain_take_page(chain, reply);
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
    struct reader *reader = chain->poller->events->account->reader;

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
    client_send(poller->events->account->reader->client, &chain->request, endpoint, path.data);
}

bool poller_pump_head(struct poller *poller)
{
    struct account *account = poller->events->account;
    struct endpoint endpoint = account_endpoint(account, event_list_paths[poller->v2], ANSWER_LIST);

    /* The poll waits for room. If Stripe refuses all chains, they are owed, and it is left out. */
    if (poller->head.is_active && !poller->head.request.transfer &&
        poller->chain_count >= CHAIN_LIMIT) {
        if (!poller_has_active_chains(poller))
            poller_end_poll(poller);
        return false;
    }
    if (!admit(&poller->head, &endpoint))
        return false;
    /* A run that may be the only one cannot wait to learn from Stripe's clock that a check is due.
     */
    poller->reaches_back = poller_owes_late_check(poller) || (poller->reads_overlap && !poller->v2);
    poller->head.span = (struct span){
        .gte = poller->reaches_back ? MIN(poller->late.from, poller->settled) : poller->settled};
    send_page(&poller->head, &endpoint);
    /* A poll at a fixed interval is one of the idle reads. */
    account->reader->change_reads += account->reader->config.poll_interval <= 0 &&
                                     account->last_event_at &&
                                     account->last_event_at + BUSY_SECONDS > poller->polled_at;
    return true;
}

bool poller_pump_chains(struct poller *poller)
{
    struct account *account = poller->events->account;
    struct endpoint endpoint = account_endpoint(account, event_list_paths[poller->v2], ANSWER_LIST);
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
