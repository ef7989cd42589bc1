#include "connectors/stripe/events/apply.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/change.h"
#include "connectors/stripe/core/implied.h"
#include "connectors/stripe/core/records.h"

#include <sys/param.h>

enum {
    FETCH_BACKLOG = 1000,
    NEWEST_LIMIT = 1000, /* objects, for each chain of pages */
    OLD_PUSH = MINUTE,   /* a pushed event of this age is part of a backlog */
};
/* How long a backlog waits for the next such event. */
static const double PUSH_GAP = 0.25;

struct event {
    struct slice text;
    char *id, *type;
    char *key;     /* of its object, with the type: a coupon and a product may have one id */
    char *subject; /* the id of the object, or of the parent whose set has changed */
    int64_t created;
    bool thin;           /* the event has only a reference to the object */
    struct slice object; /* or that reference */
    struct slice object_type, api_version;
};

static void event_release(struct event *event)
{
    free(event->id);
    free(event->type);
    free(event->key);
    free(event->subject);
}

/* False if the event is not about an object with an id. */
static bool event_read(struct event *event, struct slice text)
{
    static const char *const keys[] = {"id",          "type", "created",
                                       "api_version", "data", "related_object"};
    struct slice values[COUNT_OF(keys)];

    slice_pick(text, keys, values, COUNT_OF(keys));
    event->text = text;
    event->id = slice_text(values[0]);
    event->type = slice_text(values[1]);
    event->created = stripe_time_or(values[2], 0);
    event->api_version = values[3];
    event->thin = slice_is_object(values[5]);
    event->object = event->thin ? values[5] : slice_get(values[4], "object");
    event->object_type = slice_get(event->object, event->thin ? "type" : "object");
    event->subject = slice_text(slice_get(event->object, "id"));
    /* A preview looks like an invoice, but says nothing about the real one. */
    if (text_equal(event->type, "invoice.upcoming"))
        return false;
    if (!event->subject &&
        slice_equals(event->object_type, "entitlements.active_entitlement_summary"))
        event->subject = stripe_reference(slice_get(event->object, "customer"));
    if (!event->id || !event->type || !event->created || !event->subject)
        return false;
    event->key = xasprintf("%.*s%s", (int)MIN(event->object_type.size, 100),
                           event->object_type.size ? event->object_type.data : "", event->subject);
    return true;
}

static bool concerns(const struct fetch_queue *fetches, const struct event *event,
                     const struct resource *resource)
{
    if (text_equal(resource->set_event, event->type))
        return fetches->wanted[resource->index];
    /* The list of accounts does not hold the account itself. */
    return slice_equals(event->object_type, resource->object) && resource->form == FORM_LIST &&
           (event->thin ? !resource->parent || resource->events
                        : json_contains_text(resource->events, event->type)) &&
           (resource->v2 || !text_equal(event->subject, fetches->account->id)) &&
           fetches_want(fetches, resource);
}

static bool concerns_any(const struct fetch_queue *fetches, const struct event *event)
{
    const struct resources *resources = fetches->account->reader->resources;

    for (size_t i = 0; i < resources->count; i++)
        if (concerns(fetches, event, &resources->all[i]))
            return true;
    return false;
}

static bool is_relevant(struct events *events, const struct event *event)
{
    return concerns_any(&events->account->event_fetches, event) ||
           implied_event_matters(events->account, event->text);
}

static bool can_trust_payload(const struct reader *reader, const struct event *event,
                              const struct resource *resource)
{
    return !event->thin && !reader_selection(reader, resource)->always_fetches &&
           slice_equals(event->api_version, resources_api_version(&reader->config));
}

/* Whether the payload shows that the object is none of the resource's `unlisted`. */
static bool list_has(const struct resource *resource, struct slice object)
{
    const char *field;
    json_t *when;

    json_object_foreach ((json_t *)resource->unlisted, field, when) {
        struct slice value = slice_get(object, field);

        if (json_is_true(when) ? value.size && value.data[0] != 'n' : !slice_is_true(value))
            return false;
    }
    return !json_is_true(resource->unlisted);
}

