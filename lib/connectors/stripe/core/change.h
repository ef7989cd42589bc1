/*
 * How any code says that an object may have changed at Stripe. The change is saved with the
 * account's next checkpoint, holds its stream's watermark back, and leads to a fresh copy of the
 * object, or to its deletion if Stripe no longer has it. Changes to unwanted streams are ignored.
 */
#pragma once

#include "connectors/stripe/core/account.h"

struct change {
    const struct resource *resource;
    const char *id;        /* NULL if any of the children of `parent_id` may have changed */
    const char *parent_id; /* for a child resource; else NULL */
    /*
     * Stripe's time of the change. No request is made if the row has a later stamp, so a time of 1
     * fetches the object only if it has no row.
     */
    int64_t at;
    int64_t created; /* the object's, if known, which lets a list page fetch it; else 0 */

    /* An event's own object may set these. */
    const char *path; /* the object's URL, from a thin event */
    bool is_untied;   /* no other change to it is known in that second, so it is fetched at once */
    bool is_gone;     /* the event is its deletion, so no list would show it */
    bool list_has_it; /* its payload shows that it is none of the resource's `unlisted` */
};

/* The time up to which the stream is complete without a change that was made at `at`. */
int64_t change_through(const struct account *account, const struct resource *resource, int64_t at);
void change_note(struct account *account, const struct change *change);
/* Notes the children that a changed parent did not bring along. They may be too many for a queue.
 */
void change_note_fetch(struct account *account, const struct fetch_spec *spec);
