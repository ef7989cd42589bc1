/* The choice between pages and single fetches, and the splitting of spans, on simulated lists. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "common/clock.h"
#include "connectors/stripe/core/fetch_plan.h"

#include <stdio.h>
#include <sys/param.h>

enum { ROWS = 20000, PAGE = 100, NOW = 1700000000 };

/* Newest first. A hidden row stands for a deleted one too. */
struct list {
    struct {
        int64_t created;
        bool is_dirty, is_hidden;
    } rows[ROWS];
    bool has_filter;
};

static int64_t gap_before(unsigned short *seed, size_t shape, size_t row)
{
    switch (shape) {
    case 0: /* even */
        return (int64_t)random_below(seed, 2000);
    case 1: /* growing */
        return (int64_t)random_below(seed, 10 + row);
    case 2: /* billing runs */
        return random_below(seed, 400) ? (int64_t)random_below(seed, 3) : 30 * DAY;
    default: /* many in each second */
        return !random_below(seed, 30);
    }
}

/* Stretches in which all, many, few or none of the rows have changed. */
static void make_list(struct list *list, unsigned short *seed)
{
    static const size_t one_in[] = {1, 2, 10, 60, 300, 2000, SIZE_MAX};
    size_t shape = random_below(seed, 4), stretch = 200 + random_below(seed, ROWS), odds = 1;
    size_t hidden = random_below(seed, 3) ? SIZE_MAX : 1 + random_below(seed, 20);
    int64_t created = NOW;

    list->has_filter = true;
    for (size_t i = 0; i < ROWS; i++) {
        odds = i % stretch ? odds : one_in[random_below(seed, COUNT_OF(one_in))];
        created = MAX(created - gap_before(seed, shape, i), 1);
        list->rows[i].created = created;
        list->rows[i].is_dirty = odds != SIZE_MAX && !random_below(seed, odds);
        list->rows[i].is_hidden = hidden != SIZE_MAX && !random_below(seed, hidden);
    }
}

/* With full knowledge. A page starts where the last one ended, or at the top of a second. */
static size_t fewest_requests(const struct list *list)
{
    size_t requests = 0, place = 0, top_of_second = 0, covered_to = 0;
    int64_t second = 0;

    for (size_t i = 0; i < ROWS; i++) {
        if (list->rows[i].is_hidden) {
            requests += list->rows[i].is_dirty;
            continue;
        }
        top_of_second = list->rows[i].created == second ? top_of_second : place;
        second = list->rows[i].created;
        if (list->rows[i].is_dirty && place >= covered_to) {
            requests++;
            if (MAX(top_of_second, covered_to) + PAGE > place)
                covered_to = MAX(top_of_second, covered_to) + PAGE;
        }
        place++;
    }
    return requests;
}

static struct dirty *entry_for(const struct list *list, size_t row)
{
    char id[24];

    snprintf(id, sizeof id, "%zu", row);

    struct dirty *entry = dirty_new(id, list->rows[row].created);

    entry->lookup = LOOKUP_DONE;
    return entry;
}

/* Serves the span's next page, and clears the rows that are on it. */
static struct page_result serve(struct list *list, const struct span *span, struct dirty_set *set)
{
    struct page_result page = {0};
    size_t count = 0, last = 0;

    for (size_t i = span->cursor ? strtoul(span->cursor, NULL, 10) + 1 : 0; i < ROWS; i++) {
        int64_t created = list->rows[i].created;

        if (list->rows[i].is_hidden ||
            (list->has_filter && (created >= span->lt || created < span->gte)))
            continue;
        if (count++ == PAGE) {
            page.cursor = xasprintf("%zu", last);
            break;
        }
        AUTO_FREE struct dirty *like = entry_for(list, last = i);
        struct dirty *entry = dirty_set_find(set, like);

        page.newest = page.newest ? page.newest : created;
        page.oldest = created;
        page.hits += entry != NULL;
        list->rows[i].is_dirty = false;
        if (entry)
            dirty_set_remove(set, entry);
        dirty_free(entry);
    }
    return page;
}

struct cost {
    size_t pages, singles, rounds;
};

/* In each round, up to `most` chains get a page each. */
static struct cost work_off(struct list *list, size_t most)
{
    struct list_shape shape = list_shape_of(1, list->has_filter);
    struct chain *chains[MOST_CHAINS], claim;
    struct dirty_set set = {0};
    struct cost cost = {0};
    size_t count = 0;

