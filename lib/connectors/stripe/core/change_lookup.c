#include "connectors/stripe/core/change_lookup.h"

#include "common/json.h"

#include <sys/param.h>

enum { LOOKUP_BATCH = 2000 };

/*
 * A fetch stores the object's row and the sets of its children, so all of these must be newer than
 * the change. Returns how many queries that takes; 0 if stamps cannot tell.
 */
static size_t plan_queries(const struct lane *lane, bool of_parents, struct stamp_query *queries)
{
    const struct account *account = lane->stream->changes->account;
    const struct fetch_queue *fetches = &account->event_fetches;
    const struct resource *resource = lane->stream->resource;
    size_t count = 0;

    if (resource->parent_owns_rows || resource->fills)
        return 0;
    if (fetches->wanted[resource->index])
        queries[count++] = (struct stamp_query){reader_selection(account->reader, resource)->stream,
                                                account->id, NULL, of_parents, NULL};
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling) {
        if (!fetches_descend_to(fetches, child) || !fetches_lead_to_rows(fetches, child) ||
            resource_has_own_events(child))
            continue;
        if (of_parents || !fetches->wanted[child->index] || child->first_child || child->fills ||
            child->parent_owns_rows || count + 1 == COUNT_OF(lane->tickets))
            return 0;
        queries[count++] = (struct stamp_query){reader_selection(account->reader, child)->stream,
                                                account->id, NULL, true, NULL};
    }
    for (size_t i = 0; i < count; i++)
        if (!queries[i].stream)
            return 0;
    return count;
}

/* Consumes `ids`. Returns a ticket, or 0 if there is nothing to ask. */
static int64_t ask_created(const struct lane *lane, json_t *ids)
{
    const struct account *account = lane->stream->changes->account;
    const struct resource *resource = lane->stream->resource;
    struct stamp_query query = {reader_selection(account->reader, resource)->stream, account->id,
                                ids, false, resource->created_field};

    if (json_array_size(ids) && query.stream && !resource->fills)
        return record_queue_ask_stamps(account->reader->queue, &query);
    json_decref(ids);
    return 0;
}

static void ask(struct lane *lane)
{
    struct stamp_query queries[COUNT_OF(lane->tickets)];
    AUTO_JSON json_t *ids = json_array();
    json_t *undated = json_array();
    bool of_parents = false;

    for (size_t i = 0; i < lane->set.count && json_array_size(ids) < LOOKUP_BATCH; i++) {
        struct dirty *entry = lane->set.entries[i];

        if (entry->lookup != LOOKUP_NEEDED ||
            (json_array_size(ids) && entry->is_parent != of_parents))
            continue;
        of_parents = entry->is_parent;
        entry->lookup = LOOKUP_ASKED;
        lane->set.unasked--;
        json_array_append_new(ids, json_lossy_string(entry->id));
        if (entry->seeks_created)
            json_array_append_new(undated, json_lossy_string(entry->id));
    }
    size_t count = plan_queries(lane, of_parents, queries);

    lane->tickets[lane->ticket_count++] = ask_created(lane, undated);
    for (size_t i = 0; i < count; i++) {
        queries[i].ids = json_deep_copy(ids);
        lane->tickets[lane->ticket_count++] =
            record_queue_ask_stamps(lane->stream->changes->account->reader->queue, &queries[i]);
    }
}

/* Consumes `answer`, and keeps each id's lower stamp. A missing one counts as 0. */
static void keep_lowest(struct lane *lane, json_t *answer)
{
    const char *id;
    json_t *stamp;

    if (!lane->stamps) {
        lane->stamps = answer;
        return;
    }
    json_object_foreach (lane->stamps, id, stamp)
        json_integer_set(stamp, MIN(json_integer_value(stamp), json_int_or(answer, id, 0)));
    json_decref(answer);
}

/* Whether reading an object for a change also dirties others, which any other read would not. */
static bool passes_changes_on(const struct resource *resource)
{
    for (size_t i = 0; i < resource->rules.turn_count; i++)
        if (resource->rules.turns[i].also)
            return true;
    return resource->rules.implied_count && resource_announcer(resource) != resource;
}

/* Whether reading an object leaves work in the checkpoint: a timer, or a reference to follow. */
static bool leaves_work(const struct reader *reader, const struct resource *resource)
{
    for (size_t i = 0; i < resource->rules.reference_count; i++)
        if (referenced_is_followed(reader, resource, resource->rules.references[i].target))
            return true;
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        if (resource_is_embedded(child) && leaves_work(reader, child))
            return true;
    return resource->rules.turn_count > 0;
}

/* Replaces the entry with one that a list can fetch. */
static void give_created(struct lane *lane, struct dirty *entry, int64_t created)
{
    struct dirty *dated = dirty_new(entry->id, created);

    dated->resource = entry->resource;
    dated->through = entry->through;
    dated->list_has_it = true;
    dated->lookup = LOOKUP_DONE;
    dirty_merge(dated, entry);
    lane_remove(lane, entry);
    changes_add(lane->stream->changes, dated, (enum lane_kind)(lane - lane->stream->lanes));
}

static void date_entries(struct lane *lane, json_t *times)
{
    const char *id;
    json_t *time;

    json_object_foreach (times, id, time) {
        AUTO_FREE struct dirty *like = dirty_new(id, 0);
        struct dirty *entry = dirty_set_find(&lane->set, like);
        int64_t created = json_integer_value(time);

        if (entry && entry->seeks_created && entry->lookup == LOOKUP_DONE && created > 0 &&
            created <= entry->at)
            give_created(lane, entry, created);
    }
}

static void drop_stored(struct lane *lane)
{
    const struct account *account = lane->stream->changes->account;
    const struct resource *resource = lane->stream->resource;
    bool must_fetch = passes_changes_on(resource) || (account->reader->request->shares_tables &&
                                                      leaves_work(account->reader, resource));

    for (size_t i = lane->set.count; i--;) {
        struct dirty *entry = lane->set.entries[i];

        if (entry->lookup != LOOKUP_ASKED)
            continue;

        int64_t stamp = json_int_or(lane->stamps, entry->id, 0);

        entry->lookup = LOOKUP_DONE;
        /* A stamp above those of all records is a hand edit's, or another engine's. */
        if (stamp > entry->at && stamp <= account->highest_stamp && (!must_fetch || entry->at <= 1))
            lane_remove(lane, entry);
    }
    json_decref(lane->stamps);
    lane->stamps = NULL;
}

bool lane_look_up(struct lane *lane)
{
    struct record_queue *queue = lane->stream->changes->account->reader->queue;

    if (!lane->ticket_count && !lane->set.unasked)
        return false;
    if (!lane->ticket_count)
        ask(lane);
    for (; lane->ticket_count > 1; lane->ticket_count--) {
        json_t *answer = record_queue_take_stamps(queue, lane->tickets[lane->ticket_count - 1]);

        if (!answer)
            return false;
        keep_lowest(lane, answer);
    }
    AUTO_JSON json_t *times =
        lane->tickets[0] ? record_queue_take_stamps(queue, lane->tickets[0]) : json_object();

    if (!times)
        return false;
    lane->ticket_count = 0;
    drop_stored(lane);
    date_entries(lane, times);
    return true;
}
