/* The end of a round: what has become of the stored rows that it left out. */
#include "connectors/stripe/listing.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/account.h"
#include "connectors/stripe/object.h"

enum { CHECK_BATCH = 100 };

static json_t *stale_rows(const struct listing *listing, const struct member *member,
                          const char *after_id, size_t limit)
{
    struct reader *reader = listing->scope.account->reader;

    if (member->blocked || member->inline_prices || member->resource->expires ||
        (listing->round.checks == CHECK_LEFTOVER && !member->resource->parent))
        return NULL;
    return feed_stale_rows(reader->feed,
                           &(struct stale_query){reader_choice(reader, member->resource)->stream,
                                                 listing->scope.account->id, listing->round.stamp,
                                                 after_id, limit, listing->scope.compares, 0});
}

bool listing_has_stale_rows(struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++) {
        AUTO_JSON json_t *rows = stale_rows(listing, &listing->members[i], "", 1);

        if (json_array_size(rows))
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
                                                            .parent_id = parent_id});
    else if (parent_id)
        object_remove(&listing->scope, resource, id,
                      &(struct origin){parent_id, listing->round.stamp, 0});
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
            stale_rows(listing, member, resumes ? listing->checked_id : "", CHECK_BATCH);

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
