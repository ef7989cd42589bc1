/* Which streams share a listing, at the start of a run and when a blocked one is tried again. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/account.h"

#include <string.h>
#include <sys/param.h>

static bool is_time_to_retry(const struct account *account, const struct member *member)
{
    const struct stream *stream = reader_choice(account->reader, member->resource)->stream;

    /* An edit may have named a stream that was skipped. */
    return (stream && stream->named && !member->inline_prices && !account->connected) ||
           json_int_or(member->blocked, "due", 0) <= reader_now(account->reader);
}

/* A new one, unless the stream goes on with the load that it had. Connected accounts follow it. */
static int64_t serial_of(struct account *account, const char *key, const json_t *state)
{
    json_t *serials = account->reader->serials;
    int64_t serial = json_int_or(state, "serial", 0);

    if (account->connected)
        return json_int_or(serials, key, 0);
    account->changed |= !serial;
    serial = serial ? serial : ++account->serial;
    json_object_set_new(serials, key, json_integer(serial));
    account->serial_in_use = MAX(account->serial_in_use, serial);
    return serial;
}

/* Gives the member its serial and its block. Returns its state; NULL if it starts anew. */
static json_t *take_state(struct account *account, struct member *member,
                          const struct relist_request *job)
{
    AUTO_JSON json_t *state = member_stored_state(account, member, job);

    member->serial = job ? 0 : serial_of(account, member->key, state);
    member->blocked = json_deep_copy(json_object_get(state, "blocked"));
    member->skipped_since = json_int_or(member->blocked, "since", 0);
    if (!member->blocked || job || !(account->retries_now || is_time_to_retry(account, member)))
        return json_incref(state);
    json_decref(member->blocked);
    member->blocked = NULL;
    return NULL;
}

const struct listing *listings_find(const struct account *account, const struct resource *resource)
{
    const struct listing *listing;

    TAILQ_FOREACH (listing, &account->listings, link)
        for (size_t i = 0; !listing->job && i < listing->member_count; i++)
            if (listing->members[i].resource == resource)
                return listing;
    return NULL;
}

/* A job keeps to what a limited load has made the stream, unless it is given a range. */
static int64_t floor_for_job(const struct account *account, const struct member *member)
{
    const struct listing *own = listings_find(account, member->resource);

    return own ? own->history.floor : 0;
}

static struct listing *listing_new(struct account *account, const struct member *member,
                                   const struct relist_request *job)
{
    const struct reader *reader = account->reader;
    const struct resource *resource = member->resource, *top = resource;
    struct listing *listing = xcalloc(1, sizeof *listing);
    const struct choice *choice = reader_choice(reader, resource);

    scope_init(&listing->scope, account, &listing->changed);
    listing->scope.listing = listing;
    listing->scope.compares = job && job->compares;
    listing->root = resource_root(resource);
    listing->choice = choice->stream ? choice : reader_choice(reader, listing->root);
    listing->job = job;
    for (; top->parent; top = top->parent) {
        listing->per_parent |=
            !top->embedded || json_array_size(reader_choice(reader, top)->expand);
        listing->expands = top->needs_expand ? top->embedded : NULL;
    }
    return listing;
}

void listing_free(struct listing *listing)
{
    listing_drop_windows(listing);
    scope_release(&listing->scope);
    retry_clear(&listing->relist);
    for (size_t i = 0; i < listing->member_count; i++) {
        free(listing->members[i].key);
        json_decref(listing->members[i].blocked);
    }
    free(listing->members);
    free(listing->checking);
    free(listing->checked_id);
    free(listing);
}

static bool can_join(const struct listing *a, const struct listing *b)
{
    return a->root == b->root && a->job == b->job && a->per_parent == b->per_parent &&
           text_equal(a->expands, b->expands) && a->choice->gte == b->choice->gte &&
           a->choice->lt == b->choice->lt && a->choice->limit == b->choice->limit &&
           a->choice->skips_backfill == b->choice->skips_backfill &&
           a->history.floor == b->history.floor && listings_are_level(a, b);
}

