#include "connectors/stripe/doctor/row_count.h"

#include "common/clock.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    ALIKE = 4,  /* densities within this factor belong to one period of the account's life */
    STEEP = 32, /* beyond this factor, a period ends somewhere inside the gap */
    TAIL_ROWS = 25,
    ONE_PAGE = 70, /* a gap with an estimate below this most likely fits in a page */
};

struct gap {
    int64_t gte, lt, next_lt;
    double rows, doubt;
};

static double density(size_t rows, int64_t seconds)
{
    return (double)rows / (double)MAX(seconds, 1);
}

void row_count_add(struct row_count *count, int64_t gte, int64_t lt, const int64_t *times,
                   size_t rows, bool has_more)
{
    if (count->count == STRETCH_LIMIT || (has_more && !rows))
        return;

    int64_t oldest = rows ? times[rows - 1] : gte;
    struct stretch stretch = {has_more ? oldest : gte, lt, oldest, (double)rows,
                              .top_density = density(rows, lt - oldest)};
    size_t at = 0;

    if (rows > TAIL_ROWS) {
        double whole = density(rows - 1, times[0] - oldest);
        double tail = density(TAIL_ROWS, times[rows - 1 - TAIL_ROWS] - oldest);

        /* The page may end in another period than it began in. */
        stretch.bottom_density = tail > ALIKE * whole || whole > ALIKE * tail ? tail : whole;
    } else {
        stretch.bottom_density = stretch.top_density;
    }
    while (at < count->count && count->stretches[at].lt > lt)
        at++;
    memmove(&count->stretches[at + 1], &count->stretches[at],
            (count->count++ - at) * sizeof stretch);
    count->stretches[at] = stretch;
}

static bool is_like(const struct stretch *stretch, double edge)
{
    return fmax(stretch->top_density, stretch->bottom_density) <= ALIKE * edge &&
           edge <= ALIKE * fmin(stretch->top_density, stretch->bottom_density);
}

/* For how many seconds the density has been like `edge`, from a stretch on in one direction. */
static double period_length(const struct row_count *count, size_t from, int step, double edge)
{
    const struct stretch *first = &count->stretches[from], *last = first;

    for (size_t i = from; i < count->count && is_like(&count->stretches[i], edge);
         i += (size_t)step)
        last = &count->stretches[i];
    return edge > 0 ? (double)llabs(first->oldest - last->oldest) + first->rows / edge : 0;
}

/*
 * A gap in which a period ends. An import or a day of renewals lasts hours and a business years, so
 * each edge's density is trusted only as far as it has held, and the search is on a log scale.
 * Returns how far below the gap's top the next page should start.
 */
static double measure_steep(const struct row_count *count, size_t i, double lowest, struct gap *gap)
{
    double length = (double)(gap->lt - gap->gte);
    double upper = count->stretches[i].bottom_density, lower = count->stretches[i + 1].top_density;
    double above = period_length(count, i, -1, upper),
           below = period_length(count, i + 1, 1, lower);
    double reach = fmin(length / 2, sqrt(length * (upper > lower ? above : below)));

    gap->rows = lowest * length + (upper - lowest) * fmin(length / 2, above) +
                (lower - lowest) * fmin(length / 2, below);
    gap->doubt = fmax(upper, lower) * reach;
    return upper > lower ? reach : length - reach;
}

/* The gap below a stretch. */
static struct gap gap_below(const struct row_count *count, size_t i)
{
    const struct stretch *above = &count->stretches[i];
    bool is_open = i + 1 == count->count;
    struct gap gap = {.gte = is_open ? count->gte : above[1].lt, .lt = above->gte};
    double length = (double)(gap.lt - gap.gte), depth = length / 2;

    if (length <= 0)
        return gap;

    double upper = above->bottom_density, lower = is_open ? 0 : above[1].top_density;
    double high = fmax(upper, lower), low = fmin(upper, lower);
    double lowest = is_open ? 0 : fmin(low, fmin(above->top_density, above[1].bottom_density));

    if (is_open) {
        gap.rows = upper * fmin(length, period_length(count, i, -1, upper));
        gap.doubt = INFINITY;
        depth = fmin(depth, fmax(3.0 * (double)(count->stretches[0].lt - gap.lt), 30.0 * DAY));
    } else if (high <= STEEP * lowest) {
        gap.rows = sqrt(high * low) * length;
        gap.doubt = high > 0 ? gap.rows * (1.15 - low / high) : 0;
    } else {
        depth = measure_steep(count, i, lowest, &gap);
    }
    gap.next_lt =
        !is_open && gap.rows < ONE_PAGE ? gap.lt : MAX(gap.lt - (int64_t)depth, gap.gte + 1);
    return gap;
}

static size_t last_with_rows(const struct row_count *count)
{
    size_t last = 0;

    for (size_t i = 0; i < count->count; i++)
        if (count->stretches[i].rows > 0)
            last = i;
    return last;
}

struct next_page row_count_next(const struct row_count *count)
{
    struct next_page next = {0};
    size_t last = last_with_rows(count);
    double total = row_count_between(count, 0, INT64_MAX), burst_density = 0;

    /* Where bursts recur, a gap may hide one however quiet its edges are. */
    if (row_count_is_bursty(count))
        burst_density =
            total / (double)MAX(count->stretches[0].lt - count->stretches[last].oldest, 1);

    for (size_t i = 0; i < count->count && count->count < STRETCH_LIMIT; i++) {
        struct gap gap = gap_below(count, i);

        gap.doubt = fmax(gap.doubt, burst_density * (double)(gap.lt - gap.gte));
        /* Many accounts begin with an import, so the search for the oldest row is not put off. */
        if (gap.doubt > 0 && i == last)
            gap.doubt = fmax(gap.doubt, total / 5);
        if (gap.doubt > next.doubt)
            next = (struct next_page){gap.gte, gap.next_lt, gap.doubt};
    }
    return next;
}

/* The part of [from, to) that lies in [gte, lt), as a share. */
static double share_within(int64_t from, int64_t to, int64_t gte, int64_t lt)
{
    return to > from ? (double)MAX(MIN(to, lt) - MAX(from, gte), 0) / (double)(to - from) : 0;
}

double row_count_between(const struct row_count *count, int64_t gte, int64_t lt)
{
    double rows = 0;

    for (size_t i = 0; i < count->count; i++) {
        const struct stretch *stretch = &count->stretches[i];
        struct gap gap = gap_below(count, i);

        rows += stretch->rows * share_within(stretch->oldest, stretch->lt, gte, lt) +
                gap.rows * share_within(gap.gte, gap.lt, gte, lt);
    }
    return rows;
}

bool row_count_is_exact(const struct row_count *count)
{
    for (size_t i = 0; i < count->count; i++) {
        struct gap gap = gap_below(count, i);

        if (gap.lt > gap.gte)
            return false;
    }
    return count->count > 0;
}

bool row_count_is_open(const struct row_count *count)
{
    return !count->count || count->stretches[count->count - 1].gte > count->gte;
}

bool row_count_is_bursty(const struct row_count *count)
{
    size_t steps = 0;

    for (const struct stretch *each = count->stretches; each < count->stretches + count->count;
         each++)
        steps += each->bottom_density > STEEP * each->top_density;
    return steps > 2 && !row_count_is_exact(count);
}
