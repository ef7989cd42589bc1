#include "connectors/stripe/doctor/sampling.h"

#include "common/clock.h"
#include "connectors/stripe/doctor/sample_page.h"
#include "connectors/stripe/doctor/walks.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <sys/param.h>

enum {
    PAGES_BY_CURSOR = 12,
    PARENTS_RESERVED = 6, /* for each child list, while the top-level lists are counted */
};

static void want(struct sample *sample, int64_t gte, int64_t lt, double weight)
{
    if (!sample)
        return;
    sample->is_wanted = true;
    sample->gte = MIN(sample->gte, gte);
    sample->lt = MAX(sample->lt, lt);
    sample->weight += weight;
}

static void choose_lists(struct survey *survey)
{
    struct walks walks = walks_plan(survey);
    int64_t month_ago = survey->now - 30 * DAY;

    for (const struct planned_walk *walk = walks.all; walk < walks.all + walks.count; walk++) {
        const struct selection *selection = walk->selection;
        double weight = selection->skips_backfill ? 0 : walk->per_parent ? 1 : 1.0 / PAGE_SIZE;

        FOR_EACH_SAMPLE (sample, survey)
            if (walk->reaches[sample->resource->index])
                want(sample, selection->gte, selection->lt, weight);
    }
    walks_free(&walks);
    if (survey->config->poll_events)
        want(survey_find(survey, "event"), month_ago, NO_BOUND, 1.0 / PAGE_SIZE);
    if (survey->connected_id)
        return;
    /* The month's payments set the read allowance. */
    want(survey_find(survey, "charge"), month_ago, NO_BOUND, 1.0 / PAGE_SIZE);
    want(survey_find(survey, "account"), 0, NO_BOUND, survey->config->discovers_accounts);
}

struct buffer path_between(const struct resource *resource, size_t pass, int64_t gte, int64_t lt)
{
    struct buffer path = {0};

    path_of_list(&path, resource, NULL, pass, PAGE_SIZE);
    if (resource->created_filter && gte)
        path_add_created(&path, resource->v2, "gte", gte);
    if (resource->created_filter && lt != NO_BOUND)
        path_add_created(&path, resource->v2, "lt", lt);
    return path;
}

/* A page has the load's expansions, since they need permissions and take time. */
static void ask_page(struct survey *survey, struct sample *sample, size_t pass, int64_t gte,
                     int64_t lt)
{
    const struct resource *resource = sample->resource;
    const struct selection *selection = &survey->selections[resource->index];
    struct query query = {sample,
                          path_between(resource, pass, gte, lt),
                          sample_take_page,
                          .pass = pass,
                          .gte = gte,
                          .lt = lt,
                          .confirms_refusal = (selection->stream && selection->stream->named) ||
                                              sample == survey_find(survey, "event")};

    path_add_expansions(&query.path, "data.", selection->expand);
    path_continue(&query.path, resource->v2, sample->passes[pass].cursor);
    survey_add(survey, query);
}

static void ask_first_pages(struct survey *survey)
{
    FOR_EACH_SAMPLE (sample, survey)
        for (size_t pass = 0; sample->is_wanted && !sample->resource->parent &&
                              pass < resource_pass_count(sample->resource);
             pass++) {
            sample->passes[pass].count.gte = sample->gte;
            ask_page(survey, sample, pass, sample->gte, sample->lt);
        }
    survey_run(survey);
}

/* Whether more pages could change the estimate of a load that is limited to the newest rows. */
static bool is_past_limit(const struct survey *survey, const struct sample *sample)
{
    return sample->rows_seen >= survey->selections[sample->resource->index].limit &&
           sample->weight < 1;
}

static bool is_referred_to(const struct survey *survey, const struct sample *target)
{
    FOR_EACH_SAMPLE (sample, survey)
        if (json_object_size(json_object_get(sample->references, target->resource->name)))
            return true;
    return false;
}

/* The requests that a load makes for each row, with those for children that do not fit in it. */
static double weight_of(const struct survey *survey, const struct sample *sample)
{
    double weight = sample->weight;

    for (const struct resource *child = sample->resource->first_child; child;
         child = child->next_sibling)
        weight +=
            (double)survey_sample(survey, child)->requests / (double)MAX(sample->rows_seen, 1);
    return weight;
}

