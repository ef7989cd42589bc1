/* The estimate of a list's rows, on simulated accounts. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "common/clock.h"
#include "connectors/stripe/doctor/row_count.h"
#include "connectors/stripe/http/path.h"

#include <math.h>

enum { NOW = 1790000000, MOST_ROWS = 100000, ACCOUNTS = 4 };
enum shape { EVEN, GROWING, DORMANT, IMPORTED, DAYTIME, MONTHLY };

/* A row's age, as a share of the account's. */
static double age_of(enum shape shape, unsigned short seed[3], double days)
{
    double share = erand48(seed), other = erand48(seed);

    switch (shape) {
    case GROWING:
        return 1 - pow(share, 0.25);
    case DORMANT:
        return 0.6 + 0.4 * share;
    case IMPORTED:
        return other < 0.6 ? 1 + share / 24 / days : share;
    case DAYTIME:
        return (floor(share * days) + (other < 0.7 ? erand48(seed) / 2 : erand48(seed))) / days;
    case MONTHLY:
        return other < 0.5 ? (30 * floor(share * days / 30) + 9 + erand48(seed) / 4) / days : share;
    default:
        return share;
    }
}

static int newest_first(const void *a, const void *b)
{
    return (*(const int64_t *)a < *(const int64_t *)b) -
           (*(const int64_t *)a > *(const int64_t *)b);
}

/* The estimate over the truth. */
static double estimate_once(enum shape shape, unsigned short seed[3], size_t rows)
{
    static int64_t times[MOST_ROWS];
    double days = 200 + 2000 * erand48(seed);
    struct row_count count = {0};

    for (size_t i = 0; i < rows; i++)
        times[i] = NOW - 1 - (int64_t)(age_of(shape, seed, days) * days * DAY);
    qsort(times, rows, sizeof *times, newest_first);
    for (struct next_page page = {0, NOW, 1}; page.doubt > 0; page = row_count_next(&count)) {
        size_t first = 0, end;

        while (first < rows && times[first] >= page.lt)
            first++;
        for (end = first; end < rows && end <= first + PAGE_SIZE && times[end] >= page.gte;)
            end++;

        bool has_more = end - first > PAGE_SIZE;

        row_count_add(&count, page.gte, page.lt, times + first, end - first - has_more, has_more);
    }
    assert_false(row_count_is_open(&count));
    assert_true(rows > 1000 || row_count_is_exact(&count));
    return row_count_between(&count, 0, INT64_MAX) / (double)rows;
}

static void the_estimate_is_near_the_truth(void **state)
{
    unsigned short seed[3] = {19};

    (void)state;
    for (enum shape shape = EVEN; shape <= MONTHLY; shape++)
        for (int i = 0; i < ACCOUNTS; i++) {
            size_t rows = (size_t)(MOST_ROWS * pow(0.003, erand48(seed)));
            double ratio = estimate_once(shape, seed, rows);
            /* A few dozen pages cannot find every month's burst. */
            double factor = shape == MONTHLY ? 3 : 1.1;

            if (ratio > factor || ratio < 1 / factor)
                fail_msg("shape %d with %zu rows: %.2f times the truth", shape, rows, ratio);
        }
}

int test_row_counts(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_estimate_is_near_the_truth)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
