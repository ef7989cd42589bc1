/* Answers a stale_query's `mentions` for a destination that can read rows back but not search. */
#pragma once

#include "engine/destination.h"

/* `rows` is the destination's answer. Gives each its "mentions", unless they have that already. */
bool mentions_mark_rows(const struct destination *destination, void *handle,
                        const struct stale_query *query, json_t *rows, struct error *error)
    MUST_CHECK;
