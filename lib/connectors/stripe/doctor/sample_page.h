/* Records what a page shows in its query's sample. These are the `take` of a query. No I/O. */
#pragma once

#include "connectors/stripe/doctor/survey.h"

/* A page of a top-level list. */
void sample_take_page(struct query *query, const struct reply *reply);
/* The first page of one parent's children. */
void sample_take_children(struct query *query, const struct reply *reply);
/* The first page of a list that its parent embeds only in part. Its rows are counted already. */
void sample_take_long_list(struct query *query, const struct reply *reply);

/* 0 for a top-level list, 1 for its children, and so on. */
size_t resource_depth(const struct resource *resource);
