#include "connectors/stripe/known.h"

#include "common/alloc.h"
#include "common/json.h"

#include <string.h>
#include <sys/param.h>

enum { KNOWN_LIMIT = 2048, FEW = 256 };

static void forget_oldest(struct known_events *known, size_t count)
{
    if (!count)
        return;
    known->forgotten = MAX(known->forgotten, known->events[count - 1].created);
    known->count -= count;
    memmove(known->events, known->events + count, known->count * sizeof *known->events);
}

enum acquaintance known_meet(struct known_events *known, struct known_event event)
{
    enum acquaintance result = event.created <= known->forgotten ? EVENT_TOO_OLD : EVENT_NEW;
    size_t position = known->count;

    while (position && known->events[position - 1].created > event.created)
        position--;
    for (size_t i = position; i && known->events[i - 1].created == event.created; i--) {
        if (known->events[i - 1].event == event.event)
            return EVENT_REPEATED;
        if (known->events[i - 1].object == event.object)
            result = EVENT_TIED;
    }
    known->events = xreallocarray(known->events, known->count + 1, sizeof *known->events);
    memmove(known->events + position + 1, known->events + position,
            (known->count++ - position) * sizeof *known->events);
    known->events[position] = event;
    forget_oldest(known, known->count > KNOWN_LIMIT);
    return result;
}

void known_forget_before(struct known_events *known, int64_t second)
{
    size_t count = 0;

    while (count < known->count && known->events[count].created < second)
        count++;
    forget_oldest(known, count);
}

void known_release(struct known_events *known)
{
    free(known->events);
    *known = (struct known_events){0};
}

/* Returns the end. Every commit writes the events, and printf would be most of its cost. */
static char *put_number(char *at, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[number >> shift & 15];
    *at++ = ' ';
    return at;
}

/* Three hexadecimal numbers for each event: the seconds since the one before, and the hashes. */
json_t *known_to_json(const struct known_events *known, bool brief)
{
    size_t first = brief && known->count > FEW ? known->count - FEW : 0;
    int64_t forgotten = MAX(known->forgotten, first ? known->events[first - 1].created : 0);
    AUTO_FREE char *text = xmalloc((known->count - first) * 3 * sizeof "ffffffffffffffff" + 1);
    char *end = text;

    for (size_t i = first; i < known->count; i++) {
        const struct known_event *event = &known->events[i];

        end = put_number(end, (uint64_t)(event->created - (i > first ? event[-1].created : 0)));
        end = put_number(put_number(end, event->event), event->object);
    }
    return json_pack("{sI so}", "forgotten", (json_int_t)forgotten, "events",
                     json_stringn_nocheck(text, (size_t)(end - text) - (end > text)));
}

void known_from_json(struct known_events *known, const json_t *json)
{
    AUTO_FREE char *text = xstrdup(json_text_or(json, "events", ""));
    struct known_event event = {0};

    known->forgotten = json_int_or(json, "forgotten", 0);
    for (char *at = text, *before = NULL; *at && at != before;) {
        before = at;
        event.created += (uint32_t)strtoull(at, &at, 16);
        event.event = strtoull(at, &at, 16);
        event.object = (uint32_t)strtoull(at, &at, 16);
        known_meet(known, event);
    }
}
