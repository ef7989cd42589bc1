#include "connectors/stripe/backfill/plan.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/compact_state.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/backfill/verify_range.h"
#include "connectors/stripe/backfill/views.h"
#include "connectors/stripe/core/fetch_retry.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

static bool is_time_to_retry(const struct backfill *backfill,
                             const struct selected_stream *selected)
{
    const struct stream *stream =
        reader_selection(backfill->account->reader, selected->resource)->stream;

    /* An edit may have named a stream that was skipped. */
    return (stream && stream->named && !stream_is_optional(selected) &&
            !backfill->account->connected) ||
           selected->blocked->due <= reader_now(backfill->account->reader);
}

/*
 * A stream keeps its serial while it continues the same load. Connected accounts use the
 * platform's.
 */
static int64_t serial_of(struct backfill *backfill, const char *key, const json_t *state)
{
    json_t *serials = backfill->serials;
    int64_t serial = json_int_or(state, "serial", 0);

    if (backfill->account->connected)
        return json_int_or(serials, key, 0);
    backfill->account->changed |= !serial;
    serial = serial ? serial : ++backfill->serial;
    json_object_set_new(serials, key, json_integer(serial));
    backfill->serial_in_use = MAX(backfill->serial_in_use, serial);
    return serial;
}

/* A new reference; NULL if there is no state, or it is for other settings or another re-list. */
static json_t *stream_stored_state(const struct backfill *backfill,
                                   const struct selected_stream *selected,
                                   const struct relist_request *relist)
{
    const char *schema_digest = stream_schema_digest(backfill->account->reader, selected, relist);
    AUTO_JSON json_t *state =
        backfill->account->connected
            ? compact_state_read(backfill, selected, relist)
            : json_incref(json_object_get(backfill->account->stored, selected->key));

    /* Another engine's state has no digest, and its cursors may be ahead of the rows it wrote. */
    if (!text_equal(
            json_text_or(state, "shape", backfill->account->connected ? schema_digest : NULL),
            schema_digest))
        return NULL;
    return json_incref(state);
}

/* Restores the stream's serial and block. Returns its state, or NULL if it starts afresh. */
static json_t *take_state(struct backfill *backfill, struct selected_stream *selected,
                          const struct relist_request *relist)
{
    AUTO_JSON json_t *state = stream_stored_state(backfill, selected, relist);

    selected->serial = relist ? 0 : serial_of(backfill, selected->key, state);
    selected->blocked = stream_block_restore(state);
    selected->mended = json_int_or(state, "mended", 0);
    selected->skipped_since = selected->blocked ? selected->blocked->since : 0;
    if (!selected->blocked || relist ||
        !(backfill->account->retries_now || is_time_to_retry(backfill, selected)))
        return json_incref(state);
    stream_unblock(selected);
    return NULL;
}

/* Only a resync of a range goes further back than a limited load did. */
static int64_t floor_for_relist(const struct backfill *backfill,
                                const struct selected_stream *selected)
{
    struct listing *own = NULL;

    listings_find_stream(backfill, selected->resource, selected->via, NULL, &own);
    return own ? own->history.floor : 0;
}

static struct listing *listing_new(struct backfill *backfill,
                                   const struct selected_stream *selected,
                                   const struct relist_request *relist)
{
    const struct reader *reader = backfill->account->reader;
    const struct resource *resource = selected->via ? selected->via : selected->resource;
    struct listing *listing = xcalloc(1, sizeof *listing);

    fetches_init(&listing->fetches, backfill->account, &listing->changed);
    listing->backfill = backfill;
    listing->account = backfill->account;
    listing->fetches.for_listing = true;
    listing->root = resource_root(resource);
    listing->first_list = resource;
    listing->selection = reader_selection(reader, resource);
    listing->relist = relist;
    listing->range = range_for_stream(reader, selected, relist);
    listing->is_view = selected->via;
    listing->is_rationed = resource->is_listed_once;
    listing->per_parent = selections_walk_per_parent(reader->selections, resource);
    listing->expands = selection_walk_expands(resource);
    for (const struct resource *top = resource; top->parent; top = top->parent)
        listing->expands_within = top->expand;
    return listing;
}

static bool can_join(const struct listing *a, const struct listing *b)
{
    return selections_share_walk(a->account->reader->selections, a->first_list, b->first_list) &&
           a->relist == b->relist && a->range == b->range && a->history.floor == b->history.floor &&
           listings_are_level(a, b);
}

/* A view is not tried while its stream is skipped. */
static void follow_own_block(const struct backfill *backfill, struct selected_stream *selected,
                             const struct relist_request *relist)
{
    const struct selected_stream *own =
        selected->via && !selected->blocked
            ? listings_find_stream(backfill, selected->resource, NULL, relist, NULL)
            : NULL;
    const struct stream_block *block = own ? own->blocked : NULL;

    if (!block)
        return;
    selected->blocked =
        stream_block_new(block->code, block->reason, block->hint, block->since, block->due);
    selected->skipped_since = block->since;
}

