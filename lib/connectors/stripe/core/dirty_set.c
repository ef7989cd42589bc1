#include "connectors/stripe/core/dirty_set.h"

#include "common/alloc.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

enum { LONGEST_WAIT = 10 }; /* seconds; do not wait for an event further in the future */

struct dirty *dirty_new(const char *id, int64_t created)
{
    size_t size = strlen(id) + 1;
    struct dirty *entry = xcalloc(1, sizeof *entry + size);

    entry->created = created;
    memcpy(entry->id, id, size);
    return entry;
}

void dirty_free(struct dirty *entry)
{
    if (!entry)
        return;
    free(entry->parent_id);
    free(entry->path);
    free(entry);
}

void dirty_merge(struct dirty *entry, const struct dirty *other)
{
    entry->at = MAX(entry->at, other->at);
    entry->through = MIN(entry->through, other->through);
    entry->serial = MAX(entry->serial, other->serial);
    entry->list_has_it &= other->list_has_it;
    /* The oldest tie decides when to fetch, or an object that keeps changing would never be. */
    if (!entry->first_tie || (other->first_tie && other->first_tie < entry->first_tie))
        entry->first_tie = other->first_tie;
    entry->last_tie = MAX(entry->last_tie, other->last_tie);
}

bool second_is_over(int64_t at, int64_t stamp)
{
    return stamp > at || stamp + LONGEST_WAIT <= at;
}

bool dirty_is_ready(const struct dirty *entry, int64_t stamp)
{
    return entry->lookup == LOOKUP_DONE && (!stamp || second_is_over(entry->first_tie, stamp));
}

void dirty_set_release(struct dirty_set *set)
{
    free(set->entries);
    *set = (struct dirty_set){0};
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Compares `like`, as if it were in this pass, with `entry`. */
static int compare(const struct dirty *like, size_t pass, const struct dirty *entry)
{
    int order = ORDER(pass, entry->pass);

    order = order ? order : ORDER(entry->created, like->created);
    order = order ? order : strcmp(like->id, entry->id);
    order = order ? order : ORDER(like->is_parent, entry->is_parent);
    return order ? order : strcmp(like->parent_id ?: "", entry->parent_id ?: "");
}

static size_t position_of(const struct dirty_set *set, const struct dirty *like, size_t pass)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (compare(like, pass, set->entries[middle]) > 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void dirty_set_insert(struct dirty_set *set, struct dirty *entry)
{
    size_t position = position_of(set, entry, entry->pass);

    if (set->count == set->capacity) {
        set->capacity = MAX(set->capacity * 2, 16);
        set->entries = xreallocarray(set->entries, set->capacity, sizeof(struct dirty *));
    }
    memmove(set->entries + position + 1, set->entries + position,
            (set->count++ - position) * sizeof(struct dirty *));
    set->entries[position] = entry;
    set->unasked += entry->lookup == LOOKUP_NEEDED;
}

void dirty_set_remove(struct dirty_set *set, struct dirty *entry)
{
    size_t position = position_of(set, entry, entry->pass);

    assert(position < set->count && set->entries[position] == entry);
    memmove(set->entries + position, set->entries + position + 1,
            (--set->count - position) * sizeof(struct dirty *));
    set->unasked -= entry->lookup == LOOKUP_NEEDED;
}

struct dirty *dirty_set_find(const struct dirty_set *set, const struct dirty *like)
{
    for (size_t first = 0; first < set->count;) {
        size_t pass = set->entries[first]->pass, position = position_of(set, like, pass);

        if (position < set->count && compare(like, pass, set->entries[position]) == 0)
            return set->entries[position];
        first = dirty_set_seek(set, pass + 1, INT64_MAX);
    }
    return NULL;
}

size_t dirty_set_seek(const struct dirty_set *set, size_t pass, int64_t lt)
{
    size_t low = 0, high = set->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct dirty *entry = set->entries[middle];

        if (entry->pass < pass || (entry->pass == pass && entry->created >= lt))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t dirty_set_densest(const struct dirty_set *set, size_t length)
{
    size_t count = dirty_set_seek(set, 1, INT64_MAX), best = 0;
    int64_t narrowest = INT64_MAX;

    assert(length && length <= count);
    for (size_t i = 0; i + length <= count; i++) {
        int64_t width = set->entries[i]->created - set->entries[i + length - 1]->created;

        if (width < narrowest) {
            narrowest = width;
            best = i;
        }
    }
    return best;
}
