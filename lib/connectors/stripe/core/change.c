#include "connectors/stripe/core/change.h"

#include <sys/param.h>

void change_note(struct account *account, const struct change *change)
{
    int64_t cursor = account->coverage[change->resource->v2].cursor;

    if (fetches_want(&account->event_fetches, change->resource))
        fetches_add(&account->event_fetches,
                    &(struct fetch_spec){.resource = change->resource,
                                         .id = change->id,
                                         .parent_id = change->parent_id,
                                         .event_at = change->at,
                                         .through = MAX(MIN(cursor, change->at) - 1, 0),
                                         .after_that_time = true});
}