/* Adds the stream to a listing that has come as far as `state`, or to a new one. Returns it. */
static struct listing *place_stream(struct backfill *backfill, struct selected_stream selected,
                                    const json_t *state, const struct relist_request *relist)
{
    struct listing *own = listing_new(backfill, &selected, relist), *listing;

    follow_own_block(backfill, &selected, relist);
    listing_restore(own, selected.blocked ? NULL : state);
    if (relist && !state && (!relist->has_range || relist->compares))
        own->history.floor = floor_for_relist(backfill, &selected);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (!selected.blocked && listing_has_readable_streams(listing) && can_join(listing, own) &&
            !selected.resource->retired_since && !listing->streams->resource->retired_since)
            break;
    if (listing) {
        own->history.wants_relist |= listing->history.wants_relist;
        listing->history.wants_relist = own->history.wants_relist;
        /* The shared listing takes the history that is further behind. */
        if (own->history.listed_at < listing->history.listed_at)
            listing->history = own->history;
        listing_free(own);
    } else {
        listing = own;
        TAILQ_INSERT_TAIL(&backfill->listings, listing, link);
    }
    listing->streams = xreallocarray(listing->streams, listing->stream_count + 1, sizeof selected);
    listing->streams[listing->stream_count++] = selected;
    listing_update_wanted(listing, &selected);
    return listing;
}

/* 0.1.0 kept one timer, for pending balance transactions, in the stream's own state. */
static void take_old_timer(struct account *account, const struct resource *resource,
                           const json_t *state)
{
    const json_t *holders[] = {state, json_object_get(state, "round")};

    for (size_t i = 0; resource->rules.turn_count && i < COUNT_OF(holders); i++)
        if (json_int_or(holders[i], "pending_due", 0)) {
            timers_add(&account->timers,
                       (struct timer){resource, json_int_or(holders[i], "pending_due", 0),
                                      json_int_or(holders[i], "pending_from", 0),
                                      json_int_or(holders[i], "pending_due", 0), false},
                       reader_now(account->reader));
            account->changed = true;
        }
}

static void add_stream(struct backfill *backfill, struct selected_stream selected,
                       const struct relist_request *relist)
{
    AUTO_JSON json_t *state = take_state(backfill, &selected, relist);
    struct listing *listing = place_stream(backfill, selected, state, relist);

    take_old_timer(backfill->account, selected.resource, state);
    if (relist || backfill->account->connected ||
        selected.serial == json_int_or(state, "serial", 0))
        return;
    /* Connected accounts would load the stream again if its serial were given out twice. */
    listing->changed |= backfill->account->reader->config.has_connected_accounts;
    /* Overwrite the old state before any row is written, or reverting the edit would revive it. */
    listing->changed |= json_object_get(backfill->account->stored, selected.key) != NULL;
}

static bool is_wanted(const struct backfill *backfill, const struct resource *resource,
                      const struct relist_request *relist)
{
    const json_t *names = relist ? relist->streams : NULL;

    return reader_selection(backfill->account->reader, resource)->stream &&
           (!names || json_contains_text(names, resource->name));
}

static void add_with_views(struct backfill *backfill, const struct resource *resource,
                           const struct relist_request *relist)
{
    const struct reader *reader = backfill->account->reader;
    const char *suffix = relist ? ".job" : "";

    add_stream(backfill,
               (struct selected_stream){.resource = resource,
                                        .key = xasprintf("%s%s", resource->name, suffix)},
               relist);
    for (const struct resource *view = reader->resources->all;
         view < reader->resources->all + reader->resources->count; view++)
        if (view->fills && selection_needs_view(reader_selection(reader, resource), &reader->config,
                                                resource, view))
            add_stream(backfill,
                       (struct selected_stream){.resource = resource,
                                                .via = view,
                                                .key = xasprintf("%s%s%s", resource->name,
                                                                 strchr(view->name, '.'), suffix)},
                       relist);
}

void listings_plan(struct backfill *backfill, const struct relist_request *relist)
{
    const struct resources *resources = backfill->account->reader->resources;
    struct listing *listing;

    for (size_t i = 0; i < resources->count; i++)
        if (is_wanted(backfill, &resources->all[i], relist))
            add_with_views(backfill, &resources->all[i], relist);
    TAILQ_FOREACH (listing, &backfill->listings, link)
        if (listing->relist == relist) {
            fetches_prune(&listing->fetches);
            if (!relist || listing->walk.kind != WALK_NONE)
                listing_announce(listing);
        }
}

void listings_retry_now(struct backfill *backfill)
{
    struct listing *listing;

    fetches_retry_now(&backfill->account->event_fetches);
    TAILQ_FOREACH (listing, &backfill->listings, link) {
        fetches_retry_now(&listing->fetches);
        listing->owed_relist.due = 0;
        for (struct window *window = listing->windows; window; window = window->next)
            window->retry.due = 0;
    }
}

void listings_retry(struct backfill *backfill)
{
    for (struct listing *listing = TAILQ_FIRST(&backfill->listings), *next; listing;
         listing = next) {
        for (size_t i = 0; !listing->relist && i < listing->stream_count;) {
            struct selected_stream selected = listing->streams[i];

            if (!selected.blocked || !is_time_to_retry(backfill, &selected)) {
                i++;
                continue;
            }
            memmove(&listing->streams[i], &listing->streams[i + 1],
                    (--listing->stream_count - i) * sizeof selected);
            stream_unblock(&selected);
            place_stream(backfill, selected, NULL, NULL);
        }
        next = TAILQ_NEXT(listing, link);
        if (!listing->stream_count) {
            TAILQ_REMOVE(&backfill->listings, listing, link);
            listing_free(listing);
        }
    }
}
