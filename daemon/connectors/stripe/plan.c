/* Listings as the checkpoint holds them, and their members. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/packed.h"

#include <stddef.h>
#include <string.h>
#include <sys/param.h>

/* A stream that the default selection skips costs a read for each try. */
enum { FAILED_RETRY = HOUR, SKIPPED_RETRY = 2 * DAY };
/* What a whole round takes is unknown then, and is assumed too much for a sweep to be one. */
enum { TAKEN_OVER_COST = 20 };

static const char *const round_names[] = {
    [ROUND_NONE] = NULL,     [ROUND_LOAD] = "load",     [ROUND_RELIST] = "relist",
    [ROUND_SWEEP] = "sweep", [ROUND_RECENT] = "recent",
};

struct number_field {
    const char *name;
    size_t offset;
};

/* clang-format off */
#define NUMBER(type, field) {#field, offsetof(struct type, field)}
/* clang-format on */

static const struct number_field history_fields[] = {
    NUMBER(history, listed_at),   NUMBER(history, swept_at),
    NUMBER(history, floor),       NUMBER(history, look),
    NUMBER(history, cost),        NUMBER(history, sweep_interval),
    NUMBER(history, digest),      NUMBER(history, pending_from),
    NUMBER(history, pending_due), {0},
};

static const struct number_field pass_fields[] = {
    NUMBER(pass, gte),
    NUMBER(pass, stamp),
    NUMBER(pass, look),
    NUMBER(pass, rows),
    NUMBER(pass, requests),
    NUMBER(pass, digest),
    NUMBER(pass, newest),
    NUMBER(pass, pending_from),
    NUMBER(pass, pending_due),
    NUMBER(pass, checks),
    {0},
};

static void numbers_to_json(json_t *json, const void *from, const struct number_field *field)
{
    for (; field->name; field++) {
        const int64_t *number = (const void *)((const char *)from + field->offset);

        json_set_nonzero(json, field->name, *number);
    }
}

static void numbers_from_json(void *to, const json_t *json, const struct number_field *field)
{
    for (; field->name; field++)
        *(int64_t *)(void *)((char *)to + field->offset) = json_int_or(json, field->name, 0);
}

bool state_is_in_range(json_t *state)
{
    return json_numbers_are_modest(state, "digest");
}

static json_t *round_to_json(const struct listing *listing)
{
    const struct pass *pass = &listing->pass;

    if (listing->round == ROUND_NONE)
        return NULL;

    json_t *json = json_pack("{ss so* ss* ss* so*}", "kind", round_names[listing->round], "lt",
                             pass->lt == NO_BOUND ? NULL : json_integer(pass->lt), "checking",
                             listing->checking, "checked_id", listing->checked_id, "errands",
                             errands_to_json(&listing->scope));

    numbers_to_json(json, pass, pass_fields);
    json_object_set_new(json, "requests", json_integer(pass->requests + listing->scope.requests));
    return json;
}

/* All of a member's state but its own keys. The first two are as the reference has them. */
static json_t *shared_state(const struct listing *listing)
{
    int64_t top =
        (listing->round == ROUND_NONE ? listing->history.swept_at : listing->pass.stamp) + 1;
    json_t *remaining = json_array();
    json_t *state = json_pack("{s{ss ss} so so*}", "accounted_range", "gte",
                              time_format(MAX(listing->choice->gte, listing->history.floor)).text,
                              "lt", time_format(MIN(listing->choice->lt, top)).text, "remaining",
                              remaining, "round", round_to_json(listing));

    for (const struct window *window = listing->windows; window; window = window->next)
        json_array_append_new(remaining, window_to_json(window, top));
    numbers_to_json(state, &listing->history, history_fields);
    return state;
}

static void restore(struct listing *listing, const json_t *state)
{
    const json_t *round = json_object_get(state, "round"), *window;
    size_t i;

    numbers_from_json(&listing->history, state, history_fields);
    numbers_from_json(&listing->pass, round, pass_fields);
    listing->pass.rows = MAX(listing->pass.rows, 0); /* it is taken from NO_BOUND */
    listing->pass.lt = json_int_or(round, "lt", NO_BOUND);
    listing->checking = xstrdup(json_text(round, "checking"));
    listing->checked_id = xstrdup(json_text(round, "checked_id"));
    for (i = ROUND_LOAD; i < COUNT_OF(round_names); i++)
        if (text_equal(json_text(round, "kind"), round_names[i]))
            listing->round = (enum round)i;
    errands_from_json(&listing->scope, json_object_get(round, "errands"));
    json_array_foreach (json_object_get(state, "remaining"), i, window)
        window_from_json(listing_add_window(listing), window);
}

