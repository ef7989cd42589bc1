#include "connectors/stripe/backfill/deletion_check.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/core/records.h"

enum {
    CHECK_BATCH = 100,
    /* For a walk that compares, each query reads all of the account's rows, so it returns many. */
    COMPARED_BATCH = 5000,
    LONGEST_LOCK_PAUSE = 30,
};

/* Whether events have kept the stream's unlisted rows current, so that asking would add nothing. */
static bool events_follow(const struct listing *listing, const struct resource *resource)
{
    const struct account *account = listing->account;

    return !listing->relist && listing->walk.kind != WALK_LOAD && resource_has_events(resource) &&
           !account->coverage[resource->v2].denied && account->reader->polls &&
           listing->history.listed_at >= account->relist_before && !listing->history.lost_at;
}

/* What is on a test clock is never spared: there is little of it, and it goes with its clock. */
static bool spares_unlisted(const struct listing *listing, const struct resource *resource)
{
    if (!events_follow(listing, resource))
        return false;
    return json_is_true(resource->unlisted) ||
           (resource_listed_flag(resource) &&
            (!resource->delete_events || listing->walk.archived == ARCHIVED_SPARED));
}

/*
 * The caller sets the query's bounds. Returns rows, an error object if the table is locked, or
 * NULL.
 */
static json_t *stale_rows(const struct listing *listing, const struct selected_stream *selected,
                          struct stale_query query)
{
    struct reader *reader = listing->account->reader;
    const struct resource *resource = selected->resource;
    bool spares = !query.in_sets && spares_unlisted(listing, resource);

    query.stream = reader_selection(reader, resource)->stream;
    /* A view shows only a part of its stream, and so tells only which children are gone. */
    if (selected->blocked || (query.in_sets ? !query.stream->has_parent
                                            : selected->via || resource->expires ||
                                                  (spares && json_is_true(resource->unlisted))))
        return NULL;
    /* In a range, a child goes by its parent, and so only by the sets that were listed. */
    if (listing->range && !query.in_sets) {
        if (resource->parent)
            return NULL;
        query.time_field = resource->created_field;
        query.gte = listing->walk.gte;
        query.lt = listing->walk.lt;
    }
    query.account_id = listing->account->id;
    query.spared_field = spares ? resource_listed_flag(resource) : query.spared_field;
    query.can_wait = true;
    return record_queue_stale_rows(reader->queue, &query);
}

static struct stale_query unseen_after(const struct listing *listing, const char *id)
{
    return (struct stale_query){.before = listing->walk.stamp,
                                .ceiling = record_queue_ceiling(listing->account->reader->queue),
                                .after_id = id,
                                .walk = listing->walk.number,
                                .in_sets = listing->walk.checks == CHECK_LEFTOVER,
                                .limit = listing->walk.number ? COMPARED_BATCH : CHECK_BATCH};
}

bool listing_has_rows(struct listing *listing, int64_t from)
{
    int64_t stamp = listing->walk.stamp;
    struct stale_query query = {.before = from ? 1 : stamp,
                                .ceiling = (from ? from : stamp) - 1,
                                .after_id = "",
                                .limit = 1};

    for (size_t i = 0; i < listing->stream_count; i++) {
        AUTO_JSON json_t *rows = stale_rows(listing, &listing->streams[i], query);

        /* A locked table may have rows. */
        if (json_array_size(rows) || json_is_object(rows))
            return true;
    }
    return false;
}

static void set_check_position(struct listing *listing, const char *key, const char *id)
{
    free(listing->checking);
    free(listing->checked_id);
    listing->checking = xstrdup(key);
    listing->checked_id = xstrdup(id);
}

/*
 * A row that the walk did not see may just be hidden from the list, so fetch it before deleting it.
 * A child is checked by listing its parent's children.
 */
static void check_row(struct listing *listing, const struct resource *resource, const char *id,
                      const char *parent_id)
{
    if (listing->walk.checks == CHECK_ASK)
        fetches_add(&listing->fetches, &(struct fetch_spec){.resource = resource,
                                                            .id = parent_id ? NULL : id,
                                                            .parent_id = parent_id,
                                                            .through = listing_through(listing)});
    else if (parent_id)
        records_delete_object(
            &listing->fetches, resource, id,
            &(struct origin){.parent_id = parent_id, .stamp = listing->walk.stamp});
}

/* A walk cannot end while its table is locked. A requested re-list reports the stream instead. */
static void wait_for_table(struct listing *listing, const struct selected_stream *selected,
                           json_t *cause)
{
    if (listing->relist) {
        listing_block(listing, selected->resource, cause);
        return;
    }
    if (!listing->owed_relist.since)
        listing->history.lost_through = listing_through(listing);
    json_decref(listing->owed_relist.cause);
    listing->owed_relist.cause = json_incref(cause);
    retry_put_off(&listing->owed_relist, listing->account->reader, LONGEST_LOCK_PAUSE);
}

