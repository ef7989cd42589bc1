#include "connectors/stripe/backfill/verify_range.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/filter.h"

#include <sys/param.h>

#define NOT_COVERED "range_not_covered"

enum { EXPIRY = 30 * DAY }; /* of the events that Stripe lists */

const struct relist_request *range_for_stream(const struct reader *reader,
                                              const struct selected_stream *selected,
                                              const struct relist_request *relist)
{
    const struct resource *resource = selected->resource, *root = resource_root(resource);

    if (!relist || !relist->has_range)
        return NULL;
    if (!relist->compares)
        return relist;
    /* A view lists the rows' holders, and a child may be much younger than its parent. */
    if (selected->via || !root->created_field || (resource->parent && resource->created_field))
        return NULL;

    /* The deletion check finds the range's rows by a stored `created` in Unix seconds. */
    const struct field_filter *filter = reader_selection(reader, resource)->stream->filter;

    return resource->parent || (!root->v2 && filter_keeps(filter, root->created_field)) ? relist
                                                                                        : NULL;
}

bool range_is_verified(const struct listing *listing)
{
    return listing->relist && listing->relist->compares && listing->relist->has_range;
}

static json_t *shortfall(const char *reason, int64_t time)
{
    return json_pack("{ss so ss}", "code", NOT_COVERED, "message",
                     json_sprintf("the range cannot be verified, since %s%s", reason,
                                  time ? time_format(time).text : ""),
                     "hint", "choose another range, or leave the stream out");
}

json_t *range_shortfall(const struct listing *listing, int64_t now)
{
    const struct relist_request *range = listing->relist;
    const struct selection *selection = listing->selection;
    const struct resource *root = listing->root;

    if (!range_is_verified(listing) || listing->is_view)
        return NULL;
    if (root->form == FORM_DAILY)
        return shortfall("Stripe has no record of past days", 0);
    if (selection->skips_backfill && !root->created_field)
        return shortfall("the stream has skip_backfill", 0);

    /* A bound that was not given is the copy's own, and the other must still leave something. */
    int64_t first = range->gte || !range->lt ? range->gte : range->lt - 1;
    int64_t last = range->lt ? range->lt - 1 : range->gte;
    int64_t start = root->created_field ? MAX(selection->gte, listing->history.floor) : 0;

    if (root->expires && root->form == FORM_LIST && first < now - EXPIRY)
        return shortfall("Stripe lists nothing from before ", now - EXPIRY);
    if (start && first < start)
        return shortfall("the pipeline copies nothing from before ", start);
    if (root->created_field && last >= selection->lt)
        return shortfall("the pipeline copies only objects created before ", selection->lt);
    return NULL;
}

json_t *range_cut_by_limit(void)
{
    return shortfall("the stream has more rows than its backfill_limit", 0);
}

bool range_has_blocked(const struct selected_stream *selected)
{
    return selected->blocked && text_equal(selected->blocked->code, NOT_COVERED);
}
