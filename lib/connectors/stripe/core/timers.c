#include "connectors/stripe/core/timers.h"

#include "common/json.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#define FOR_EACH_OF(timer, timers, its_resource)                                                   \
    for (size_t at_ = 0; at_ < (timers)->count && ((timer) = &(timers)->all[at_]); at_++)          \
        if ((timer)->resource == (its_resource))

void timers_release(struct timers *timers)
{
    free(timers->all);
}

static void insert(struct timers *timers, struct timer timer)
{
    size_t at = timers->count++;

    timers->all = xreallocarray(timers->all, timers->count, sizeof timer);
    for (; at && timers->all[at - 1].due > timer.due; at--)
        timers->all[at] = timers->all[at - 1];
    timers->all[at] = timer;
}

static void erase(struct timers *timers, struct timer *timer)
{
    memmove(timer, timer + 1, (size_t)(timers->all + --timers->count - timer) * sizeof *timer);
}

json_t *timers_to_json(const struct timers *timers)
{
    json_t *list = timers->count ? json_array() : NULL;

    for (size_t i = 0; i < timers->count; i++) {
        const struct timer *timer = &timers->all[i];

        json_array_append_new(list, json_pack("[sIIIb]", timer->resource->name,
                                              (json_int_t)timer->due, (json_int_t)timer->gte,
                                              (json_int_t)timer->lt, timer->is_taken));
    }
    return list;
}

void timers_from_json(struct timers *timers, const json_t *json, const struct resources *resources)
{
    json_t *each;
    size_t i;

    json_array_foreach (json, i, each) {
        struct timer timer = {resources_find(resources, json_string_value(json_array_get(each, 0))),
                              json_integer_value(json_array_get(each, 1)),
                              json_integer_value(json_array_get(each, 2)),
                              json_integer_value(json_array_get(each, 3)),
                              json_is_true(json_array_get(each, 4))};

        if (timer.resource)
            insert(timers, timer);
    }
}

static void widen(struct timer *timer, const struct timer *other)
{
    timer->gte = MIN(timer->gte, other->gte);
    timer->lt = MAX(timer->lt, other->lt);
}

/* The merged timer has the earlier time, so a merge can cost a request but never a change. */
static bool merge_if_full(struct timers *timers, const struct resource *resource, int64_t now)
{
    struct timer *timer, *before = NULL, *first = NULL, *second = NULL;
    double closest = INFINITY;
    size_t count = 0;

    FOR_EACH_OF(timer, timers, resource)
    {
        if (timer->is_taken)
            continue;

        double gap = before ? (double)(timer->due - before->due) / (double)MAX(timer->due - now, 1)
                            : INFINITY;

        if (gap < closest) {
            closest = gap;
            first = before;
            second = timer;
        }
        before = timer;
        count++;
    }
    if (count <= TIMER_LIMIT || !first)
        return false;
    widen(first, second);
    erase(timers, second);
    return true;
}

void timers_add(struct timers *timers, struct timer timer, int64_t now)
{
    struct timer *each;

    FOR_EACH_OF(each, timers, timer.resource)
    {
        if (!each->is_taken && each->due == timer.due) {
            widen(each, &timer);
            return;
        }
    }
    insert(timers, timer);
    while (merge_if_full(timers, timer.resource, now))
        continue;
}

int64_t timers_due_at(const struct timers *timers, const struct resource *resource)
{
    const struct timer *timer;

    FOR_EACH_OF(timer, timers, resource)
    {
        return timer->due;
    }
    return INT64_MAX;
}

struct timer timers_due_span(const struct timers *timers, const struct resource *resource,
                             int64_t now)
{
    struct timer span = {0};
    const struct timer *timer;

    FOR_EACH_OF(timer, timers, resource)
    {
        if (!span.resource)
            span = *timer;
        else if (timer->due <= now && timer->gte <= span.lt && span.gte <= timer->lt)
            widen(&span, timer);
    }
    assert(span.resource && span.due <= now);
    return span;
}

void timers_take(struct timers *timers, const struct timer *span)
{
    struct timer *timer;

    FOR_EACH_OF(timer, timers, span->resource)
    {
        timer->is_taken =
            timer->due <= span->due && span->gte <= timer->gte && timer->lt <= span->lt;
    }
}

void timers_finish(struct timers *timers, const struct resource *resource, int64_t began,
                   int64_t pause)
{
    struct timers old = *timers;

    *timers = (struct timers){0};
    for (size_t i = 0; i < old.count; i++) {
        struct timer timer = old.all[i];

        if (timer.resource == resource && timer.due > began)
            timer.due = MAX(timer.due, began + pause);
        if (timer.resource != resource || !timer.is_taken)
            insert(timers, timer);
    }
    timers_release(&old);
}
