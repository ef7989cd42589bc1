#include "connectors/stripe/backfill/compact_state.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/backfill/schedule.h"
#include "connectors/stripe/backfill/stream_status.h"

#include <math.h>
#include <sys/param.h>

enum { SMALL_COST = 3 };

/* Groups the streams that are swept at about the same times. */
static const char *pace_of(const struct selected_stream *selected)
{
    const struct resource *root = resource_root(selected->resource);

    if (selected->via)
        return selected->via->is_listed_once ? "once" : "views";
    if (root->follows_activity)
        return "busy";
    return !root->events || root->partial_events ? "quiet"
           : root->silent_edits                  ? "daily"
                                                 : "evented";
}

static bool is_at_rest(const struct listing *listing)
{
    const struct history *history = &listing->history;

    return !listing->relist && listing->walk.kind == WALK_NONE && history->listed_at &&
           (listing->is_view || (!listing->per_parent && history->cost <= SMALL_COST)) &&
           !history->floor && !history->wants_relist && !history->lost_at &&
           history->spared_at <= listing->account->coverage[listing->root->v2].cursor;
}

static void keep_lowest(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(MIN(json_int_or(object, key, number), number)));
}

static void pack_stream(json_t *state, const struct listing *listing,
                        const struct selected_stream *selected)
{
    if (selected->serial > json_int_or(state, "serial", 0))
        json_set_nonzero(state, "serial", selected->serial);
    if (selected->blocked && !listing->relist) {
        if (!json_object_get(state, "denied"))
            json_object_set_new(state, "denied", json_array());
        json_array_append_new(json_object_get(state, "denied"), json_integer(selected->serial));
        keep_lowest(state, "denied_since", selected->blocked->since);
        keep_lowest(state, "denied_due", selected->blocked->due);
    } else if (is_at_rest(listing)) {
        json_t *shared = json_child(state, pace_of(selected));

        keep_lowest(shared, "listed_at", listing->history.listed_at);
        if (listing->history.checked_at)
            keep_lowest(shared, "checked_at", listing->history.checked_at);
        keep_lowest(shared, "look", listing->history.scan);
        keep_lowest(shared, "swept_at", listing->history.swept_at);
        keep_lowest(shared, "sweep_interval", listing->history.sweep_interval);
    } else {
        json_object_set_new(json_child(state, "streams"), selected->key,
                            listing_stream_state(listing, selected));
    }
}

/* Keeps the re-list's progress for an account that is closed before it resumes the re-list. */
static void carry_relist_over(json_t *state, const struct account *account)
{
    const char *id = relist_id(account->reader->relist), *key;
    json_t *selected;

    json_object_foreach (json_object_get(account->stored, "streams"), key, selected)
        if (id && text_equal(json_text(selected, "shape"), id))
            json_object_set(json_child(state, "streams"), key, selected);
}

/* The streams that the re-list could not read, in this run or an earlier one; NULL if none. */
static json_t *missed_by_relist(const struct backfill *backfill)
{
    const struct account *account = backfill->account;
    const struct listing *listing;
    json_t *names = NULL;

    if (text_equal(json_text(account->stored, "job"), relist_id(account->reader->relist)))
        return json_incref(json_object_get(account->stored, "job_missed"));
    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0; listing->relist && i < listing->stream_count; i++)
            if (stream_has_failed(listing, &listing->streams[i]) && !listing->is_view) {
                names = names ? names : json_array();
                json_array_append_new(names, json_string(listing->streams[i].resource->name));
            }
    return names;
}

void compact_state_write(const struct backfill *backfill, json_t *state)
{
    const struct account *account = backfill->account;
    const struct relist_request *relist = account->reader->relist;
    bool did_relist = relist && (listings_have_relisted(backfill) ||
                                 text_equal(json_text(account->stored, "job"), relist_id(relist)));
    const struct listing *listing;

    if (did_relist)
        json_object_update_new(state, json_pack("{ss so*}", "job", relist->id, "job_missed",
                                                missed_by_relist(backfill)));
    else if (!backfill->has_relist)
        carry_relist_over(state, account);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        for (size_t i = 0; !(listing->relist && did_relist) && i < listing->stream_count; i++)
            pack_stream(state, listing, &listing->streams[i]);
}

json_t *compact_state_read(const struct backfill *backfill, const struct selected_stream *selected,
                           const struct relist_request *relist)
{
    const json_t *state = backfill->account->stored, *each;
    json_t *own = json_object_get(json_object_get(state, "streams"), selected->key);
    int64_t serial = json_int_or(backfill->serials, selected->key, 0);
    size_t i;

    if (relist && text_equal(json_text(state, "job"), relist_id(relist)))
        return json_pack("{si}", "listed_at", 1);
    if (own || relist)
        return json_int_or(own, "serial", 0) == serial ? json_incref(own) : NULL;
    if (serial > json_int_or(state, "serial", 0))
        return NULL;
    json_array_foreach (json_object_get(state, "denied"), i, each)
        if (json_integer_value(each) == serial)
            return json_pack("{s{ss ss ss sO* sO*}}", "blocked", "code", "stripe_denied", "reason",
                             "", "hint", "", "since", json_object_get(state, "denied_since"), "due",
                             json_object_get(state, "denied_due"));
    /* 0.1.0 had some streams here that are now swept. */
    return json_incref(json_object_get(state, pace_of(selected))
                           ?: json_object_get(state, "evented"));
}
