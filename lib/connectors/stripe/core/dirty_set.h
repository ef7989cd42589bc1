/*
 * A dirty set: the objects of one stream that may have changed, in the order in which its list
 * shows them. A set borrows its entries. No I/O.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* In place of a pass of the list: the object is to be fetched alone. These entries sort last. */
enum { PASS_SINGLE = UINT8_MAX };

/* Whether the destination has been asked if the row is newer than the change. */
enum lookup_state { LOOKUP_NEEDED, LOOKUP_ASKED, LOOKUP_DONE };

struct dirty {
    int64_t created; /* the object's; 0 if unknown */
    int64_t at;      /* the time of its newest change */
    int64_t through; /* the stream is complete up to this time without the object */
    /*
     * The oldest and the newest second in which it may have changed more than once; or 0. Only a
     * copy that is read after such a second is sure to be the last of it.
     */
    int64_t first_tie, last_tie;
    uint64_t serial; /* orders its newest change among changes and requests */

    const struct resource *resource;
    char *parent_id, *path; /* owned; or NULL */
    struct chunk *chunk;    /* where it is saved; see change_state.h */
    TAILQ_ENTRY(dirty) chunk_link;
    uint8_t pass;       /* the pass of the list in which to look for it next */
    uint8_t lookup;     /* an enum lookup_state */
    bool is_parent;     /* `id` is a parent, and any of its children may have changed */
    bool seeks_created; /* a list could fetch it, if its row gives its `created` */
    bool list_has_it;   /* if it exists, the list is sure to show it */
    char id[];
};

/* All zero when empty. */
struct dirty_set {
    struct dirty **entries; /* by pass, then newest first, then by id */
    size_t count, capacity;
    size_t unasked; /* entries with LOOKUP_NEEDED */
};

/* All its other members are zero. */
struct dirty *dirty_new(const char *id, int64_t created);
void dirty_free(struct dirty *entry);
/* Makes `entry` stand for the changes of `other` too. */
void dirty_merge(struct dirty *entry, const struct dirty *other);
/* Whether a copy with this stamp was read after the second `at`, which may be 0. */
bool second_is_over(int64_t at, int64_t stamp);
/* Whether a request with this stamp would be of use. The stamp is 0 while it is unknown. */
bool dirty_is_ready(const struct dirty *entry, int64_t stamp);

void dirty_set_release(struct dirty_set *set);
void dirty_set_insert(struct dirty_set *set, struct dirty *entry);
void dirty_set_remove(struct dirty_set *set, struct dirty *entry);
/* The entry for the same object as `like`, in any pass; or NULL. */
struct dirty *dirty_set_find(const struct dirty_set *set, const struct dirty *like);
/* The index of the first entry of this pass that was created before `lt`, or else of a later pass.
 */
size_t dirty_set_seek(const struct dirty_set *set, size_t pass, int64_t lt);
/* The index of the first of the `length` adjacent entries of pass 0 that span the least time. */
size_t dirty_set_densest(const struct dirty_set *set, size_t length);
