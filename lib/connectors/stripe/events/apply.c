#include "connectors/stripe/events/apply.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/implied.h"
#include "connectors/stripe/core/records.h"

#include <sys/param.h>

enum { FETCH_BACKLOG = 200, NEWEST_LIMIT = 10000 };

struct event {
    char *id, *type;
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
    free(event->subject);
}

/* False if the event is not about an object with an id. */
static bool event_read(struct event *event, struct slice text)
{
    static const char *const keys[] = {"id",          "type", "created",
                                       "api_version", "data", "related_object"};
    struct slice values[COUNT_OF(keys)];

    slice_pick(text, keys, values, COUNT_OF(keys));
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
    return event->id && event->type && event->created && event->subject;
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

static bool is_relevant(struct events *events, const struct event *event, struct slice text)
{
    return concerns_any(&events->account->event_fetches, event) ||
           implied_event_matters(events->account, text);
}

static bool can_trust_payload(const struct reader *reader, const struct event *event,
                              const struct resource *resource)
{
    return !event->thin && !reader_selection(reader, resource)->always_fetches &&
           slice_equals(event->api_version, resources_api_version(&reader->config));
}

/* `tied`: another event may share this one's second, so their order is unknown. */
static void apply_to(struct fetch_queue *fetches, const struct event *event,
                     const struct resource *resource, bool tied)
{
    AUTO_FREE char *parent_id =
        resource->parent ? stripe_reference(slice_get(event->object, resource->parent_field))
                         : NULL;
    AUTO_FREE char *path = event->thin ? slice_text(slice_get(event->object, "url")) : NULL;
    /* This event stands for the object's earlier events since the last poll. */
    int64_t through =
        MAX(MIN(fetches->account->coverage[resource->v2].cursor, event->created) - 1, 0);
    struct origin origin = {parent_id, event->created, event->created, through, .is_payload = true};
    struct fetch_spec spec = {.resource = resource,
                              .id = event->subject,
                              .parent_id = parent_id,
                              .path = path,
                              .event_at = event->created,
                              .through = through,
                              .after_that_time = tied};
    bool deletes = json_contains_text(resource->delete_events, event->type);

    if (text_equal(resource->set_event, event->type)) {
        spec.id = NULL;
        fetches_add(fetches, &spec);
    } else if (deletes && !event->thin && (!tied || (resource->parent && !parent_id))) {
        records_delete_object(fetches, resource, event->subject, &origin);
    } else if (resource->needs_expand && !parent_id) {
        return; /* such as a source that is attached to no customer */
    } else if (!tied && can_trust_payload(fetches->account->reader, event, resource)) {
        records_add_object(fetches, resource, event->object, &origin);
    } else {
        fetches_add(fetches, &spec);
    }
}

/* An object's type is part of its key: a coupon and a product may have one id. */
static char *key_of(const struct event *event)
{
    return xasprintf("%.*s%s", (int)MIN(event->object_type.size, 100),
                     event->object_type.size ? event->object_type.data : "", event->subject);
}

static enum dedup_verdict remember(struct events *events, const struct event *event)
{
    AUTO_FREE char *key = key_of(event);
    uint64_t hash = text_hash(0, key);

    events->account->changed = true;
    events->account->last_event_at = MAX(events->account->last_event_at, event->created);
    return event_dedup_add(&events->dedup,
                           (struct seen_event){event->created, text_hash(0, event->id),
                                               (uint32_t)(hash ^ hash >> 32)});
}

static void apply(struct events *events, const struct event *event, bool tied)
{
    const struct resources *resources = events->account->reader->resources;

    for (size_t i = 0; i < resources->count; i++)
        if (concerns(&events->account->event_fetches, event, &resources->all[i]))
            apply_to(&events->account->event_fetches, event, &resources->all[i], tied);
}

#define AUTO_EVENT __attribute__((cleanup(event_release)))

/*
 * Stripe retries a webhook for days. If the object was deleted before its stream was listed, no
 * tombstone exists, and the old payload would bring the row back.
 */
static bool predates_listing(const struct fetch_queue *fetches, const struct event *event,
                             const int64_t *listed_at)
{
    const struct resources *resources = fetches->account->reader->resources;

    for (size_t i = 0; i < resources->count; i++)
        if (event->created <= listed_at[i] && concerns(fetches, event, &resources->all[i]))
            return true;
    return false;
}

void events_apply_pushed(struct events *events, struct slice text, const int64_t *listed_at)
{
    AUTO_EVENT struct event event = {0};

    if (!event_read(&event, text) || !is_relevant(events, &event, text))
        return;

    enum dedup_verdict verdict = remember(events, &event);

    if (verdict != EVENT_REPEATED)
        implied_take_event(events->account, text);
    if (verdict != EVENT_REPEATED)
        apply(events, &event,
              verdict != EVENT_NEW ||
                  predates_listing(&events->account->event_fetches, &event, listed_at));
}

/* Finds each object's newest event before any is applied, so that a tied payload is not stored. */
static void note_newest_events(struct poller *poller, struct slice page)
{
    struct slice text;

    if (json_object_size(poller->newest) > NEWEST_LIMIT) {
        json_object_clear(poller->newest);
        poller->unsure_second = poller->second;
    }
    while (slice_next(&page, &text)) {
        AUTO_EVENT struct event event = {0};
        bool relevant = event_read(&event, text) &&
                        concerns_any(&poller->events->account->event_fetches, &event);
        AUTO_FREE char *key = relevant ? key_of(&event) : NULL;
        int64_t newest = key ? llabs(json_int_or(poller->newest, key, 0)) : 0;

        if (key && event.created >= newest)
            json_object_set_new_nocheck(
                poller->newest, key,
                json_integer(event.created == newest ? -event.created : event.created));
    }
}

void events_apply_page(struct poller *poller, struct slice page)
{
    struct events *events = poller->events;
    struct slice text;

    note_newest_events(poller, page);
    while (slice_next(&page, &text)) {
        AUTO_EVENT struct event event = {0};
        bool relevant = event_read(&event, text) && is_relevant(events, &event, text);

        poller->second = event.created ? event.created : poller->second;
        /* Even an irrelevant event shows that the account is busy. */
        events->saw_news |= !relevant && event.created > poller->coverage->cursor;
        if (!relevant)
            continue;

        AUTO_FREE char *key = key_of(&event);
        int64_t newest = json_int_or(poller->newest, key, 0);
        enum dedup_verdict verdict = remember(events, &event);

        events->saw_news |= verdict != EVENT_REPEATED;
        if (verdict != EVENT_REPEATED)
            implied_take_event(events->account, text);
        /* EVENT_TOO_OLD is safe here: any event of the same second is in this poll too. */
        if (verdict != EVENT_REPEATED && llabs(newest) == event.created)
            apply(events, &event,
                  newest < 0 || verdict == EVENT_TIED || event.created == poller->unsure_second);
    }
}

bool events_are_backed_up(const struct events *events)
{
    return events->account->event_fetches.pending_count >= FETCH_BACKLOG;
}
