#include "connectors/stripe/events/event_dedup.h"

#include "common/alloc.h"
#include "common/json.h"

#include <string.h>
#include <sys/param.h>

enum { EVENT_LIMIT = 2048, BRIEF_EVENT_LIMIT = 256 };

static void forget_oldest(struct event_dedup *dedup, size_t count)
{
    if (!count)
        return;
    dedup->forgotten = MAX(dedup->forgotten, dedup->events[count - 1].created);
    dedup->count -= count;
    memmove(dedup->events, dedup->events + count, dedup->count * sizeof *dedup->events);
}

enum dedup_verdict event_dedup_add(struct event_dedup *dedup, struct seen_event event)
{
    enum dedup_verdict result = event.created <= dedup->forgotten ? EVENT_TOO_OLD : EVENT_NEW;
    size_t position = dedup->count;

    /* A long poll brings many events that are older than all of a full set. */
    if (dedup->count >= EVENT_LIMIT && event.created < dedup->events[0].created) {
        dedup->forgotten = MAX(dedup->forgotten, event.created);
        return result;
    }
    while (position && dedup->events[position - 1].created > event.created)
        position--;
    for (size_t i = position; i && dedup->events[i - 1].created == event.created; i--) {
        if (dedup->events[i - 1].event == event.event)
            return EVENT_REPEATED;
        if (dedup->events[i - 1].object == event.object)
            result = EVENT_TIED;
    }
    dedup->events = xreallocarray(dedup->events, dedup->count + 1, sizeof *dedup->events);
    memmove(dedup->events + position + 1, dedup->events + position,
            (dedup->count++ - position) * sizeof *dedup->events);
    dedup->events[position] = event;
    forget_oldest(dedup, dedup->count > EVENT_LIMIT);
    return result;
}

void event_dedup_forget_before(struct event_dedup *dedup, int64_t second)
{
    size_t count = 0;

    while (count < dedup->count && dedup->events[count].created < second)
        count++;
    forget_oldest(dedup, count);
}

void event_dedup_release(struct event_dedup *dedup)
{
    free(dedup->events);
    *dedup = (struct event_dedup){0};
}

/* Writes hex and a space, and returns the end. printf would dominate the cost of a commit. */
static char *put_number(char *at, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[number >> shift & 15];
    *at++ = ' ';
    return at;
}

/* Three hexadecimal numbers for each event: the seconds since the one before, and the hashes. */
json_t *event_dedup_to_json(const struct event_dedup *dedup, bool brief)
{
    size_t first = brief && dedup->count > BRIEF_EVENT_LIMIT ? dedup->count - BRIEF_EVENT_LIMIT : 0;
    int64_t forgotten = MAX(dedup->forgotten, first ? dedup->events[first - 1].created : 0);
    AUTO_FREE char *text = xmalloc((dedup->count - first) * 3 * sizeof "ffffffffffffffff" + 1);
    char *end = text;

    for (size_t i = first; i < dedup->count; i++) {
        const struct seen_event *event = &dedup->events[i];

        end = put_number(end, (uint64_t)(event->created - (i > first ? event[-1].created : 0)));
        end = put_number(put_number(end, event->event), event->object);
    }
    return json_pack("{sI so}", "forgotten", (json_int_t)forgotten, "events",
                     json_stringn_nocheck(text, (size_t)(end - text) - (end > text)));
}

void event_dedup_from_json(struct event_dedup *dedup, const json_t *json)
{
    AUTO_FREE char *text = xstrdup(json_text_or(json, "events", ""));
    struct seen_event event = {0};

    dedup->forgotten = json_int_or(json, "forgotten", 0);
    for (char *at = text, *before = NULL; *at && at != before;) {
        before = at;
        event.created += (uint32_t)strtoull(at, &at, 16);
        event.event = strtoull(at, &at, 16);
        event.object = (uint32_t)strtoull(at, &at, 16);
        event_dedup_add(dedup, event);
    }
}
