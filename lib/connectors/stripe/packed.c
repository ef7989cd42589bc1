#include "connectors/stripe/packed.h"

#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

enum { SMALL_COST = 3 };

/* Streams that go round at about the same times. */
static const char *pace_of(const struct resource *resource)
{
    const struct resource *root = resource_root(resource);

    return root->settles_on || root->partial_events ? "busy" : root->events ? "evented" : "quiet";
}

static bool is_at_rest(const struct listing *listing)
{
    const struct history *history = &listing->history;

    return !listing->job && !listing->per_parent && listing->round.kind == ROUND_NONE &&
           history->listed_at && history->cost <= SMALL_COST && !history->floor &&
           !history->pending_from && !history->lost_at;
}

static void keep_lowest(json_t *object, const char *key, int64_t number)
{
    json_object_set_new(object, key, json_integer(MIN(json_int_or(object, key, number), number)));
}

static void pack_member(json_t *state, const struct listing *listing, const struct member *member)
{
    if (member->serial > json_int_or(state, "serial", 0))
        json_set_nonzero(state, "serial", member->serial);
    if (member->blocked && !listing->job) {
        if (!json_object_get(state, "denied"))
            json_object_set_new(state, "denied", json_array());
        json_array_append_new(json_object_get(state, "denied"), json_integer(member->serial));
        keep_lowest(state, "denied_since", json_int_or(member->blocked, "since", 0));
        keep_lowest(state, "denied_due", json_int_or(member->blocked, "due", 0));
    } else if (is_at_rest(listing)) {
        json_t *shared = json_child(state, pace_of(member->resource));

        keep_lowest(shared, "listed_at", listing->history.listed_at);
        keep_lowest(shared, "look", listing->history.look);
        keep_lowest(shared, "swept_at", listing->history.swept_at);
        keep_lowest(shared, "sweep_interval", listing->history.sweep_interval);
    } else {
        json_object_set_new(json_child(state, "streams"), member->key,
                            listing_member_state(listing, member));
    }
}

/* An account that is closed again before it has got to the job must not lose its place in it. */
static void carry_job_over(json_t *state, const struct account *account)
{
    const char *job_id = relist_id(account->reader->job), *key;
    json_t *member;

    json_object_foreach (json_object_get(account->stored, "streams"), key, member)
        if (job_id && text_equal(json_text(member, "shape"), job_id))
            json_object_set(json_child(state, "streams"), key, member);
}

/* The streams that the job could not list, in this visit or an earlier one; NULL if none. */
static json_t *missed_by_job(const struct account *account)
{
    const struct listing *listing;
    json_t *names = NULL;

    if (text_equal(json_text(account->stored, "job"), relist_id(account->reader->job)))
        return json_incref(json_object_get(account->stored, "job_missed"));
    TAILQ_FOREACH (listing, &account->listings, link)
        for (size_t i = 0; listing->job && i < listing->member_count; i++)
            if (member_has_failed(listing, &listing->members[i]) &&
                !listing->members[i].inline_prices) {
                names = names ? names : json_array();
                json_array_append_new(names, json_string(listing->members[i].resource->name));
            }
    return names;
}

json_t *packed_state(const struct account *account)
{
    json_t *state = json_pack("{so}", GLOBAL_STATE_KEY, account_state(account, false));
    const struct relist_request *job = account->reader->job;
    bool did_job = job && (account_has_done_job(account) ||
                           text_equal(json_text(account->stored, "job"), relist_id(job)));
    const struct listing *listing;

    if (did_job)
        json_object_update_new(
            state, json_pack("{ss so*}", "job", job->id, "job_missed", missed_by_job(account)));
    else if (!account->has_job)
        carry_job_over(state, account);
    TAILQ_FOREACH (listing, &account->listings, link)
        for (size_t i = 0; !(listing->job && did_job) && i < listing->member_count; i++)
            pack_member(state, listing, &listing->members[i]);
    return state;
}

json_t *packed_member_state(const struct account *account, const struct member *member,
                            const struct relist_request *job)
{
    const json_t *state = account->stored, *each;
    json_t *own = json_object_get(json_object_get(state, "streams"), member->key);
    int64_t serial = json_int_or(account->reader->serials, member->key, 0);
    size_t i;

    if (job && text_equal(json_text(state, "job"), relist_id(job)))
        return json_pack("{si}", "listed_at", 1);
    if (own || job)
        return json_int_or(own, "serial", 0) == serial ? json_incref(own) : NULL;
    if (serial > json_int_or(state, "serial", 0))
        return NULL;
    json_array_foreach (json_object_get(state, "denied"), i, each)
        if (json_integer_value(each) == serial)
            return json_pack("{s{ss ss ss sO* sO*}}", "blocked", "code", "stripe_denied", "reason",
                             "", "hint", "", "since", json_object_get(state, "denied_since"), "due",
                             json_object_get(state, "denied_due"));
    return json_incref(json_object_get(state, pace_of(member->resource)));
}