/* The reference's state has only the range that it accounts for, and the windows left in that. */
static void take_over(struct listing *listing, const json_t *state)
{
    struct account *account = listing->scope.account;
    const json_t *range = json_object_get(state, "accounted_range");
    int64_t from = json_time_or(range, "gte", 0);
    int64_t until = MIN(json_time_or(range, "lt", 0), reader_now(account->reader));
    struct poller *poller = &account->events.pollers[listing->root->v2];

    if (from > MAX(listing->choice->gte, account->created)) {
        struct window *older = listing_add_window(listing);

        older->gte = listing->choice->gte;
        older->lt = MIN(from, listing->choice->lt);
    }
    if (listing->windows) {
        listing->round = ROUND_LOAD;
        listing->pass.stamp = until;
        listing->pass.requests = TAKEN_OVER_COST;
    } else {
        listing->history.listed_at = listing->history.swept_at = until;
        listing->history.cost = TAKEN_OVER_COST;
    }
    /* Any row may have been pending when it was listed, so the first sweep goes as far as one does.
     */
    listing->history.pending_due = listing->pass.pending_due = until;
    listing->history.pending_from = listing->pass.pending_from =
        listing->root->settles_on ? MAX(from, 1) : 0;
    /* What was created or changed since then is known only from the events. */
    poller->cursor = poller->cursor ? MIN(poller->cursor, until) : until;
    listing->scope.changed = account->events.scope.changed = true;
}

static bool is_of_reference(const struct account *account, const json_t *state)
{
    return state && !account->connected && !json_object_get(state, "shape");
}

/* Its children have no `_parent_id`, and it lists nothing in several passes. */
static bool can_take_over(const struct resource *resource, const json_t *state)
{
    return !resource->parent && resource_pass_count(resource) == 1 &&
           json_time_or(json_object_get(state, "accounted_range"), "lt", 0) > 0 &&
           json_is_array(json_object_get(state, "remaining"));
}

static const char *shape_of(const struct reader *reader, const struct member *member,
                            const json_t *job)
{
    if (job)
        return json_text_or(job, "id", "");
    return member->inline_prices ? "" : reader_choice(reader, member->resource)->shape;
}

static json_t *state_of(const struct listing *listing, const struct member *member, json_t *shared)
{
    json_t *state = member->blocked ? json_pack("{s[] sO}", "remaining", "blocked", member->blocked)
                                    : json_copy(shared);

    json_object_set_new(
        state, "shape",
        json_string(shape_of(listing->scope.account->reader, member, listing->job)));
    json_object_set_new(state, "serial", json_integer(member->serial));
    return state;
}

json_t *listing_member_state(const struct listing *listing, const struct member *member)
{
    AUTO_JSON json_t *shared = shared_state(listing);

    return state_of(listing, member, shared);
}

void listing_save(struct listing *listing)
{
    struct account *account = listing->scope.account;

    listing->scope.changed = false;
    account->reader->report_is_stale = true;
    /* A connected account is saved as a whole. */
    if (account->connected) {
        account->events.scope.changed = true;
        feed_count_state(account->reader->feed);
        return;
    }
    AUTO_JSON json_t *shared = shared_state(listing);

    for (size_t i = 0; i < listing->member_count; i++)
        feed_state(account->reader->feed, listing->members[i].key,
                   state_of(listing, &listing->members[i], shared), i + 1 < listing->member_count);
}

/* The default selection may skip what it is denied, but nothing may skip what went wrong. */
static bool block_is_failure(const struct stream *stream, const json_t *blocked)
{
    return (stream && stream->named) || !text_equal(json_text(blocked, "code"), "stripe_denied");
}

bool member_has_failed(const struct reader *reader, const struct member *member)
{
    return block_is_failure(reader_choice(reader, member->resource)->stream, member->blocked);
}

