#include "connectors/stripe/backfill/deletion_check.h"

#include "common/json.h"
#include "common/text.h"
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

/*
 * The caller sets the query's bounds. Returns rows, an error object if the table is locked, or
 * NULL.
 */
static json_t *stale_rows(const struct listing *listing, const struct selected_stream *selected,
                          struct stale_query query)
{
    struct reader *reader = listing->account->reader;
    json_t *unlisted = !query.in_sets && events_follow(listing, selected->resource)
                           ? (json_t *)selected->resource->unlisted
                           : NULL;

    query.stream = reader_selection(reader, selected->resource)->stream;
    /* A view shows only a part of its stream, and so tells only which children are gone. */
    if (selected->blocked ||
        (query.in_sets ? !query.stream->has_parent
                       : selected->via || selected->resource->expires || json_is_true(unlisted)))
        return NULL;
    query.account_id = listing->account->id;
    query.spared_field = json_object_iter_key(json_object_iter(unlisted));
    query.spared_if_set = json_is_true(json_object_iter_value(json_object_iter(unlisted)));
    query.can_wait = true;
    return record_queue_stale_rows(reader->queue, &query);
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

/* Reads the stream's next rows into `unchecked`. False if its table is locked. */
static bool read_unchecked(struct listing *listing, const struct selected_stream *selected)
{
    bool resumes = text_equal(selected->key, listing->checking) && listing->checked_id;
    AUTO_JSON json_t *rows = stale_rows(
        listing, selected,
        (struct stale_query){.before = listing->walk.stamp,
                             .ceiling = record_queue_ceiling(listing->account->reader->queue),
                             .after_id = resumes ? listing->checked_id : "",
                             .walk = listing->walk.number,
                             .in_sets = listing->walk.checks == CHECK_LEFTOVER,
                             .limit = listing->walk.number ? COMPARED_BATCH : CHECK_BATCH});

    if (selected->resource->unlisted && events_follow(listing, selected->resource))
        listing->history.spared_at = listing->walk.stamp;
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
    bool has_leftovers =
        listing->walk.number && listing->walk.checks == CHECK_ASK && listing->checking;

    set_check_position(listing, NULL, NULL);
    if (has_leftovers)
        listing->walk.checks = CHECK_LEFTOVER;
    return has_leftovers;
}
