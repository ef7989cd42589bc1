#include "connectors/stripe/backfill/listing_state.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/comparing.h"
#include "connectors/stripe/core/fetch_state.h"

#include <math.h>
#include <stddef.h>
#include <sys/param.h>

static const char *const walk_names[] = {
    [WALK_NONE] = NULL,     [WALK_LOAD] = "load",     [WALK_RELIST] = "relist",
    [WALK_SWEEP] = "sweep", [WALK_RECENT] = "recent",
};

struct number_field {
    const char *name;
    size_t offset;
};

/* clang-format off */
#define NUMBER(type, field) {#field, offsetof(struct type, field)}
/* clang-format on */

/* `scan` is stored as "look". */
static const struct number_field history_fields[] = {
    NUMBER(history, listed_at),    NUMBER(history, swept_at),
    NUMBER(history, floor),        {"look", offsetof(struct history, scan)},
    NUMBER(history, cost),         NUMBER(history, sweep_interval),
    NUMBER(history, digest),       NUMBER(history, deep_at),
    NUMBER(history, wants_relist), NUMBER(history, lost_at),
    NUMBER(history, lost_through), NUMBER(history, spared_at),
    NUMBER(history, checked_at),   {0},
};

static const struct number_field walk_fields[] = {
    NUMBER(walk, gte),      NUMBER(walk, stamp),          {"look", offsetof(struct walk, scan)},
    NUMBER(walk, rows),     NUMBER(walk, requests),       NUMBER(walk, digest),
    NUMBER(walk, newest),   NUMBER(walk, purpose),        NUMBER(walk, checks),
    NUMBER(walk, number),   NUMBER(walk, stored_through), NUMBER(walk, drift_pages),
    NUMBER(walk, unlisted), NUMBER(walk, archived),       {0},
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
    return json_numbers_are_bounded(state, "digest");
}

static json_t *walk_to_json(const struct listing *listing)
{
    const struct walk *walk = &listing->walk;

    if (listing->walk.kind == WALK_NONE)
        return NULL;

    json_t *json = json_pack("{ss so* ss* ss* so*}", "kind", walk_names[listing->walk.kind], "lt",
                             walk->lt == NO_BOUND ? NULL : json_integer(walk->lt), "checking",
                             listing->checking, "checked_id", listing->checked_id, "errands",
                             fetches_to_json(&listing->fetches));

    numbers_to_json(json, walk, walk_fields);
    json_object_set_new(json, "requests", json_integer(walk->requests + listing->fetches.requests));
    return json;
}

/*
 * The part of the state that all streams share. The first two keys follow the reference's format.
 */
static json_t *shared_state(const struct listing *listing)
{
    int64_t top =
        (listing->walk.kind == WALK_NONE ? listing->history.swept_at : listing->walk.stamp) + 1;
    json_t *remaining = json_array();
    json_t *state =
        json_pack("{s{ss ss} so so*}", "accounted_range", "gte",
                  time_format(MAX(listing->selection->gte, listing->history.floor)).text, "lt",
                  time_format(MIN(listing->selection->lt, top)).text, "remaining", remaining,
                  "round", walk_to_json(listing));
    bool has_cause = false;

    for (const struct window *window = listing->windows; window; window = window->next) {
        json_t *json = window_to_json(window, top);

        json_object_set_new(json, "retry", retry_to_json(&window->retry, !has_cause));
        json_object_set(json, "awaited", window->retry.is_awaited ? json_true() : NULL);
        has_cause |= window->retry.since != 0;
        json_array_append_new(remaining, json);
    }
    json_object_set_new(state, "relist", retry_to_json(&listing->owed_relist, true));
    numbers_to_json(state, &listing->history, history_fields);
    return state;
}