static void announce_member(const struct listing *listing, const struct member *member)
{
    const struct account *account = listing->scope.account;
    const struct stream *stream = reader_choice(account->reader, member->resource)->stream;
    bool loading = listing->round == ROUND_LOAD || listing->round == ROUND_RELIST;
    json_t *status;

    if (member->inline_prices || account->connected)
        return;
    if (member->blocked) {
        bool fails = member_has_failed(account->reader, member);

        status = json_pack("{ss sO sO}", "status", fails ? "error" : "skip",
                           fails ? "error" : "reason", json_object_get(member->blocked, "reason"),
                           "hint", json_object_get(member->blocked, "hint"));
    } else if (loading) {
        int64_t gte = listing->pass.gte ? listing->pass.gte : account->created;

        status = json_pack("{ss s{ss ss}}", "status", "start", "time_range", "gte",
                           time_format(gte).text, "lt",
                           time_format(MIN(listing->pass.lt, listing->pass.stamp + 1)).text);
    } else if (listing->history.listed_at) {
        status = json_pack("{ss}", "status", "complete");
    } else {
        return;
    }
    json_object_set_new(status, "stream", json_string(stream->name));
    feed_message(account->reader->feed, "stream_status", status);
}

void listing_announce(const struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++)
        announce_member(listing, &listing->members[i]);
    listing->scope.account->reader->report_is_stale = true;
}

bool listing_has_members(const struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++)
        if (!listing->members[i].blocked)
            return true;
    return false;
}

static void set_wanted(struct scope *scope, const struct member *member)
{
    if (member->inline_prices)
        scope->wants_inline_prices = !member->blocked;
    else
        scope->wanted[member->resource->index] = !member->blocked;
}

static void update_scopes(struct listing *listing, const struct member *member)
{
    set_wanted(&listing->scope, member);
    if (!listing->job)
        set_wanted(&listing->scope.account->events.scope, member);
}

void listing_block(struct listing *listing, const struct resource *resource,
                   const struct error *error)
{
    struct account *account = listing->scope.account;

    for (size_t i = 0; i < listing->member_count; i++) {
        struct member *member = &listing->members[i];

        if (member->blocked || !resource_descends_from(member->resource, resource))
            continue;
        member->blocked =
            json_pack("{ss ss ss sI}", "code", error->code, "reason", error->message, "hint",
                      error->hint, "at", (json_int_t)reader_now(account->reader));
        update_scopes(listing, member);
        announce_member(listing, member);
        if (!member->inline_prices)
            sink_log(account->reader->request->sink,
                     member_has_failed(account->reader, member) || listing->history.listed_at
                         ? LOG_WARN
                         : LOG_DEBUG,
                     "stream \"%s\" of %s is not synced: %s", member->resource->name, account->id,
                     error->message);
        listing->scope.changed = true;
    }
    errands_prune(&listing->scope);
    errands_prune(&account->events.scope);
    if (!listing_has_members(listing)) {
        listing_drop_windows(listing);
        listing->round = ROUND_NONE;
    }
}

static bool is_time_to_retry(const struct account *account, const struct member *member)
{
    int64_t pause = member_has_failed(account->reader, member) && !account->connected
                        ? FAILED_RETRY
                        : SKIPPED_RETRY;

    return json_int_or(member->blocked, "at", 0) + pause <= reader_now(account->reader);
}

/* A new one, unless the stream goes on with the load that it had. Connected accounts follow it. */
static int64_t serial_of(struct account *account, const char *key, const json_t *state)
{
    json_t *serials = account->reader->serials;
    int64_t serial = json_int_or(state, "serial", 0);

    if (account->connected)
        return json_int_or(serials, key, 0);
    account->events.scope.changed |= !serial;
    serial = serial ? serial : ++account->serial;
    json_object_set_new(serials, key, json_integer(serial));
    account->serial_in_use = MAX(account->serial_in_use, serial);
    return serial;
}

/* Gives the member its state, unless that is of other fields or another job, or is to be retried.
 */
