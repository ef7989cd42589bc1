/*
 * Event dedup: remembers the latest applied events in the checkpoint. A repeated event is skipped,
 * and two events about one object in one second are detected however far apart they arrive. The set
 * is bounded, and records how far back it is complete. No I/O.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

struct seen_event {
    int64_t created;
    uint64_t event;  /* a hash of its id */
    uint32_t object; /* a hash of its object's id; a collision costs a needless fetch */
};

/* All zero when empty. */
struct event_dedup {
    struct seen_event *events; /* oldest first */
    size_t count;
    int64_t forgotten; /* events up to this second may be missing */
};

enum dedup_verdict {
    EVENT_NEW,
    EVENT_REPEATED,
    EVENT_TIED,    /* another event about its object has the same second */
    EVENT_TOO_OLD, /* older than the set remembers */
};

/* Classifies the event against the earlier ones, and remembers it. */
enum dedup_verdict event_dedup_add(struct event_dedup *dedup, struct seen_event event);
void event_dedup_forget_before(struct event_dedup *dedup, int64_t second);
void event_dedup_release(struct event_dedup *dedup);

/* If `brief`, the older events are left out, as if they were forgotten. */
json_t *event_dedup_to_json(const struct event_dedup *dedup, bool brief);
void event_dedup_from_json(struct event_dedup *dedup, const json_t *json);