void listing_restore(struct listing *listing, const json_t *state)
{
    const json_t *walk = json_object_get(state, "round"), *each;
    json_t *last_cause = NULL;
    size_t i;

    numbers_from_json(&listing->history, state, history_fields);
    retry_from_json(&listing->owed_relist, json_object_get(state, "relist"), NULL);
    /* The walk's id lists may not match a state that was kept elsewhere, so it starts over. */
    if (json_int_or(walk, "number", 0) && !listing_may_compare(listing))
        return;
    numbers_from_json(&listing->walk, walk, walk_fields);
    listing->walk.rows = MAX(listing->walk.rows, 0); /* or NO_BOUND - rows would overflow */
    listing->walk.lt = json_int_or(walk, "lt", NO_BOUND);
    listing->checking = xstrdup(json_text(walk, "checking"));
    listing->checked_id = xstrdup(json_text(walk, "checked_id"));
    for (i = WALK_LOAD; i < COUNT_OF(walk_names); i++)
        if (text_equal(json_text(walk, "kind"), walk_names[i]))
            listing->walk.kind = (enum walk_kind)i;
    fetches_from_json(&listing->fetches, json_object_get(walk, "errands"));
    listing_resume_comparing(listing);
    json_array_foreach (json_object_get(state, "remaining"), i, each) {
        struct window *window = listing_add_window(listing);

        window_from_json(window, each);
        retry_from_json(&window->retry, json_object_get(each, "retry"), &last_cause);
        /* A run that was stopped in the wait has not shown that the refusal lasts. */
        window->retry.is_awaited = window->retry.since && json_flag_or(each, "awaited", false);
    }
}

const char *stream_schema_digest(const struct reader *reader,
                                 const struct selected_stream *selected,
                                 const struct relist_request *relist)
{
    if (relist)
        return relist->id;
    return reader_selection(reader, selected->resource)->schema_digest;
}

struct stream_block *stream_block_restore(const json_t *state)
{
    const json_t *json = json_object_get(state, "blocked");

    if (!json)
        return NULL;
    return stream_block_new(json_text_or(json, "code", ""), json_text_or(json, "reason", ""),
                            json_text_or(json, "hint", ""), json_int_or(json, "since", 0),
                            json_int_or(json, "due", 0));
}

static json_t *blocked_state(const struct stream_block *block)
{
    return json_pack("{s[] s{ss ss ss sI sI}}", "remaining", "blocked", "code", block->code,
                     "reason", block->reason, "hint", block->hint, "since",
                     (json_int_t)block->since, "due", (json_int_t)block->due);
}

static json_t *state_of(const struct listing *listing, const struct selected_stream *selected,
                        json_t *shared)
{
    json_t *state = selected->blocked ? blocked_state(selected->blocked) : json_copy(shared);

    json_object_set_new(
        state, "shape",
        json_string(stream_schema_digest(listing->account->reader, selected, listing->relist)));
    json_object_set_new(state, "serial", json_integer(selected->serial));
    json_set_nonzero(state, "mended", selected->mended);
    return state;
}

json_t *listing_stream_state(const struct listing *listing, const struct selected_stream *selected)
{
    AUTO_JSON json_t *shared = shared_state(listing);

    return state_of(listing, selected, shared);
}

void listing_save(struct listing *listing)
{
    struct account *account = listing->account;

    listing->changed = false;
    account->reader->report_is_stale = true;
    /* A connected account is saved as a whole. */
    if (account->connected) {
        account->changed = true;
        record_queue_count_state(account->reader->queue);
        return;
    }
    AUTO_JSON json_t *shared = shared_state(listing);

    for (size_t i = 0; i < listing->stream_count; i++)
        record_queue_state(account->reader->queue, listing->streams[i].key,
                           state_of(listing, &listing->streams[i], shared),
                           i + 1 < listing->stream_count);
}

bool listings_are_level(const struct listing *a, const struct listing *b)
{
    if (a->walk.kind == WALK_NONE && b->walk.kind == WALK_NONE)
        return !a->history.listed_at == !b->history.listed_at &&
               a->history.lost_at == b->history.lost_at;

    AUTO_JSON json_t *a_state = shared_state(a);
    AUTO_JSON json_t *b_state = shared_state(b);

    return json_equal(a_state, b_state);
}