    for (size_t i = 0; i < ROWS; i++)
        if (list->rows[i].is_dirty)
            dirty_set_insert(&set, entry_for(list, i));
    for (; dirty_set_seek(&set, PASS_SINGLE, INT64_MAX); cost.rounds++) {
        assert_true(cost.rounds <= ROWS);
        if (count < most && chain_claim(&claim, &set, chains, count, 1, NOW))
            *(chains[count++] = xmalloc(sizeof claim)) = claim;
        for (size_t i = 0; shape.requests && i < count && count < most; i++)
            if (chain_split(chains[i], &set, &shape, &claim))
                *(chains[count++] = xmalloc(sizeof claim)) = claim;
        for (size_t i = count; i--;) {
            if (!chain_plan(chains[i], &set, &shape, 1, NOW)) {
                free(chains[i]);
                chains[i] = chains[--count];
                continue;
            }
            struct page_result page = serve(list, &chains[i]->page, &set);

            chain_take_page(chains[i], &set, &shape, &page);
            cost.pages++;
        }
    }
    for (; cost.singles < set.count; dirty_free(set.entries[cost.singles++]))
        list->rows[strtoul(set.entries[cost.singles]->id, NULL, 10)].is_dirty = false;
    for (size_t i = 0; i < ROWS; i++)
        assert_false(list->rows[i].is_dirty);
    for (; count; free(chains[--count]))
        span_release(&chains[count - 1]->page);
    dirty_set_release(&set);
    return cost;
}

static void any_mix_costs_little_more_than_the_fewest_requests(void **state)
{
    AUTO_FREE struct list *list = xmalloc(sizeof *list);

    (void)state;
    for (unsigned short round = 1; round <= 150; round++) {
        unsigned short seed[3] = {round};

        make_list(list, seed);

        size_t fewest = fewest_requests(list);
        struct cost cost = work_off(list, 1 + random_below(seed, MOST_CHAINS));

        if (cost.pages + cost.singles > fewest + fewest / 5 + 3)
            fail_msg("seed %d: %zu pages and %zu single fetches, where %zu requests are needed",
                     (int)round, cost.pages, cost.singles, fewest);
    }
}

static struct list *even_list(size_t one_in, bool has_filter)
{
    struct list *list = xcalloc(1, sizeof *list);

    list->has_filter = has_filter;
    for (size_t i = 0; i < ROWS; i++) {
        list->rows[i].created = NOW - 60 * (int64_t)i;
        list->rows[i].is_dirty = i % one_in == 0;
    }
    return list;
}

static void isolated_objects_are_fetched_alone(void **state)
{
    AUTO_FREE struct list *list = even_list(500, true);
    struct cost cost = work_off(list, 1);

    (void)state;
    assert_int_equal(cost.pages + cost.singles, ROWS / 500);
    assert_true(cost.pages * 3 < cost.singles);
}

static void a_dense_set_is_listed_by_many_chains(void **state)
{
    AUTO_FREE struct list *list = even_list(1, true);

    (void)state;
    assert_in_range(work_off(list, MOST_CHAINS).rounds, 1, ROWS / PAGE / 8);
}

static void a_list_with_no_filter_is_paged_only_while_that_pays(void **state)
{
    AUTO_FREE struct list *dense = even_list(2, false);
    AUTO_FREE struct list *sparse = even_list(1000, false);
    struct cost cost = work_off(dense, MOST_CHAINS);

    (void)state;
    assert_int_equal(cost.pages + cost.singles, ROWS / PAGE);
    cost = work_off(sparse, MOST_CHAINS);
    assert_in_range(cost.pages + cost.singles, 1, ROWS / 1000 * 6 / 5);
}

static void split_spans_list_every_row_at_little_cost(void **state)
{
    AUTO_FREE struct list *list = xmalloc(sizeof *list);

    (void)state;
    for (unsigned short round = 1; round <= 40; round++) {
        struct span spans[MOST_CHAINS] = {span_between(0, NOW)};
        struct split_budget budget = {0};
        size_t count = 1;
        unsigned short seed[3] = {round};

        make_list(list, seed);
        for (size_t i = 0; i < ROWS; i++)
            list->rows[i].is_hidden = !(list->rows[i].is_dirty = true);
        for (; count; budget.pages++) {
            struct span *span = &spans[random_below(seed, count)];
            struct page_result page = serve(list, span, &(struct dirty_set){0});

            span_advance(span, page.cursor, page.newest, page.oldest);
            if (!page.cursor || span->high < span->low) {
                span_release(span);
                *span = spans[--count];
            } else if (span_can_split(span, count) && split_is_affordable(&budget)) {
                budget.splits++;
                spans[count] = span_split(span, count);
                count++;
            }
        }
        for (size_t i = 0; i < ROWS; i++)
            assert_false(list->rows[i].is_dirty);
        assert_in_range(budget.pages, ROWS / PAGE, ROWS / PAGE * 6 / 5);
    }
}

int test_fetch_plans(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_costs_little_more_than_the_fewest_requests),
        cmocka_unit_test(isolated_objects_are_fetched_alone),
        cmocka_unit_test(a_dense_set_is_listed_by_many_chains),
        cmocka_unit_test(a_list_with_no_filter_is_paged_only_while_that_pays),
        cmocka_unit_test(split_spans_list_every_row_at_little_cost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
