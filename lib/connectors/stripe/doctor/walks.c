#include "connectors/stripe/doctor/walks.h"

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

static void add_list(struct walks *walks, const struct survey *survey, const struct resource *list)
{
    struct planned_walk walk = {.root = resource_root(list),
                                .first_list = list,
                                .selection = &survey->selections[list->index],
                                .is_view = list->fills != NULL,
                                .is_rationed = list->is_listed_once,
                                .per_parent = selections_walk_per_parent(survey->selections, list)};
    size_t at = 0;

    while (at < walks->count &&
           !selections_share_walk(survey->selections, walks->all[at].first_list, list))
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
