/* The walks of top-level lists that a first load would make. This follows backfill/plan.c. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

struct planned_walk {
    const struct resource *root;
    const struct selection *selection; /* its range and limit */
    const char *expands;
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
/* Whether a load asks each parent for this child's list, even if the parent embeds it whole. */
bool is_asked_of_each_parent(const struct survey *survey, const struct resource *child);
