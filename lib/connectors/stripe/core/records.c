#include "connectors/stripe/core/records.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/account.h"

#include <sys/param.h>

static const char *owner_of(const struct fetch_queue *fetches, const struct resource *resource,
                            const struct origin *origin)
{
    return resource->parent_owns_rows && origin->parent_id ? origin->parent_id
                                                           : fetches->account->id;
}

/* `object` is empty for a delete. */
static void queue_record(struct fetch_queue *fetches, const struct resource *resource,
                         const char *id, struct slice object, const struct origin *origin)
{
    struct account *account = fetches->account;
    AUTO_BUFFER struct buffer extended = {0};

    if (object.size && resource->adds_parent_field && origin->parent_id &&
        !slice_get(object, resource->parent_field).size) {
        AUTO_JSON json_t *field = json_pack("{ss}", resource->parent_field, origin->parent_id);
        AUTO_FREE char *text = json_compact(field);

        buffer_add(&extended, object.data, object.size - 1);
        buffer_printf(&extended, ",%s", text + 1);
        object = (struct slice){extended.data, extended.size};
    }
    account->highest_stamp = MAX(account->highest_stamp, origin->stamp);
    record_queue_record(account->reader->queue,
                        &(struct record){
                            .stream = reader_selection(account->reader, resource)->stream,
                            .account_id = owner_of(fetches, resource, origin),
                            .id = id,
                            .parent_id = origin->parent_id,
                            .stamp = origin->stamp,
                            .deleted = !object.size,
                            .compared = fetches->compares,
                            .data = object.data,
                            .size = object.size,
                            .through = origin->through,
                        });
}

void records_close_set(struct fetch_queue *fetches, const struct resource *resource,
                       const struct origin *origin)
{
    struct reader *reader = fetches->account->reader;

    if (fetches->wanted[resource->index])
        record_queue_child_set(reader->queue,
                               &(struct child_set){reader_selection(reader, resource)->stream,
                                                   owner_of(fetches, resource, origin),
                                                   origin->parent_id, origin->stamp,
                                                   fetches->compares, origin->through});
}

static bool is_in_range(const struct selection *selection, int64_t created)
{
    return !created || (created >= selection->gte && created < selection->lt);
}

/*
 * An inline price is in no list. Its embedded copy lacks the expanded fields, so it gets the lowest
 * valid stamp, and any listed or fetched copy replaces it.
 */
static void accept_inline_price(struct fetch_queue *fetches, struct slice price)
{
    struct account *account = fetches->account;
    const struct resource *resource = account->reader->price;
    AUTO_FREE char *id = slice_text(slice_get(price, "id"));
    int64_t created = stripe_time_or(slice_get(price, "created"), 1);

    if (!id || !account->event_fetches.wanted[resource->index] ||
        !is_in_range(reader_selection(account->reader, resource), created))
        return;

    uint64_t hash = text_hash(fetches->compares, id);
    uint64_t *seen = &account->recent_prices[hash % COUNT_OF(account->recent_prices)];

    if (*seen != hash)
        queue_record(fetches, resource, id, price, &(struct origin){.stamp = MAX(created - 1, 1)});
    *seen = hash;
}

static void accept_children(struct fetch_queue *fetches, const struct resource *child,
                            struct slice parent, const struct origin *origin)
{
    bool embeds = child->embedded &&
                  !json_array_size(reader_selection(fetches->account->reader, child)->expand);
    struct slice list = child->embedded ? slice_get(parent, child->embedded) : (struct slice){0};
    struct slice object;
    struct page page;

    if (child->only_if && !slice_is_true(slice_get(parent, child->only_if)))
        return;
    if (child->may_be_absent && !slice_is_object(list))
        return;
    /* Listing all children takes no more requests than continuing after the embedded ten. */
    if (!embeds || !page_read(list, &page) || page.has_more) {
        fetches_add(fetches, &(struct fetch_spec){.resource = child,
                                                  .parent_id = origin->parent_id,
                                                  .event_at = origin->event_at ? origin->stamp : 0,
                                                  .through = origin->through});
        return;
    }
    while (slice_next(&page.objects, &object))
        /* Cards and bank accounts share a list. */
        if (!child->passes || slice_equals(slice_get(object, "object"), child->object))
            records_add_object(fetches, child, object, origin);
    records_close_set(fetches, child, origin);
}

void records_add_object(struct fetch_queue *fetches, const struct resource *resource,
                        struct slice object, const struct origin *origin)
{
    const struct reader *reader = fetches->account->reader;
    AUTO_FREE char *id = slice_text(slice_get(object, "id"));
    AUTO_FREE char *named_parent = resource->parent && !origin->parent_id
                                       ? stripe_reference(slice_get(object, resource->parent_field))
                                       : NULL;
    /* Only objects from events need the range check. A listing applies the range itself. */
    int64_t created = origin->event_at && !resource->parent && resource->created_field
                          ? stripe_time_or(slice_get(object, resource->created_field), 0)
                          : 0;
    struct origin own = *origin, below = {id, origin->stamp, origin->event_at, origin->through};

    if (!id) {
        sink_log(reader->request->sink, LOG_WARN, "a %s with no id cannot be stored",
                 resource->name);
        return;
    }
    own.parent_id = named_parent ? named_parent : origin->parent_id;
    if (fetches->wanted[resource->index] &&
        is_in_range(reader_selection(reader, resource), created))
        queue_record(fetches, resource, id, object, &own);
    if (fetches->wants_inline_prices && resource->holds_price)
        accept_inline_price(fetches, slice_get(object, "price"));
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling) {
        bool has_own_events = (child->events || child->set_event) && !resource_is_embedded(child);

        if (fetches_want(fetches, child) && !(origin->event_at && has_own_events) &&
            is_in_range(reader_selection(reader, child), created))
            accept_children(fetches, child, object, &below);
    }
}

void records_delete_object(struct fetch_queue *fetches, const struct resource *resource,
                           const char *id, const struct origin *origin)
{
    struct origin below = {id, origin->stamp, origin->event_at, origin->through};

    if (fetches->wanted[resource->index])
        queue_record(fetches, resource, id, (struct slice){0}, origin);
    /* A delete beats a record of the same second, so the empty set of children must too. */
    below.stamp++;
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        records_close_set(fetches, child, &below);
}
