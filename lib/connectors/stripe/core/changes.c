#include "connectors/stripe/core/changes.h"

#include <sys/param.h>

enum {
    NEWS_LIMIT = 300, /* of one stream; more than that at once is a backlog too */
    FIRST_PROBE = 500,
};

struct changes *changes_new(struct account *account)
{
    struct changes *changes = xmalloc(sizeof *changes);

    *changes = (struct changes){.account = account};
    TAILQ_INIT(&changes->streams);
    TAILQ_INIT(&changes->open.entries);
    TAILQ_INIT(&changes->sealed);
    return changes;
}

void changes_free(struct changes *changes)
{
    for (struct dirty_stream *stream = TAILQ_FIRST(&changes->streams), *next; stream;
         stream = next) {
        next = TAILQ_NEXT(stream, link);
        stream_clear(stream);
        for (size_t kind = 0; kind < LANE_COUNT; kind++) {
            dirty_set_release(&stream->lanes[kind].set);
            json_decref(stream->lanes[kind].stamps);
        }
        free(stream);
    }
    for (struct chunk *chunk = TAILQ_FIRST(&changes->sealed), *next; chunk; chunk = next) {
        next = TAILQ_NEXT(chunk, link);
        free(chunk);
    }
    free(changes);
}

struct dirty_stream *changes_stream(struct changes *changes, const struct resource *resource)
{
    struct dirty_stream *stream;

    TAILQ_FOREACH (stream, &changes->streams, link)
        if (stream->resource == resource)
            return stream;
    stream = xmalloc(sizeof *stream);
    *stream = (struct dirty_stream){
        .changes = changes,
        .resource = resource,
        .lanes = {{.stream = stream}, {.stream = stream}},
        .shape = list_shape_of(resource_pass_count(resource), resource->created_filter),
        .next_probe = FIRST_PROBE,
    };
    TAILQ_INIT(&stream->ranges);
    TAILQ_INSERT_TAIL(&changes->streams, stream, link);
    return stream;
}

static void leave_chunk(struct dirty *entry)
{
    if (!entry->chunk)
        return;
    TAILQ_REMOVE(&entry->chunk->entries, entry, chunk_link);
    entry->chunk->count--;
}

void changes_touch(struct changes *changes, struct dirty *entry)
{
    leave_chunk(entry);
    entry->chunk = &changes->open;
    TAILQ_INSERT_TAIL(&changes->open.entries, entry, chunk_link);
    changes->open.count++;
    changes->account->changed = true;
}

void lane_remove(struct lane *lane, struct dirty *entry)
{
    struct changes *changes = lane->stream->changes;

    dirty_set_remove(&lane->set, entry);
    leave_chunk(entry);
    dirty_free(entry);
    changes->count--;
    changes->account->reader->dirty_count--;
    changes->account->changed = changes->account->reader->report_is_stale = true;
}

static void demote_news(struct dirty_stream *stream)
{
    struct dirty_set *news = &stream->lanes[LANE_NEWS].set;

    while (news->count) {
        struct dirty *entry = news->entries[news->count - 1];

        dirty_set_remove(news, entry);
        /* The answer would go to the lane that it has left. */
        entry->lookup = entry->lookup == LOOKUP_ASKED ? LOOKUP_NEEDED : entry->lookup;
        dirty_set_insert(&stream->lanes[LANE_BACKLOG].set, entry);
    }
}

/* A range's pages are all read after its `at`. With a cursor, its newest second is partly read. */
static bool will_list(const struct dirty_range *range, const struct dirty *entry)
{
    if (!entry->list_has_it || entry->pass != 0 || entry->created < range->span.low)
        return false;
    if (range->has_started && entry->at > range->at)
        return false;
    return entry->created <= range->span.high - (range->span.cursor != NULL);
}

static bool joins_range(struct dirty_stream *stream, const struct dirty *entry)
{
    struct dirty_range *range;

    TAILQ_FOREACH (range, &stream->ranges, link)
        if (will_list(range, entry)) {
            range->at = MAX(range->at, entry->at);
            range->through = MIN(range->through, entry->through);
            return true;
        }
    return false;
}

