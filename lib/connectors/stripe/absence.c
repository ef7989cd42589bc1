/* The end of a round: what has become of the stored rows that it left out. */
#include "connectors/stripe/listing.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/account.h"
#include "connectors/stripe/object.h"

enum { CHECK_BATCH = 100, LONGEST_LOCK_PAUSE = 30 };

/* `query` has its bounds. */
static json_t *stale_rows(const struct listing *listing, const struct member *member,
                          struct stale_query query)
{
    struct reader *reader = listing->scope.account->reader;

    if (member->blocked || member->inline_prices || member->resource->expires ||
        (listing->round.checks == CHECK_LEFTOVER && !member->resource->parent))
        return NULL;
    query.stream = reader_choice(reader, member->resource)->stream;
    query.account_id = listing->scope.account->id;
    query.unmarked = listing->scope.compares;
    query.can_wait = true;
    return record_queue_stale_rows(reader->queue, &query);
}

bool listing_has_rows(struct listing *listing, int64_t from)
{
    int64_t stamp = listing->round.stamp;
    struct stale_query query = {.before = from ? 1 : stamp,
                                .ceiling = (from ? from : stamp) - 1,
                                .after_id = "",
                                .limit = 1};

    for (size_t i = 0; i < listing->member_count; i++) {
        AUTO_JSON json_t *rows = stale_rows(listing, &listing->members[i], query);

        /* A table that is locked may have some. */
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
 * A row that the round left out may only be hidden from the list, so Stripe is asked about it: for
 * a child, by listing its parent's set.
 */
static void check_row(struct listing *listing, const struct resource *resource, const char *id,
                      const char *parent_id)
{
    if (listing->round.checks == CHECK_ASK)
        errands_add(&listing->scope, &(struct errand_order){.resource = resource,
                                                            .id = parent_id ? NULL : id,
                                                            .parent_id = parent_id,
                                                            .through = listing_through(listing)});
    else if (parent_id)
        object_remove(&listing->scope, resource, id,
                      &(struct origin){.parent_id = parent_id, .stamp = listing->round.stamp});
}

/* The round cannot end while its table is locked. A job goes on, and reports the stream. */
static void wait_for_table(struct listing *listing, const struct member *member, json_t *cause)
{
    if (listing->job) {
        listing_block(listing, member->resource, cause);
        return;
    }
    if (!listing->relist.since)
        listing->history.lost_through = listing_through(listing);
    json_decref(listing->relist.cause);
    listing->relist.cause = json_incref(cause);
    retry_put_off(&listing->relist, listing->scope.account->reader, LONGEST_LOCK_PAUSE);
}

bool listing_check_stale_rows(struct listing *listing)
{
    size_t first = 0;

    for (size_t i = 0; i < listing->member_count; i++)
        first = text_equal(listing->members[i].key, listing->checking) ? i : first;
    for (size_t i = first; listing->round.checks && i < listing->member_count; i++) {
        const struct member *member = &listing->members[i];
        bool resumes = text_equal(member->key, listing->checking) && listing->checked_id;
        AUTO_JSON json_t *rows =
            stale_rows(listing, member,
                       (struct stale_query){
                           .before = listing->round.stamp,
                           .ceiling = record_queue_ceiling(listing->scope.account->reader->queue),
                           .after_id = resumes ? listing->checked_id : "",
                           .limit = CHECK_BATCH});

        if (json_is_object(rows)) {
            wait_for_table(listing, member, rows);
            return true;
        }
        for (size_t r = 0; r < json_array_size(rows); r++) {
            const char *id = json_text(json_array_get(rows, r), "id");
            const char *parent_id = json_text(json_array_get(rows, r), "parent_id");
            check_row(listing, member->resource, id, member->resource->parent ? parent_id : NULL);
            set_check_position(listing, member->key, id);
        }
        if (json_array_size(rows))
            return true;
    }
    set_check_position(listing, NULL, NULL);
    /* Sets that are only compared remove nothing. */
    return listing->scope.compares && listing->round.checks && listing->round.checks++ == CHECK_ASK;
}