/* The next page of a pass, with its doubt in requests. */
static struct next_page next_page_of(const struct survey *survey, const struct sample *sample,
                                     size_t index)
{
    const struct pass_sample *pass = &sample->passes[index];
    struct next_page next = row_count_next(&pass->count);

    if (sample->access != ACCESS_READABLE || sample->resource->parent || pass->has_ended ||
        sample->weight == 0 || sample->order == TRIAL_BROKEN || sample->filter == TRIAL_BROKEN ||
        is_past_limit(survey, sample))
        return (struct next_page){0};
    if (pass->cursor)
        return (struct next_page){sample->gte, sample->lt,
                                  pass->pages < PAGES_BY_CURSOR ? INFINITY : 0};
    /* Only a whole list shows which of the ids that others refer to are missing from it. */
    if (next.doubt > 0 && pass->pages < PAGES_BY_CURSOR && is_referred_to(survey, sample))
        next.doubt = INFINITY;
    next.doubt *= weight_of(survey, sample);
    return next;
}

/* Asks for the pages that settle most doubt. False if no page is worth its request. */
static bool count_further(struct survey *survey, int64_t spared)
{
    double total = 0, most = 0;
    bool has_asked = false;

    FOR_EACH_SAMPLE (sample, survey)
        for (size_t pass = 0; pass < resource_pass_count(sample->resource); pass++) {
            double doubt = next_page_of(survey, sample, pass).doubt;

            total += weight_of(survey, sample) * sample_pass_rows(sample, pass, 0, NO_BOUND);
            most = fmax(most, doubt);
        }

    double least = fmax(most / 4, fmax(total / 400, 1));

    FOR_EACH_SAMPLE (sample, survey)
        for (size_t pass = 0; pass < resource_pass_count(sample->resource); pass++) {
            struct next_page next = next_page_of(survey, sample, pass);

            if (next.doubt >= least && survey_requests_left(survey) > spared) {
                ask_page(survey, sample, pass, next.gte, next.lt);
                has_asked = true;
            }
        }
    survey_run(survey);
    return has_asked;
}

static bool needs_requests(const struct survey *survey, const struct sample *sample)
{
    const struct resource *child = sample->resource;

    return sample->is_wanted && child->parent &&
           (child->needs_expand || selections_ask_each_parent(survey->selections, child));
}

static int64_t count_children_left(const struct survey *survey, size_t depth)
{
    int64_t count = 0;

    FOR_EACH_SAMPLE (sample, survey)
        count += needs_requests(survey, sample) && resource_depth(sample->resource) >= depth &&
                 survey_sample(survey, resource_root(sample->resource))->rows_seen;
    return count;
}

static void ask_children(struct survey *survey, size_t depth, int64_t spared)
{
    int64_t lists = count_children_left(survey, depth);
    int64_t each = MAX((survey_requests_left(survey) - spared) / MAX(lists, 1), 1);

    FOR_EACH_SAMPLE (sample, survey) {
        if (!needs_requests(survey, sample) || resource_depth(sample->resource) != depth)
            continue;
        for (int64_t i = 0; i < MIN(each, PARENTS_KEPT) && sample->parents[i]; i++) {
            struct query query = {sample, .take = sample_take_children,
                                  .parent_id = sample->parents[i]};

            path_of_list(&query.path, sample->resource, query.parent_id, 0, PAGE_SIZE);
            path_add_expansions(&query.path, "data.",
                                survey->selections[sample->resource->index].expand);
            survey_add(survey, query);
        }
    }
    survey_run(survey);
}

/* The rest of an embedded list comes from an endpoint of its own, which may be refused. */
static void ask_long_lists(struct survey *survey)
{
    FOR_EACH_SAMPLE (sample, survey) {
        struct query query = {sample, .take = sample_take_long_list, .confirms_refusal = true};

        if (!sample->long_parent)
            continue;
        path_of_list(&query.path, sample->resource, sample->long_parent, 0, PAGE_SIZE);
        survey_add(survey, query);
    }
    survey_run(survey);
}

void sampling_run(struct survey *survey, int64_t spared)
{
    choose_lists(survey);
    ask_first_pages(survey);

    int64_t for_children = MIN(PARENTS_RESERVED * count_children_left(survey, 1),
                               (survey_requests_left(survey) - spared) / 2);

    while (count_further(survey, spared + MAX(for_children, 0)))
        continue;
    for (size_t depth = 1; count_children_left(survey, depth); depth++)
        ask_children(survey, depth, spared);
    ask_long_lists(survey);
}
