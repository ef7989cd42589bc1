#include "connectors/stripe/core/change_range.h"

#include "common/json.h"
#include "connectors/stripe/core/change_page.h"

#include <sys/param.h>

enum {
    FEWEST_ENTRIES = 500, /* that are worth a range */
    RANGE_LIMIT = 100,    /* of one stream, since each commit writes them all */
};

/* Makes one range of the span and of the waiting ranges that overlap it. */
static struct dirty_range *add_merged(struct dirty_stream *stream, int64_t low, int64_t high)
{
    int64_t at = 0, through = NO_BOUND;

    for (struct dirty_range *range = TAILQ_FIRST(&stream->ranges), *next; range; range = next) {
        next = TAILQ_NEXT(range, link);
        if (range->has_started || range->span.high + 1 < low || range->span.low > high + 1)
            continue;
        low = MIN(low, range->span.low);
        high = MAX(high, range->span.high);
        at = MAX(at, range->at);
        through = MIN(through, range->through);
        stream_end_range(stream, range);
    }
    return stream_add_range(stream, span_between(low, high), at, through);
}

bool stream_collapse(struct dirty_stream *stream)
{
    struct lane *lane = &stream->lanes[LANE_BACKLOG];
    struct dirty_set *set = &lane->set;
    size_t count = dirty_set_seek(set, 1, INT64_MAX), length = count / 2, listed = 0;

    if (length < FEWEST_ENTRIES || stream->range_count >= RANGE_LIMIT ||
        !is_worth_collapsing(&stream->shape, count, stream->changes->events_ahead))
        return false;

    size_t first = dirty_set_densest(set, length);
    int64_t high = set->entries[first]->created, low = set->entries[first + length - 1]->created;

    for (size_t i = first; i < first + length; i++)
        listed += set->entries[i]->list_has_it;
    if (listed < FEWEST_ENTRIES)
        return false;

    struct dirty_range *range = add_merged(stream, low, high);

    first = dirty_set_seek(set, 0, range->span.high + 1);
    for (size_t i = dirty_set_seek(set, 0, range->span.low); i-- > first;) {
        struct dirty *entry = set->entries[i];

        if (!entry->list_has_it)
            continue;
        range->at = MAX(range->at, entry->at);
        range->through = MIN(range->through, entry->through);
        lane_remove(lane, entry);
    }
    return true;
}

static void take_failure(struct dirty_range *range, const struct reply *reply)
{
    struct dirty_stream *stream = range->stream;
    struct account *account = stream->changes->account;
    AUTO_JSON json_t *cause = error_show(&reply->error);

    account->changed = true;
    if (range->span.cursor && reply_blames_cursor(reply)) {
        span_restart(&range->span);
    } else if (account_take_failure(account, reply)) {
        stream->given_up = true;
    } else {
        fetches_note_dropped(&account->event_fetches, stream->resource, cause, range->through);
        stream_end_range(stream, range);
    }
}

static void page_done(void *owner, const struct reply *reply)
{
    struct dirty_range *range = owner;
    struct dirty_stream *stream = range->stream;

    if (reply->outcome != OUTCOME_OK) {
        take_failure(range, reply);
        return;
    }
    if (!second_is_over(range->at, reply->stamp))
        return;

    struct page_result page = change_page_take(&stream->lanes[LANE_BACKLOG], reply, 0, range);

    stream->shape.budget.pages++;
    span_advance(&range->span, page.cursor, page.newest, page.oldest);
    if (!page.cursor || range->span.high < range->span.low)
        stream_end_range(stream, range);
}

static bool send_page(struct dirty_range *range)
{
    struct client *client = range->stream->changes->account->reader->client;
    int64_t stamp = client_stamp(client);

    if (stamp && !second_is_over(range->at, stamp) && !client_reaches(client, range->at + 1))
        return false;
    range->request.done = page_done;
    range->request.owner = range;
    if (!change_page_send(range->stream, 0, &range->span, &range->request))
        return false;
    range->has_started = range->stream->changes->account->changed = true;
    return true;
}

bool stream_pump_ranges(struct dirty_stream *stream)
{
    struct dirty_range *range, *widest = NULL;
    size_t in_flight = 0;

    TAILQ_FOREACH (range, &stream->ranges, link) {
        if (!range->request.transfer && send_page(range))
            return true;
        in_flight += range->request.transfer != NULL;
        if (!widest || span_pages_left(&range->span) > span_pages_left(&widest->span))
            widest = range;
    }
    if (!widest || in_flight < stream->range_count || !span_can_split(&widest->span, in_flight) ||
        !split_is_affordable(&stream->shape.budget) || !change_page_has_slack(stream))
        return false;
    stream->shape.budget.splits++;
    stream_add_range(stream, span_split(&widest->span, in_flight), widest->at, widest->through)
        ->has_started = true;
    return true;
}
