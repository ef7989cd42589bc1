#include "connectors/stripe/events/poll_chain.h"

#include "connectors/stripe/http/path.h"

#include <sys/param.h>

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
    client_cancel(chain->poller->events->account->reader->client, &chain->request);
    retry_clear(&chain->retry);
    span_release(&chain->span);
    json_decref(chain->order.newest);
    chain->order = (struct event_order){0};
}

void poller_end_chain(struct poller *poller, struct event_chain *chain)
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
        poller_end_chain(poller, chain);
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

    poller->coverage->cursor = poller->read_to;
    TAILQ_FOREACH (chain, &poller->chains, link) {
        if (chain->holds && chain->span.high >= chain->apply_from)
            poller->coverage->cursor = MIN(poller->coverage->cursor, chain->holds);
        if (has_new_events(chain) && chain->is_active && !poller->given_up)
            pages += span_pages_left(&chain->span) + 1;
    }
    /* Thin events do not say when their objects were created, so they share no pages. */
    if (!poller->v2)
        poller->events->account->changes->events_ahead = pages * PAGE_SIZE;
}

void poller_set_cursor(struct poller *poller, int64_t cursor)
{
    poller_drop_chains(poller);
    late_events_release(&poller->late);
    poller->polled_at = poller->read_to = cursor;
    poller->settled = cursor - poller->events->account->reader->config.events_overlap;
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

void poller_end_poll(struct poller *poller)
{
    poller->head.is_active = false;
    poller->head.page_size = PAGE_SIZE;
    poller->events->has_polled = true;
}