void changes_add(struct changes *changes, struct dirty *entry, enum lane_kind kind)
{
    struct dirty_stream *stream = changes_stream(changes, entry->resource);

    entry->serial = ++changes->serial;
    for (size_t other = 0; other < LANE_COUNT; other++) {
        struct dirty *same = dirty_set_find(&stream->lanes[other].set, entry);

        if (!same)
            continue;
        /* A row that is older than one change is older than a later one too. */
        if (same->lookup == LOOKUP_DONE)
            entry->lookup = LOOKUP_DONE;
        dirty_merge(entry, same);
        lane_remove(&stream->lanes[other], same);
        kind = other == LANE_NEWS ? LANE_NEWS : kind;
    }
    changes->account->changed = true;
    stream->grew_at = kind == LANE_BACKLOG ? changes->event_pages : stream->grew_at;
    if (kind == LANE_BACKLOG && joins_range(stream, entry)) {
        dirty_free(entry);
        return;
    }
    if (kind == LANE_NEWS && stream->lanes[kind].set.count >= NEWS_LIMIT)
        demote_news(stream);
    dirty_set_insert(&stream->lanes[kind].set, entry);
    changes->count++;
    changes->account->reader->dirty_count++;
    changes_touch(changes, entry);
}

bool changes_exceed(const struct changes *changes, size_t limit)
{
    return changes->account->reader->dirty_count > limit && changes->count > limit / 32;
}

int64_t changes_through(const struct changes *changes, const struct resource *resource)
{
    const struct dirty_stream *stream;
    const struct dirty_range *range;
    int64_t through = NO_BOUND;

    TAILQ_FOREACH (stream, &changes->streams, link) {
        if (resource && !resource_descends_from(resource, stream->resource))
            continue;
        for (const struct lane *lane = stream->lanes; lane < stream->lanes + LANE_COUNT; lane++)
            for (size_t i = 0; i < lane->set.count; i++)
                through = MIN(through, lane->set.entries[i]->through);
        TAILQ_FOREACH (range, &stream->ranges, link)
            through = MIN(through, range->through);
    }
    return through;
}

void lane_end_chain(struct lane *lane, size_t index)
{
    struct lane_chain *chain = (struct lane_chain *)lane->chains[index];

    client_cancel(lane->stream->changes->account->reader->client, &chain->request);
    span_release(&chain->chain.page);
    free(chain);
    lane->chains[index] = lane->chains[--lane->chain_count];
}

struct dirty_range *stream_add_range(struct dirty_stream *stream, struct span span, int64_t at,
                                     int64_t through)
{
    struct dirty_range *range = xmalloc(sizeof *range);

    *range = (struct dirty_range){.stream = stream, .span = span, .at = at, .through = through};
    TAILQ_INSERT_TAIL(&stream->ranges, range, link);
    stream->range_count++;
    stream->changes->account->changed = true;
    return range;
}

void stream_end_range(struct dirty_stream *stream, struct dirty_range *range)
{
    struct account *account = stream->changes->account;

    client_cancel(account->reader->client, &range->request);
    TAILQ_REMOVE(&stream->ranges, range, link);
    stream->range_count--;
    span_release(&range->span);
    free(range);
    account->changed = account->reader->report_is_stale = true;
}

void stream_clear(struct dirty_stream *stream)
{
    for (struct lane *lane = stream->lanes; lane < stream->lanes + LANE_COUNT; lane++) {
        while (lane->chain_count)
            lane_end_chain(lane, 0);
        while (lane->set.count)
            lane_remove(lane, lane->set.entries[lane->set.count - 1]);
    }
    for (struct dirty_range *range = TAILQ_FIRST(&stream->ranges), *next; range; range = next) {
        next = TAILQ_NEXT(range, link);
        stream_end_range(stream, range);
    }
}

bool stream_is_clean(const struct dirty_stream *stream)
{
    return !stream->lanes[LANE_NEWS].set.count && !stream->lanes[LANE_BACKLOG].set.count &&
           !stream->range_count;
}