/* Puts the member in a listing that has come as far as its state, and returns that. */
static struct listing *place_member(struct account *account, struct member member,
                                    const json_t *state, const struct relist_request *job)
{
    struct listing *own = listing_new(account, &member, job), *listing;

    listing_restore(own, state);
    if (job && !state && !job->has_range)
        own->history.floor = floor_for_job(account, &member);
    TAILQ_FOREACH (listing, &account->listings, link)
        if (!member.blocked && listing_has_readable_members(listing) && can_join(listing, own))
            break;
    if (listing) {
        /* The one that is further behind sets the pace. */
        if (own->history.listed_at < listing->history.listed_at)
            listing->history = own->history;
        listing_free(own);
    } else {
        listing = own;
        TAILQ_INSERT_TAIL(&account->listings, listing, link);
    }
    listing->members = xreallocarray(listing->members, listing->member_count + 1, sizeof member);
    listing->members[listing->member_count++] = member;
    listing_update_scopes(listing, &member);
    return listing;
}

static void add_member(struct account *account, struct member member,
                       const struct relist_request *job)
{
    AUTO_JSON json_t *state = take_state(account, &member, job);
    struct listing *listing = place_member(account, member, state, job);

    if (job || account->connected || member.serial == json_int_or(state, "serial", 0))
        return;
    /* Connected accounts would load the stream again if its serial were given out twice. */
    listing->changed |= json_object_get(account->reader->config, "connected_accounts") != NULL;
    /* The old state goes before any row is written, or reverting the edit would make it valid. */
    listing->changed |= json_object_get(account->stored, member.key) != NULL;
}

static bool is_wanted(const struct account *account, const struct resource *resource,
                      const struct relist_request *job)
{
    const json_t *names = job ? job->streams : NULL;

    return reader_choice(account->reader, resource)->stream &&
           (!names || json_contains_text(names, resource->name));
}

/* Prices are looked for inside subscriptions only if those are being listed anyway. */
static bool yields_prices(const struct account *account, const struct resource *resource,
                          const struct relist_request *job)
{
    const struct reader *reader = account->reader;
    const struct choice *price = reader_choice(reader, reader->price);

    return resource->holds_price && is_wanted(account, reader->price, job) &&
           price->limit == NO_BOUND && !price->skips_backfill &&
           (reader_choice(reader, resource)->stream ||
            reader_choice(reader, resource->parent)->stream);
}

void listings_plan(struct account *account, const struct relist_request *job)
{
    const struct resources *resources = account->reader->resources;
    const char *suffix = job ? ".job" : "";
    struct listing *listing;

    for (size_t i = 0; i < resources->count; i++) {
        const struct resource *resource = &resources->all[i];

        if (is_wanted(account, resource, job))
            add_member(account,
                       (struct member){.resource = resource,
                                       .key = xasprintf("%s%s", resource->name, suffix)},
                       job);
        if (yields_prices(account, resource, job))
            add_member(account,
                       (struct member){.resource = resource,
                                       .inline_prices = true,
                                       .key = xasprintf("price.inline%s", suffix)},
                       job);
    }
    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing->job == job) {
            errands_prune(&listing->scope);
            if (!job || listing->round.kind != ROUND_NONE)
                listing_announce(listing);
        }
}

void listings_retry_now(struct account *account)
{
    struct listing *listing;

    errands_retry_now(&account->events.scope);
    TAILQ_FOREACH (listing, &account->listings, link) {
        errands_retry_now(&listing->scope);
        listing->relist.due = 0;
        for (struct window *window = listing->windows; window; window = window->next)
            window->retry.due = 0;
    }
}

void listings_retry(struct account *account)
{
    for (struct listing *listing = TAILQ_FIRST(&account->listings), *next; listing;
         listing = next) {
        for (size_t i = 0; !listing->job && i < listing->member_count;) {
            struct member member = listing->members[i];

            if (!member.blocked || !is_time_to_retry(account, &member)) {
                i++;
                continue;
            }
            memmove(&listing->members[i], &listing->members[i + 1],
                    (--listing->member_count - i) * sizeof member);
            json_decref(member.blocked);
            member.blocked = NULL;
            place_member(account, member, NULL, NULL);
        }
        next = TAILQ_NEXT(listing, link);
        if (!listing->member_count) {
            TAILQ_REMOVE(&account->listings, listing, link);
            listing_free(listing);
        }
    }
}
