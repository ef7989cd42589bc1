/* The walks of top-level lists that a first load would make. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

struct planned_walk {
    const struct resource *root, *first_list;
    const struct selection *selection; /* its range and limit */
    bool is_view, is_rationed, per_parent;
    bool *reaches; /* by resource index: the lists that the walk reads, from its root down */
};

struct walks {
    struct planned_walk *all;
    size_t count;
};

/* Whether a load of the selected stream reads this list: its own, or a view. */
bool stream_reads_list(const struct survey *survey, const struct resource *stream,
                       const struct resource *list);
/* Leaves out the views of streams that the survey has found to be refused. */
struct walks walks_plan(const struct survey *survey);
void walks_free(struct walks *walks);
