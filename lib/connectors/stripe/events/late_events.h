/*
 * Finds events that Stripe lists long after their time. Each event that is applied goes into the
 * digest of its minute. Once an hour a poll reads the last two hours again, and only the minutes
 * whose digests differ are applied again. An event that is counted twice costs that, and no more.
 * No I/O.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The XOR of the hashes of each minute's events. Minutes with none are left out. */
struct minute_digests {
    struct minute_digest {
        int64_t start;
        uint32_t digest;
    } * minutes; /* oldest first */
    size_t count;
};

/* All zero before the first poll. */
struct late_events {
    int64_t from; /* the next check reads the events from this time on */
    int64_t due;  /* the time of that check */
    struct minute_digests applied;
    struct minute_digests unmatched; /* during a check: `applied`, less the events read again */
    bool is_checking;
};

/* Events are followed from `from` on. */
void late_events_start(struct late_events *late, int64_t from, int64_t now);
void late_events_release(struct late_events *late);
/* Call this once for each event, when no poll's overlap will read it again. */
void late_events_count(struct late_events *late, const char *id, int64_t created);

/* Starts a check of the events from `late->from` that have been counted so far. */
void late_events_begin_check(struct late_events *late, int64_t now);
void late_events_compare(struct late_events *late, const char *id, int64_t created);
/* Once all are compared: takes the next run of minutes that differ. False if the check is over. */
bool late_events_take_difference(struct late_events *late, int64_t *low, int64_t *high);

json_t *late_events_to_json(const struct late_events *late);
void late_events_from_json(struct late_events *late, const json_t *json);
