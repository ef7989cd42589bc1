#include "connectors/stripe/events/probe_cursor.h"

#include "common/json.h"
#include "common/mapping.h"
#include "common/text.h"
#include "connectors/stripe/events/poll_chain.h"

#include <sys/param.h>

static const struct mapping cursor_keys[] = {
    MAP(probe_cursor, base_ms),   MAP(probe_cursor, until),    MAP(probe_cursor, wake_by),
    MAP(probe_cursor, polled_ms), MAP(probe_cursor, interval), {0},
};

static int64_t integer_at(const json_t *array, size_t index)
{
    return json_integer_value(json_array_get(array, index));
}

/* A list is an array: `from`, `read_to`, and then the time and the hash of each known event. */
static void parse_list(struct probed_list *list, const json_t *json)
{
    struct overlap *known = &list->known;

    *list = (struct probed_list){.from = integer_at(json, 0), .read_to = integer_at(json, 1)};
    for (size_t i = 2; i + 1 < json_array_size(json) && known->count < OVERLAP_LIMIT; i += 2)
        known->events[known->count++] =
            (struct overlap_event){integer_at(json, i), (uint64_t)integer_at(json, i + 1)};
}

static json_t *render_list(const struct probed_list *list)
{
    json_t *json = json_pack("[II]", (json_int_t)list->from, (json_int_t)list->read_to);

    for (size_t i = 0; i < list->known.count; i++) {
        json_array_append_new(json, json_integer(list->known.events[i].created));
        json_array_append_new(json, json_integer((json_int_t)list->known.events[i].hash));
    }
    return json;
}

void probe_cursor_parse(struct probe_cursor *cursor, const json_t *json)
{
    const json_t *lists = json_object_get(json, "lists");

    mapping_parse(cursor_keys, json, cursor, NULL);
    cursor->list_count = MIN(json_array_size(lists), COUNT_OF(cursor->lists));
    for (size_t i = 0; i < cursor->list_count; i++)
        parse_list(&cursor->lists[i], json_array_get(lists, i));
}

json_t *probe_cursor_render(const struct probe_cursor *cursor)
{
    static const struct probe_cursor defaults;
    json_t *json = mapping_render(cursor_keys, cursor, &defaults), *lists = json_array();

    for (size_t i = 0; i < cursor->list_count; i++)
        json_array_append_new(lists, render_list(&cursor->lists[i]));
    json_object_set_new(json, "lists", lists);
    return json;
}

bool probe_cursor_of(const struct events *events, struct probe_cursor *cursor)
{
    *cursor = (struct probe_cursor){.base_ms = events->polled_ms,
                                    .until = NO_BOUND,
                                    .polled_ms = events->polled_ms,
                                    .interval = events->interval};
    for (size_t v2 = 0; v2 < COUNT_OF(events->pollers) && events->pollers[v2].needed; v2++) {
        const struct poller *poller = &events->pollers[v2];

        if (!poller->overlap.is_quiet || poller->chain_count || poller_refusal(poller)->since)
            return false;
        cursor->until = MIN(cursor->until, poller->late.due);
        cursor->lists[cursor->list_count++] =
            (struct probed_list){poller->settled, poller->read_to, poller->overlap};
    }
    return true;
}

int64_t probe_cursor_through(const struct probe_cursor *cursor)
{
    return MIN(cursor->lists[0].read_to, cursor->lists[cursor->list_count - 1].read_to) - 1;
}

/* A probe that came too late would waste a read. `now` is a lower bound, and timers are late. */
bool probe_cursor_covers(const struct probe_cursor *cursor, int64_t now, double seconds)
{
    return (double)now + 1.05 * seconds + 3 < (double)cursor->until;
}

static bool is_known(const struct overlap *known, struct slice event)
{
    AUTO_FREE char *id = slice_text(slice_get(event, "id"));

    for (size_t i = 0; id && i < known->count; i++)
        if (known->events[i].hash == text_hash(0, id))
            return true;
    return false;
}

/*
 * `from` moves only to leave known events out. So a probe reads at least the overlap of a poll, and
 * also finds the events that are listed later than that.
 */
static void forget_settled(struct probed_list *list, int64_t settled)
{
    struct overlap *known = &list->known;
    size_t kept = 0;

    for (size_t i = 0; i < known->count; i++)
        if (known->events[i].created < settled)
            list->from = MAX(list->from, known->events[i].created + 1);
        else
            known->events[kept++] = known->events[i];
    known->count = kept;
}

bool probed_list_take_page(struct probed_list *list, const struct page *page, int64_t stamp,
                           int64_t overlap_seconds)
{
    /* A run knows what to do about a clock that has been set back. */
    if (page->has_more || stamp + 2 < list->read_to)
        return false;
    for (struct slice rest = page->objects, event; slice_next(&rest, &event);)
        if (!is_known(&list->known, event))
            return false;
    list->read_to = MAX(list->read_to, stamp + 1);
    forget_settled(list, list->read_to - overlap_seconds);
    return true;
}

/* `settled` stays, so the next poll reads the probes' time again, and counts its events. */
bool probe_cursor_adopt(const struct probe_cursor *cursor, struct events *events)
{
    if (cursor->base_ms != events->polled_ms)
        return false;
    for (size_t v2 = 0; v2 < cursor->list_count; v2++) {
        struct poller *poller = &events->pollers[v2];

        if (!poller->coverage->cursor || poller->chain_count ||
            poller->read_to >= cursor->lists[v2].read_to)
            continue;
        poller->polled_at = poller->read_to = cursor->lists[v2].read_to;
        poller_update_coverage(poller);
    }
    if (cursor->list_count) {
        events->polled_ms = cursor->polled_ms;
        events->interval = cursor->interval;
    }
    return true;
}
