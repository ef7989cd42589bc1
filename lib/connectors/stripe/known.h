/*
 * The latest events that have been applied. They are part of the checkpoint, so that an event which
 * comes again is skipped, and two about one object in one second are noticed however far apart they
 * arrive. The memory is bounded, and knows how far back it is complete. No I/O.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct known_event {
    int64_t created;
    uint64_t event;  /* a hash of its id */
    uint32_t object; /* a hash of its object's id; a collision costs a needless fetch */
};

/* Zeroed, it is empty. */
struct known_events {
    struct known_event *events; /* oldest first */
    size_t count;
    int64_t forgotten; /* events up to this second may be missing */
};

enum acquaintance {
    EVENT_NEW,
    EVENT_REPEATED,
    EVENT_TIED,    /* another event about its object has the same second */
    EVENT_TOO_OLD, /* to tell */
};

/* Says how the event stands to those before it, and remembers it. */
enum acquaintance known_meet(struct known_events *known, struct known_event event);
void known_forget_before(struct known_events *known, int64_t second);
void known_release(struct known_events *known);

/* If `brief`, the older events are left out, as if they were forgotten. */
json_t *known_to_json(const struct known_events *known, bool brief);
void known_from_json(struct known_events *known, const json_t *json);
