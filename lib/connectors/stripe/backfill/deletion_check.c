#include "connectors/stripe/backfill/deletion_check.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/core/records.h"

enum { CHECK_BATCH = 100, LONGEST_LOCK_PAUSE = 30 };

/*
 * The caller sets the query's bounds. Returns rows, an error object if the table is locked, or
 * NULL.
 */
static json_t *stale_rows(const struct listing *listing, const struct selected_stream *selected,
                          struct stale_query query)
{
    struct reader *reader = listing->account->reader;

    if (selected->blocked || selected->via || selected->resource->expires ||
        (listing->walk.checks == CHECK_LEFTOVER && !selected->resource->parent))
        return NULL;
    query.stream = reader_selection(reader, selected->resource)->stream;
    query.account_id = listing->account->id;
    query.unmarked = listing->fetches.compares;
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

bool listing_check_stale_rows(struct listing *listing)
{
    size_t first = 0;

    for (size_t i = 0; i < listing->stream_count; i++)
        first = text_equal(listing->streams[i].key, listing->checking) ? i : first;
    for (size_t i = first; listing->walk.checks && i < listing->stream_count; i++) {
        const struct selected_stream *selected = &listing->streams[i];
        bool resumes = text_equal(selected->key, listing->checking) && listing->checked_id;
        AUTO_JSON json_t *rows = stale_rows(
            listing, selected,
            (struct stale_query){.before = listing->walk.stamp,
                                 .ceiling = record_queue_ceiling(listing->account->reader->queue),
                                 .after_id = resumes ? listing->checked_id : "",
                                 .limit = CHECK_BATCH});

        if (json_is_object(rows)) {
            wait_for_table(listing, selected, rows);
            return true;
        }
        for (size_t r = 0; r < json_array_size(rows); r++) {
            const char *id = json_text(json_array_get(rows, r), "id");
            const char *parent_id = json_text(json_array_get(rows, r), "parent_id");
            check_row(listing, selected->resource, id,
                      selected->resource->parent ? parent_id : NULL);
            set_check_position(listing, selected->key, id);
        }
        if (json_array_size(rows))
            return true;
    }
    set_check_position(listing, NULL, NULL);
    /*
     * Comparing a set of children removes nothing, so a verify needs a second stage for leftovers.
     */
    return listing->fetches.compares && listing->walk.checks && listing->walk.checks++ == CHECK_ASK;
}
