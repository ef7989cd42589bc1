#include "connectors/stripe/core/fetch_plan.h"

#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

enum {
    ISOLATION = 4,    /* an entry is isolated if the next is this many pages away */
    MOST_GUESSES = 8, /* between two pages, which check the estimate */
    WASTE_SHARE = 12, /* one request in this many may be a page that clears nothing */
    FEWEST_PAGES = 6, /* for each part of a split, which wastes about half a page */
    DENSE_HITS = 5,   /* on a page, from which jumping between pages saves little */
};

struct list_shape list_shape_of(size_t passes, bool has_filter)
{
    return (struct list_shape){.passes = passes, .has_filter = has_filter, .hits = PAGE_SIZE};
}

/* The entries of a claim are those from `*first` up to the result. */
static size_t claimed(const struct chain *chain, const struct dirty_set *set, size_t *first)
{
    *first = dirty_set_seek(set, chain->pass, chain->lt);
    return MAX(dirty_set_seek(set, chain->pass, chain->gte), *first);
}

static void move_to_pass(struct dirty_set *set, struct dirty *entry, size_t pass)
{
    dirty_set_remove(set, entry);
    entry->pass = (uint8_t)pass;
    dirty_set_insert(set, entry);
}

bool chain_claim(struct chain *chain, const struct dirty_set *set, struct chain *const *others,
                 size_t count, size_t fewest, int64_t stamp)
{
    for (size_t i = 0; i < set->count && set->entries[i]->pass != PASS_SINGLE;) {
        const struct dirty *entry = set->entries[i];
        const struct chain *holder = NULL;

        if (!dirty_is_ready(entry, stamp)) {
            i++;
            continue;
        }
        *chain = (struct chain){.pass = entry->pass, .lt = entry->created + 1};
        for (size_t k = 0; k < count; k++) {
            if (others[k]->pass != entry->pass)
                continue;
            if (others[k]->lt <= entry->created)
                chain->gte = MAX(chain->gte, others[k]->lt);
            else if (others[k]->gte <= entry->created)
                holder = others[k];
        }
        size_t end = dirty_set_seek(set, entry->pass, holder ? holder->gte : chain->gte);

        if (!holder && end - i >= fewest)
            return true;
        i = end;
    }
    return false;
}

static bool is_worth_a_page(struct list_shape *shape, struct dirty *const *entries, size_t count)
{
    if (count < (shape->has_filter ? 2 : WASTE_SHARE) ||
        shape->wasted > 1 + shape->requests / WASTE_SHARE)
        return false;
    /* The list may be sparser here than where it was measured, so pages keep checking. */
    if (shape->guesses >= MIN(shape->lone_pages, MOST_GUESSES) ||
        entries[0]->created - entries[1]->created <= ISOLATION * shape->page_seconds)
        return true;
    shape->guesses++;
    return false;
}

bool chain_plan(struct chain *chain, struct dirty_set *set, struct list_shape *shape, size_t fewest,
                int64_t stamp)
{
    while (!chain->page.cursor) {
        size_t first, end = claimed(chain, set, &first);

        while (first < end && !dirty_is_ready(set->entries[first], stamp))
            first++;
        if (end - first < fewest)
            return false;
        chain->lt = set->entries[first]->created + 1;
        if (is_worth_a_page(shape, set->entries + first, end - first)) {
            chain->page = span_between(set->entries[end - 1]->created, chain->lt - 1);
            chain->idle_pages = 0;
            break;
        }
        shape->requests++;
        move_to_pass(set, set->entries[first], PASS_SINGLE);
    }
    return true;
}

/*
 * Moves on the claimed entries from `gte` up, but for those that changed during the request, which
 * may be new. Returns how many of them the list was sure to have.
 */
static size_t pass_over(const struct chain *chain, struct dirty_set *set, int64_t gte, size_t pass)
{
    size_t expected = 0;

    for (size_t i = dirty_set_seek(set, chain->pass, chain->lt); i < set->count;) {
        struct dirty *entry = set->entries[i];

        if (entry->pass != chain->pass || entry->created < MAX(gte, chain->gte))
            break;
        if (entry->serial > chain->serial) {
            i++;
            continue;
        }
        expected += entry->list_has_it;
        move_to_pass(set, entry, pass);
    }
    return expected;
}

static void measure(struct list_shape *shape, const struct page_result *page)
{
    shape->requests++;
    shape->budget.pages++;
    shape->found += page->hits;
    shape->wasted += !page->hits;
    shape->guesses = 0;
    shape->lone_pages = page->hits == 1 ? MIN(shape->lone_pages + 1, MOST_GUESSES) : 0;
    shape->page_seconds = MAX(shape->page_seconds, page->newest - page->oldest);
    if (page->cursor)
        shape->hits =
            shape->requests == 1 ? (double)page->hits : (shape->hits + (double)page->hits) / 2;
}

void chain_take_page(struct chain *chain, struct dirty_set *set, struct list_shape *shape,
                     const struct page_result *page)
{
    int64_t covered = page->cursor ? page->oldest + 1 : shape->has_filter ? chain->page.gte : 0;
    size_t first;

    measure(shape, page);
    shape->missing += pass_over(chain, set, covered,
                                chain->pass + 1 < shape->passes ? chain->pass + 1 : PASS_SINGLE);
    chain->lt = MIN(chain->lt, covered);
    chain->idle_pages = page->hits ? 0 : chain->idle_pages + 1;
    span_release(&chain->page);

    /* No filter skips part of a second, so only the cursor reaches the entries in the last one. */
    int64_t reach = shape->has_filter ? MAX(page->oldest, chain->gte) : chain->gte;
    size_t left =
        claimed(&(struct chain){.pass = chain->pass, .gte = reach, .lt = chain->lt}, set, &first) -
        first;

    if (page->cursor && left > chain->idle_pages * WASTE_SHARE) {
        chain->page.cursor = page->cursor;
        return;
    }
    if (page->cursor)
        pass_over(chain, set, reach, PASS_SINGLE);
    free(page->cursor);
}

void chain_take_refusal(struct chain *chain, struct dirty_set *set, struct list_shape *shape)
{
    size_t first, end = claimed(chain, set, &first);

    span_release(&chain->page);
    shape->wasted++;
    if (first < end)
        move_to_pass(set, set->entries[first], PASS_SINGLE);
}

bool chain_split(struct chain *chain, const struct dirty_set *set, struct list_shape *shape,
                 struct chain *older)
{
    size_t first, end = claimed(chain, set, &first);
    size_t fewest = FEWEST_PAGES * (size_t)ceil(fmax(shape->hits, 1));

    if (!shape->has_filter || end - first < 2 * fewest || !split_is_affordable(&shape->budget))
        return false;

    /* The parts meet between two seconds. */
    int64_t cut = set->entries[(first + end) / 2]->created;

    if (end - dirty_set_seek(set, chain->pass, cut) < fewest)
        return false;
    *older = (struct chain){.pass = chain->pass, .gte = chain->gte, .lt = cut};
    chain->gte = cut;
    shape->budget.splits++;
    return true;
}

bool is_worth_collapsing(const struct list_shape *shape, size_t count, double more)
{
    /* A few may have been deleted since. More would mean that the list hides rows. */
    return shape->has_filter && shape->passes == 1 && shape->missing <= shape->found / PAGE_SIZE &&
           fmax(shape->hits, 1) * (1 + more / (double)count) >= DENSE_HITS;
}
