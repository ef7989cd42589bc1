#include "connectors/stripe/core/change_fetch.h"

#include "connectors/stripe/core/change_lookup.h"
#include "connectors/stripe/core/change_page.h"
#include "connectors/stripe/core/change_range.h"
#include "connectors/stripe/core/fetch_retry.h"
#include "connectors/stripe/http/path.h"

/* A stream's fetches in the queue, which each commit writes in full. News may add as many again. */
enum { QUEUED_FETCHES = 32 };

static struct account *account_of(const struct lane *lane)
{
    return lane->stream->changes->account;
}

static bool is_news(const struct lane *lane)
{
    return lane == &lane->stream->lanes[LANE_NEWS];
}

static size_t room_in_queue(struct lane *lane)
{
    size_t room = (size_t)QUEUED_FETCHES * (is_news(lane) ? 2 : 1);
    const struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &account_of(lane)->event_fetches.pending, link)
        if (fetch->resource == lane->stream->resource) {
            lane->stream->given_up |= fetch->given_up;
            room -= room > 0;
        }
    return room;
}

static void queue_fetch(struct lane *lane, struct dirty *entry, int64_t stamp)
{
    AUTO_FREE char *id = xstrdup(entry->id);
    AUTO_FREE char *parent_id = xstrdup(entry->parent_id);
    AUTO_FREE char *path = xstrdup(entry->path);
    struct fetch_spec spec = {.resource = entry->resource,
                              .id = entry->is_parent ? NULL : id,
                              .parent_id = entry->is_parent ? id : parent_id,
                              .path = path,
                              .through = entry->through,
                              .after_that_time = entry->last_tie != 0, /* the clock may be off */
                              .goes_first = is_news(lane)};

    spec.event_at = lane_settle(lane, entry, stamp, entry->serial);
    fetches_add(&account_of(lane)->event_fetches, &spec);
}

static bool queue_singles(struct lane *lane, int64_t stamp)
{
    size_t first = dirty_set_seek(&lane->set, PASS_SINGLE, INT64_MAX);
    size_t room = first < lane->set.count ? room_in_queue(lane) : 0, left = room;

    for (size_t i = lane->set.count; left && i-- > first;)
        if (dirty_is_ready(lane->set.entries[i], stamp)) {
            queue_fetch(lane, lane->set.entries[i], stamp);
            left--;
        }
    return left < room;
}

static void page_done(void *owner, const struct reply *reply)
{
    struct lane_chain *chain = owner;
    struct lane *lane = chain->lane;

    if (reply->outcome == OUTCOME_OK) {
        struct page_result page = change_page_take(lane, reply, chain->chain.serial, NULL);

        chain_take_page(&chain->chain, &lane->set, &lane->stream->shape, &page);
    } else if (!reply_blames_cursor(reply) && account_take_failure(account_of(lane), reply)) {
        lane->stream->given_up = true;
    } else {
        chain_take_refusal(&chain->chain, &lane->set, &lane->stream->shape);
    }
}

static void add_chain(struct lane *lane, const struct chain *claim)
{
    struct lane_chain *chain = xmalloc(sizeof *chain);

    *chain = (struct lane_chain){*claim, lane, {.done = page_done, .owner = chain}};
    lane->chains[lane->chain_count++] = &chain->chain;
}

/* The fewest entries for which a chain may ask for a page now; SIZE_MAX if none may. */
static size_t fewest_to_list(const struct lane *lane)
{
    const struct dirty_stream *stream = lane->stream;

    if (is_news(lane))
        return 1;
    if (!backlog_is_held(stream))
        return lane->set.unasked || lane->ticket_count ? SIZE_MAX : 1;
    return stream->shape.has_filter &&
                   (stream->pages_are_full || lane->set.count >= stream->next_probe)
               ? PAGE_SIZE
               : SIZE_MAX;
}

static bool split_a_chain(struct lane *lane)
{
    struct chain older;

    if (!lane->chain_count || !change_page_has_slack(lane->stream))
        return false;
    for (size_t i = 0; i < lane->chain_count; i++)
        if (chain_split(lane->chains[i], &lane->set, &lane->stream->shape, &older)) {
            add_chain(lane, &older);
            return true;
        }
    return false;
}

/*
 * A page can be slow, so its stamp comes from Stripe's clock as known before it is sent. If no
 * other request will tell the time, one object is fetched alone first.
 */
