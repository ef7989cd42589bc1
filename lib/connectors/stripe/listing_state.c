/* A listing as the checkpoint holds it. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/packed.h"

#include <stddef.h>
#include <sys/param.h>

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
    NUMBER(history, listed_at), NUMBER(history, swept_at),     NUMBER(history, floor),
    NUMBER(history, look),      NUMBER(history, cost),         NUMBER(history, sweep_interval),
    NUMBER(history, digest),    NUMBER(history, pending_from), NUMBER(history, pending_due),
    NUMBER(history, lost_at),   NUMBER(history, lost_through), {0},
};

static const struct number_field round_fields[] = {
    NUMBER(round, gte),
    NUMBER(round, stamp),
    NUMBER(round, look),
    NUMBER(round, rows),
    NUMBER(round, requests),
    NUMBER(round, digest),
    NUMBER(round, newest),
    NUMBER(round, pending_from),
    NUMBER(round, pending_due),
    NUMBER(round, checks),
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
    const struct round *round = &listing->round;

    if (listing->round.kind == ROUND_NONE)
        return NULL;

    json_t *json = json_pack("{ss so* ss* ss* so*}", "kind", round_names[listing->round.kind], "lt",
                             round->lt == NO_BOUND ? NULL : json_integer(round->lt), "checking",
                             listing->checking, "checked_id", listing->checked_id, "errands",
                             errands_to_json(&listing->scope));

    numbers_to_json(json, round, round_fields);
    json_object_set_new(json, "requests", json_integer(round->requests + listing->scope.requests));
    return json;
}

/* All of a member's state but its own keys. The first two are as the reference has them. */
static json_t *shared_state(const struct listing *listing)
{
    int64_t top =
        (listing->round.kind == ROUND_NONE ? listing->history.swept_at : listing->round.stamp) + 1;
    json_t *remaining = json_array();
    json_t *state = json_pack("{s{ss ss} so so*}", "accounted_range", "gte",
                              time_format(MAX(listing->choice->gte, listing->history.floor)).text,
                              "lt", time_format(MIN(listing->choice->lt, top)).text, "remaining",
                              remaining, "round", round_to_json(listing));
    bool has_cause = false;

    for (const struct window *window = listing->windows; window; window = window->next) {
        json_t *json = window_to_json(window, top);

        json_object_set_new(json, "retry", retry_to_json(&window->retry, !has_cause));
        has_cause |= window->retry.since != 0;
        json_array_append_new(remaining, json);
    }
    json_object_set_new(state, "relist", retry_to_json(&listing->relist, true));
    numbers_to_json(state, &listing->history, history_fields);
    return state;
}

void listing_restore(struct listing *listing, const json_t *state)
{
    const json_t *round = json_object_get(state, "round"), *each;
    json_t *last_cause = NULL;
    size_t i;

    numbers_from_json(&listing->history, state, history_fields);
    numbers_from_json(&listing->round, round, round_fields);
    listing->round.rows = MAX(listing->round.rows, 0); /* it is taken from NO_BOUND */
    listing->round.lt = json_int_or(round, "lt", NO_BOUND);
    listing->checking = xstrdup(json_text(round, "checking"));
    listing->checked_id = xstrdup(json_text(round, "checked_id"));
    for (i = ROUND_LOAD; i < COUNT_OF(round_names); i++)
        if (text_equal(json_text(round, "kind"), round_names[i]))
            listing->round.kind = (enum round_kind)i;
    errands_from_json(&listing->scope, json_object_get(round, "errands"));
    retry_from_json(&listing->relist, json_object_get(state, "relist"), NULL);
    json_array_foreach (json_object_get(state, "remaining"), i, each) {
        struct window *window = listing_add_window(listing);

        window_from_json(window, each);
        retry_from_json(&window->retry, json_object_get(each, "retry"), &last_cause);
    }
}

static const char *shape_of(const struct reader *reader, const struct member *member,
                            const struct relist_request *job)
{
    if (job)
        return job->id;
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

    listing->changed = false;
    account->reader->report_is_stale = true;
    /* A connected account is saved as a whole. */
    if (account->connected) {
        account->changed = true;
        record_queue_count_state(account->reader->queue);
        return;
    }
    AUTO_JSON json_t *shared = shared_state(listing);

    for (size_t i = 0; i < listing->member_count; i++)
        record_queue_state(account->reader->queue, listing->members[i].key,
                           state_of(listing, &listing->members[i], shared),
                           i + 1 < listing->member_count);
}

json_t *member_stored_state(const struct account *account, const struct member *member,
                            const struct relist_request *job)
{
    const char *shape = shape_of(account->reader, member, job);
    AUTO_JSON json_t *state = account->connected
                                  ? packed_member_state(account, member, job)
                                  : json_incref(json_object_get(account->stored, member->key));

    /* Another engine's state has no shape. Its cursors may be ahead of the rows that it wrote. */
    if (!text_equal(json_text_or(state, "shape", account->connected ? shape : NULL), shape))
        return NULL;
    return json_incref(state);
}

bool listings_are_level(const struct listing *a, const struct listing *b)
{
    if (a->round.kind == ROUND_NONE && b->round.kind == ROUND_NONE)
        return !a->history.listed_at == !b->history.listed_at &&
               a->history.lost_at == b->history.lost_at;

    AUTO_JSON json_t *a_state = shared_state(a);
    AUTO_JSON json_t *b_state = shared_state(b);

    return json_equal(a_state, b_state);
}
