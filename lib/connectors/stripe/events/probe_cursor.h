/*
 * What a probe knows of an account: enough to ask for its events as the next poll would, and to
 * tell whether any is new. No I/O.
 */
#pragma once

#include "connectors/stripe/events/events.h"

/* Times are Stripe's, unless their name ends in `ms`. */
struct probe_cursor {
    int64_t base_ms; /* the `polled_ms` of the checkpoint that it goes on from */
    int64_t until;   /* a poll from this time on has more to do, and must be a run */
    int64_t wake_by; /* a run is due by then, even between polls; or 0 */

    /* These stand for the members of `struct events` and `struct poller`. */
    int64_t polled_ms;
    double interval;
    struct probed_list {
        int64_t from; /* probes read the events from this time on */
        int64_t read_to;
        struct overlap known;
    } lists[2];
    size_t list_count; /* 0 for a gate, which finds news in any answer */
};

void probe_cursor_parse(struct probe_cursor *cursor, const json_t *json);
json_t *probe_cursor_render(const struct probe_cursor *cursor);

/* False unless this run's last poll found nothing new. It leaves `wake_by` to the caller. */
bool probe_cursor_of(const struct events *events, struct probe_cursor *cursor);
/* The time up to which all events have been read. Not for a gate. */
int64_t probe_cursor_through(const struct probe_cursor *cursor);
/* Whether a probe can stand in for the poll that is due this many seconds after `now`. */
bool probe_cursor_covers(const struct probe_cursor *cursor, int64_t now, double seconds);
/*
 * Moves the list on by a page that was requested after the second `stamp`. False, with no change,
 * if the page has an event that is not known.
 */
bool probed_list_take_page(struct probed_list *list, const struct page *page, int64_t stamp,
                           int64_t overlap_seconds);
/*
 * Has a run go on as if it had made the probes' polls. False if they did not go on from its
 * checkpoint, as after a restore.
 */
bool probe_cursor_adopt(const struct probe_cursor *cursor, struct events *events);