/* Of the rows that the walk has not seen, less those where `flag` is false. False if it cannot. */
static bool digest_unseen(struct listing *listing, const struct selected_stream *selected,
                          const char *flag, int64_t *digest)
{
    AUTO_FREE char *last = xstrdup("");

    for (*digest = 0;;) {
        struct stale_query query = unseen_after(listing, last);

        query.spared_field = flag;
        query.limit = COMPARED_BATCH;

        AUTO_JSON json_t *rows = stale_rows(listing, selected, query);
        size_t count = json_array_size(rows);

        if (json_is_object(rows))
            wait_for_table(listing, selected, rows);
        for (size_t i = 0; i < count; i++)
            *digest = referenced_digest_add(*digest, json_text(json_array_get(rows, i), "id"));
        if (count < COMPARED_BATCH)
            return !json_is_object(rows);
        free(last);
        last = xstrdup(json_text(json_array_get(rows, count - 1), "id"));
    }
}

/* Decides whether to ask about the archived rows that were not listed. False if it has to wait. */
static bool judge_archived(struct listing *listing, const struct selected_stream *selected)
{
    const struct resource *resource = selected->resource;
    const char *flag = resource_listed_flag(resource);
    struct walk *walk = &listing->walk;
    int64_t all = 0, others = 0;

    if (walk->archived || walk->checks != CHECK_ASK || !flag || !resource->delete_events ||
        selected->via || selected->blocked || !events_follow(listing, resource))
        return true;
    if (!digest_unseen(listing, selected, NULL, &all) ||
        (all && !digest_unseen(listing, selected, flag, &others)))
        return false;

    int64_t change = (all - others - walk->unlisted) & UNLISTED_DIGEST_MASK;

    walk->archived = change || !walk->unlisted ? ARCHIVED_ASKED : ARCHIVED_SPARED;
    if (!change)
        return true;
    /* Ahead of the account's new digest, which vouches for rows that are still to be asked about.
     */
    listing_save(listing);
    referenced_adjust_digest(listing->account, resource, change);
    return true;
}

/* Reads the stream's next rows into `unchecked`. False if its table is locked. */
static bool read_unchecked(struct listing *listing, const struct selected_stream *selected)
{
    if (!judge_archived(listing, selected))
        return false;

    bool resumes = text_equal(selected->key, listing->checking) && listing->checked_id;
    AUTO_JSON json_t *rows =
        stale_rows(listing, selected, unseen_after(listing, resumes ? listing->checked_id : ""));

    if (spares_unlisted(listing, selected->resource)) {
        listing->history.spared_at = listing->walk.stamp;
        if (json_is_true(selected->resource->unlisted) && !listing->history.checked_at)
            listing->history.checked_at = listing->history.listed_at;
    }
    if (json_is_object(rows)) {
        wait_for_table(listing, selected, rows);
        return false;
    }
    listing->unchecked = listing->unchecked ?: json_array();
    for (size_t i = json_array_size(rows); i > 0; i--)
        json_array_append(listing->unchecked, json_array_get(rows, i - 1));
    return true;
}

static void check_batch(struct listing *listing, const struct selected_stream *selected)
{
    size_t left = json_array_size(listing->unchecked);

    for (size_t count = 0; left && count < CHECK_BATCH; count++) {
        const json_t *row = json_array_get(listing->unchecked, --left);

        check_row(listing, selected->resource, json_text(row, "id"),
                  selected->resource->parent || selected->via ? json_text(row, "parent_id") : NULL);
        set_check_position(listing, selected->key, json_text(row, "id"));
        json_array_remove(listing->unchecked, left);
    }
}

bool listing_check_stale_rows(struct listing *listing)
{
    size_t first = 0;

    for (size_t i = 0; i < listing->stream_count; i++)
        first = text_equal(listing->streams[i].key, listing->checking) ? i : first;
    for (size_t i = first; listing->walk.checks && i < listing->stream_count; i++) {
        const struct selected_stream *selected = &listing->streams[i];

        if (selected->blocked || !text_equal(selected->key, listing->checking))
            json_array_clear(listing->unchecked);
        if (!json_array_size(listing->unchecked) && !read_unchecked(listing, selected))
            return true;
        if (json_array_size(listing->unchecked)) {
            check_batch(listing, selected);
            return true;
        }
    }

    /* A set that is compared removes nothing, so its leftovers need a second stage. */
    bool has_leftovers = listing->walk.number && listing->walk.checks == CHECK_ASK &&
                         (listing->checking || listing->range);

    set_check_position(listing, NULL, NULL);
    if (has_leftovers)
        listing->walk.checks = CHECK_LEFTOVER;
    return has_leftovers;
}