static bool learn_the_time(struct lane *lane)
{
    const struct account *account = account_of(lane);
    struct dirty *entry = lane->set.count ? lane->set.entries[0] : NULL;

    if (!entry || entry->pass == PASS_SINGLE || !dirty_is_ready(entry, 0) ||
        client_in_flight(account->reader->client) || account->event_fetches.pending_count)
        return false;
    queue_fetch(lane, entry, 0);
    return true;
}

static bool pump_chains(struct lane *lane, int64_t stamp)
{
    struct dirty_stream *stream = lane->stream;
    size_t fewest = fewest_to_list(lane);
    bool waits = false;
    struct chain claim;

    for (size_t i = 0; i < lane->chain_count; i++) {
        struct lane_chain *chain = (struct lane_chain *)lane->chains[i];

        if (chain->request.transfer)
            continue;
        if (!chain_plan(&chain->chain, &lane->set, &stream->shape, fewest, stamp)) {
            lane_end_chain(lane, i);
            return true;
        }
        chain->chain.serial = stream->changes->serial;
        if (change_page_send(stream, chain->chain.pass, &chain->chain.page, &chain->request))
            return true;
        waits = true;
    }
    /* One page at a time finds out whether pages are full. */
    if (fewest == SIZE_MAX || lane->chain_count == MOST_CHAINS ||
        (fewest > 1 && lane->chain_count && !stream->pages_are_full))
        return false;
    if (!chain_claim(&claim, &lane->set, lane->chains, lane->chain_count, fewest, stamp))
        return !waits && stream->shape.requests && split_a_chain(lane);
    add_chain(lane, &claim);
    return true;
}

/* When Stripe refuses every object, a request for each of the rest would only waste reads. */
static bool leaves_it_to_a_relist(struct dirty_stream *stream)
{
    struct fetch_queue *fetches = &stream->changes->account->event_fetches;
    const struct pending_fetch *last = TAILQ_FIRST(&fetches->refused);

    if (!fetches_are_all_refused(fetches) || last->resource != stream->resource ||
        stream->lanes[LANE_BACKLOG].set.count < DIRTY_LIMIT / 16)
        return false;
    fetches_note_dropped(fetches, stream->resource, last->retry.cause,
                         changes_through(stream->changes, stream->resource));
    return true;
}

static bool pump_lane(struct lane *lane)
{
    struct dirty_stream *stream = lane->stream;
    struct client *client = account_of(lane)->reader->client;
    int64_t stamp = client_stamp(client);

    if (lane_look_up(lane))
        return true;
    /* After a failure, no answer may come that tells the time. */
    stream->given_up |= !stamp && account_of(lane)->reader->failed;
    if (stream->given_up)
        return false;
    if (!stream_is_clean(stream) &&
        (!fetches_want(&account_of(lane)->event_fetches, stream->resource) ||
         leaves_it_to_a_relist(stream))) {
        stream_clear(stream);
        return true;
    }
    if (!is_news(lane) && changes_exceed(stream->changes, DIRTY_LIMIT) && stream_collapse(stream))
        return true;
    if ((stamp ? pump_chains(lane, stamp) : learn_the_time(lane)) || queue_singles(lane, stamp))
        return true;
    /* Entries may be waiting for their second to end. */
    if (lane->set.count && stamp && client_reaches(client, stamp + 1))
        return true;
    return !is_news(lane) && (stream->pages_are_full || !backlog_is_held(stream)) &&
           stream_pump_ranges(stream);
}

bool changes_pump(struct changes *changes, enum lane_kind kind)
{
    struct dirty_stream *stream;

    TAILQ_FOREACH (stream, &changes->streams, link)
        if (pump_lane(&stream->lanes[kind])) {
            TAILQ_REMOVE(&changes->streams, stream, link);
            TAILQ_INSERT_TAIL(&changes->streams, stream, link);
            return true;
        }
    return false;
}

bool changes_are_active(const struct changes *changes)
{
    const struct dirty_stream *stream;

    TAILQ_FOREACH (stream, &changes->streams, link)
        if (!stream->given_up && !stream_is_clean(stream))
            return true;
    return false;
}

bool changes_are_unfinished(const struct changes *changes)
{
    return changes_through(changes, NULL) != NO_BOUND;
}