static json_t *take_state(struct account *account, struct member *member, const json_t *job)
{
    const char *shape = shape_of(account->reader, member, job);
    AUTO_JSON json_t *stored = account->connected
                                   ? packed_member_state(account, member, job)
                                   : json_incref(json_object_get(account->stored, member->key));
    json_t *state = text_equal(json_text_or(stored, "shape", shape), shape) ? stored : NULL;

    if (is_of_reference(account, state) && !can_take_over(member->resource, state))
        state = NULL;
    member->serial = job ? 0 : serial_of(account, member->key, state);
    member->blocked = json_deep_copy(json_object_get(state, "blocked"));
    if (!member->blocked || job || !(account->retries_streams || is_time_to_retry(account, member)))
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
                                   const json_t *job)
{
    const struct reader *reader = account->reader;
    const struct resource *resource = member->resource, *top = resource;
    struct listing *listing = xcalloc(1, sizeof *listing);
    const struct choice *choice = reader_choice(reader, resource);

    scope_init(&listing->scope, account);
    listing->scope.compares = json_flag_or(job, "compare", false);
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
    if (a->root != b->root || a->job != b->job || a->per_parent != b->per_parent ||
        !text_equal(a->expands, b->expands) || a->choice->gte != b->choice->gte ||
        a->choice->lt != b->choice->lt || a->choice->limit != b->choice->limit ||
        a->choice->skips_backfill != b->choice->skips_backfill ||
        a->history.floor != b->history.floor)
        return false;
    if (a->round == ROUND_NONE && b->round == ROUND_NONE)
        return !a->history.listed_at == !b->history.listed_at;

    AUTO_JSON json_t *a_state = shared_state(a);
    AUTO_JSON json_t *b_state = shared_state(b);

    return json_equal(a_state, b_state);
}

/* Puts the member in a listing that has come as far as its state, and returns that. */
static struct listing *place_member(struct account *account, struct member member,
                                    const json_t *state, const json_t *job)
{
    struct listing *own = listing_new(account, &member, job), *listing;

    restore(own, state);
    if (is_of_reference(account, state))
        take_over(own, state);
    if (job && !state && !json_object_get(job, "time_range"))
        own->history.floor = floor_for_job(account, &member);
    TAILQ_FOREACH (listing, &account->listings, link)
        if (!member.blocked && listing_has_members(listing) && can_join(listing, own))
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
    update_scopes(listing, &member);
    return listing;
}

static void add_member(struct account *account, struct member member, const json_t *job)
{
    AUTO_JSON json_t *state = take_state(account, &member, job);
    struct listing *listing = place_member(account, member, state, job);

    /* Connected accounts would load the stream again if its serial were given out twice. */
    listing->scope.changed |= !job && !account->connected &&
                              member.serial != json_int_or(state, "serial", 0) &&
                              json_object_get(account->reader->config, "connected_accounts");
}

static bool is_wanted(const struct account *account, const struct resource *resource,
                      const json_t *job)
{
    const json_t *names = json_object_get(job, "streams");

    return reader_choice(account->reader, resource)->stream &&
           (!names || json_contains_text(names, resource->name));
}

/* Prices are looked for inside subscriptions only if those are being listed anyway. */
static bool yields_prices(const struct account *account, const struct resource *resource,
                          const json_t *job)
{
    const struct reader *reader = account->reader;
    const struct choice *price = reader_choice(reader, reader->price);

    return resource->holds_price && is_wanted(account, reader->price, job) &&
           price->limit == NO_BOUND && !price->skips_backfill &&
           (reader_choice(reader, resource)->stream ||
            reader_choice(reader, resource->parent)->stream);
}

void listings_plan(struct account *account, const json_t *job)
{
    const struct resources *resources = account->reader->resources;
    const char *suffix = job ? ".job" : "";
    struct listing *listing;

    for (size_t i = 0; i < resources->count; i++) {
        const struct resource *resource = &resources->all[i];

        if (is_wanted(account, resource, job))
            add_member(account,
                       (struct member){resource, false, xasprintf("%s%s", resource->name, suffix),
                                       0, NULL},
                       job);
        if (yields_prices(account, resource, job))
            add_member(
                account,
                (struct member){resource, true, xasprintf("price.inline%s", suffix), 0, NULL}, job);
    }
    TAILQ_FOREACH (listing, &account->listings, link)
        if (listing->job == job) {
            errands_prune(&listing->scope);
            if (!job || listing->round != ROUND_NONE)
                listing_announce(listing);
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