/* `tied`: the payload may not be the object's last state of that second, or of a later listing. */
static void apply_to(struct account *account, const struct event *event,
                     const struct resource *resource, bool tied)
{
    struct fetch_queue *fetches = &account->event_fetches;
    AUTO_FREE char *parent_id =
        resource->parent ? stripe_reference(slice_get(event->object, resource->parent_field))
                         : NULL;
    AUTO_FREE char *path = event->thin ? slice_text(slice_get(event->object, "url")) : NULL;
    struct origin origin = {.parent_id = parent_id,
                            .stamp = event->created,
                            .event_at = event->created,
                            .through = change_through(account, resource, event->created),
                            .is_payload = true};
    struct change change = {.resource = resource,
                            .id = event->subject,
                            .parent_id = parent_id,
                            .at = event->created,
                            .path = path,
                            .is_untied = !tied};
    bool deletes = json_contains_text(resource->delete_events, event->type);

    if (text_equal(resource->set_event, event->type)) {
        change.id = NULL;
        change_note(account, &change);
    } else if (deletes && !event->thin && (!tied || (resource->parent && !parent_id))) {
        records_delete_object(fetches, resource, event->subject, &origin);
    } else if (resource->needs_expand && !parent_id) {
        return; /* such as a source that is attached to no customer */
    } else if (!tied && can_trust_payload(account->reader, event, resource)) {
        records_add_object(fetches, resource, event->object, &origin);
    } else {
        change.is_gone = deletes;
        if (resource->created_field)
            change.created = stripe_time_or(slice_get(event->object, resource->created_field), 0);
        change.list_has_it = list_has(resource, event->object);
        change_note(account, &change);
    }
}

static enum dedup_verdict remember(struct events *events, const struct event *event)
{
    uint64_t hash = text_hash(0, event->key);

    events->account->changed = true;
    events->account->last_event_at = MAX(events->account->last_event_at, event->created);
    return event_dedup_add(&events->dedup,
                           (struct seen_event){event->created, text_hash(0, event->id),
                                               (uint32_t)(hash ^ hash >> 32)});
}

/*
 * An event from before its stream was last listed leads to a fetch. A row that the listing
 * confirmed keeps its old stamp, and an object that was deleted before it has no tombstone, so the
 * old payload could replace the one or bring the other back. A run that only applies events may
 * have no state of a stream that another run has listed, and then any payload may be that old.
 */
static void apply(struct events *events, const struct event *event, bool tied,
                  const int64_t *listed_at)
{
    const struct resources *resources = events->account->reader->resources;
    bool only_events = events->account->reader->only_events;

    tied |= event->created <= events->account->refreshed_at;
    for (size_t i = 0; i < resources->count; i++)
        if (concerns(&events->account->event_fetches, event, &resources->all[i]))
            apply_to(events->account, event, &resources->all[i],
                     tied || event->created <= listed_at[i] || (only_events && !listed_at[i]));
}

#define AUTO_EVENT __attribute__((cleanup(event_release)))

void events_apply_pushed(struct events *events, struct slice text)
{
    struct changes *changes = events->account->changes;
    AUTO_EVENT struct event event = {0};

    if (!event_read(&event, text) || !is_relevant(events, &event))
        return;

    enum dedup_verdict verdict = remember(events, &event);

    if (verdict == EVENT_REPEATED)
        return;

    AUTO_FREE int64_t *listed_at = events->listed_at(events->context);

    if (event.created < reader_now(events->account->reader) - OLD_PUSH) {
        changes->lane = LANE_BACKLOG;
        changes->pushes_end_at = clock_monotonic() + PUSH_GAP;
    }
    implied_take_event(events->account, text);
    apply(events, &event, verdict != EVENT_NEW, listed_at);
    changes->lane = LANE_NEWS;
}

