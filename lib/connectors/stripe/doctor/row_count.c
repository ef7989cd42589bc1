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

/* For how many seconds the density has been like `edge`, from a stretch on in one direction. */
static double period_length(const struct row_count *count, size_t from, int step, double edge)
{
    const struct stretch *first = &count->stretches[from], *last = first;

    for (size_t i = from + (size_t)step; i < count->count; i += (size_t)step) {
        const struct stretch *next = &count->stretches[i];
        double near = step < 0 ? next->bottom_density : next->top_density;

        if (near > ALIKE * edge || edge > ALIKE * near)
            break;
        last = next;
    }
    return (double)llabs(first->oldest - last->oldest) + MAX(first->rows, 1) / edge;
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

    if (is_open) {
        gap.rows = upper * fmin(length, period_length(count, i, -1, upper));
        gap.doubt = INFINITY;
        depth = fmin(depth, fmax(3.0 * (double)(count->stretches[0].lt - gap.lt), 30.0 * DAY));
    } else if (high <= STEEP * low) {
        gap.rows = sqrt(high * low) * length;
        gap.doubt = gap.rows * (1.15 - low / high);
    } else {
        /* An import lasts minutes and a business years, so search for the end on a log scale. */
        double period = upper > lower ? period_length(count, i, -1, high)
                                      : period_length(count, i + 1, 1, high);
        double reach = fmin(length / 2, sqrt(length * period));

        gap.rows = low * length + high * fmin(length / 2, period);
        gap.doubt = high * reach;
        depth = upper > lower ? reach : length - reach;
    }
    gap.next_lt =
        !is_open && gap.rows < ONE_PAGE ? gap.lt : MAX(gap.lt - (int64_t)depth, gap.gte + 1);
    return gap;
}

struct next_page row_count_next(const struct row_count *count)
{
    struct next_page next = {0};

    for (size_t i = 0; i < count->count && count->count < STRETCH_LIMIT; i++) {
        struct gap gap = gap_below(count, i);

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
