#include "connectors/stripe/doctor/walks.h"

#include "common/text.h"

bool stream_reads_list(const struct survey *survey, const struct resource *stream,
                       const struct resource *list)
{
    const struct selection *selection = &survey->selections[stream->index];

    if (!selection->stream)
        return false;
    return list == stream
               ? stream->form != FORM_GATHERED
               : list->fills && selection_needs_view(selection, survey->config, stream, list);
}

bool is_asked_of_each_parent(const struct survey *survey, const struct resource *child)
{
    return !child->embedded || survey->selections[child->index].expands_more;
}

static bool can_share(const struct planned_walk *a, const struct planned_walk *b)
{
    return a->root == b->root && a->is_view == b->is_view && a->is_rationed == b->is_rationed &&
           a->per_parent == b->per_parent && text_equal(a->expands, b->expands) &&
           a->selection->gte == b->selection->gte && a->selection->lt == b->selection->lt &&
           a->selection->limit == b->selection->limit &&
           a->selection->skips_backfill == b->selection->skips_backfill;
}

static void add_list(struct walks *walks, const struct survey *survey, const struct resource *list)
{
    struct planned_walk walk = {.root = resource_root(list),
                                .selection = &survey->selections[list->index],
                                .is_view = list->fills != NULL,
                                .is_rationed = list->is_listed_once};
    size_t at = 0;

    for (const struct resource *each = list; each->parent; each = each->parent) {
        walk.per_parent |= is_asked_of_each_parent(survey, each);
        walk.expands = each->needs_expand ? each->embedded : NULL;
    }
    while (at < walks->count && !can_share(&walks->all[at], &walk))
        at++;
    if (at == walks->count) {
        walk.reaches = xcalloc(survey->resources->count, sizeof *walk.reaches);
        walks->all = xreallocarray(walks->all, ++walks->count, sizeof walk);
        walks->all[at] = walk;
    }
    for (const struct resource *each = list; each; each = each->parent)
        walks->all[at].reaches[each->index] = true;
}

struct walks walks_plan(const struct survey *survey)
{
    struct walks walks = {0};

    FOR_EACH_SAMPLE (stream, survey)
        FOR_EACH_SAMPLE (list, survey)
            if (stream_reads_list(survey, stream->resource, list->resource) &&
                (list == stream || stream->access <= ACCESS_UNTRIED))
                add_list(&walks, survey, list->resource);
    return walks;
}

void walks_free(struct walks *walks)
{
    for (size_t i = 0; i < walks->count; i++)
        free(walks->all[i].reaches);
    free(walks->all);
}