/* Keeps `newest` small. Only events of one second can tie, so the later seconds may go. */
static void forget_later_events(struct event_order *order, int64_t second)
{
    const char *key;
    json_t *time;
    void *next;

    if (json_object_size(order->newest) <= NEWEST_LIMIT)
        return;
    json_object_foreach_safe (order->newest, next, key, time)
        if (llabs(json_integer_value(time)) > second)
            json_object_del(order->newest, key);
    if (json_object_size(order->newest) > NEWEST_LIMIT * 10) {
        json_object_clear(order->newest);
        order->unsure_second = second;
    }
}

static void note_order(struct event_order *order, const struct event *event)
{
    int64_t newest = llabs(json_int_or(order->newest, event->key, 0));

    if (event->created >= newest)
        json_object_set_new_nocheck(
            order->newest, event->key,
            json_integer(event->created == newest ? -event->created : event->created));
}

static bool has_history(const struct reader *reader, const struct resource *resource)
{
    const struct stream *stream = reader_selection(reader, resource)->stream;

    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        if (resource_is_embedded(child) && has_history(reader, child))
            return true;
    return stream && stream->has_history;
}

/*
 * An event that is not its object's newest matters only as a version in a history table. Its
 * payload goes the way of a late webhook, and is worth no fetch if it cannot be trusted.
 */
static void apply_for_history(struct events *events, const struct event *event,
                              const int64_t *listed_at)
{
    const struct reader *reader = events->account->reader;

    for (size_t i = 0; i < reader->resources->count; i++) {
        const struct resource *resource = &reader->resources->all[i];
        bool deletes = !event->thin && json_contains_text(resource->delete_events, event->type);

        if (has_history(reader, resource) && event->created > listed_at[i] &&
            concerns(&events->account->event_fetches, event, resource) &&
            !text_equal(resource->set_event, event->type) &&
            (deletes || can_trust_payload(reader, event, resource)))
            apply_to(events->account, event, resource, false);
    }
}

/* Stripe lists the newest first, so the first event of an object in a second has its last state. */
static bool is_first_of_second(const struct event *page, size_t place)
{
    for (size_t i = place; i-- > 0 && page[i].created == page[place].created;)
        if (text_equal(page[i].key, page[place].key))
            return false;
    return true;
}

static void apply_polled(struct events *events, const struct event_order *order,
                         const struct event *page, size_t place, const int64_t *listed_at)
{
    const struct event *event = &page[place];
    int64_t newest = json_int_or(order->newest, event->key, 0);
    enum dedup_verdict verdict = remember(events, event);

    if (verdict == EVENT_REPEATED)
        return;
    events->saw_news |= verdict != EVENT_TOO_OLD;
    implied_take_event(events->account, event->text);
    /* EVENT_TOO_OLD is safe here: any event of the same second is in this chain too. */
    if (llabs(newest) == event->created)
        apply(events, event,
              newest < 0 || verdict == EVENT_TIED || event->created == order->unsure_second,
              listed_at);
    else if (events->account->reader->keeps_history && verdict != EVENT_TIED &&
             is_first_of_second(page, place))
        apply_for_history(events, event, listed_at);
}

void events_apply_page(struct events *events, struct event_order *order, const struct slice *texts,
                       size_t count)
{
    AUTO_FREE struct event *page = xcalloc(count, sizeof *page);
    AUTO_FREE int64_t *listed_at = events->listed_at(events->context);
    size_t relevant = 0;

    order->newest = order->newest ? order->newest : json_object();
    /* Finds each object's newest event before any is applied, so that no tied payload is stored. */
    for (size_t i = 0; i < count; i++) {
        struct event event = {0};

        if (event_read(&event, texts[i]) && is_relevant(events, &event)) {
            note_order(order, &event);
            page[relevant++] = event;
        } else {
            event_release(&event);
        }
    }
    for (size_t i = 0; i < relevant; i++)
        apply_polled(events, order, page, i, listed_at);
    if (relevant)
        forget_later_events(order, page[relevant - 1].created);
    while (relevant)
        event_release(&page[--relevant]);
}

bool events_are_backed_up(const struct events *events)
{
    return changes_exceed(events->account->changes, 2 * (size_t)DIRTY_LIMIT) ||
           events->account->event_fetches.pending_count >= FETCH_BACKLOG;
}
