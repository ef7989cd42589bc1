/*
 * All work on one Stripe account in one run: drives its events and its backfill side by side, and
 * owns both. Failures go to reader_fail.
 */
#pragma once

#include "common/clock.h"
#include "connectors/stripe/backfill/listing.h"
#include "connectors/stripe/events/events.h"

/* A walk that is due waits at most this long for the next poll, to share its run. */
enum { WALK_SLACK = 6 * MINUTE };

struct account_sync {
    struct account account;
    struct events events;
    struct backfill backfill;
    struct request clock_request;
    bool needs_clock;
    bool follows_probes; /* the run goes on from the probes of its request */
};

/* `platform` is NULL for the key's own account. `sync` must not move afterwards. */
void account_sync_init(struct account_sync *sync, struct reader *reader,
                       const struct account_sync *platform, const struct account_start *start);
void account_sync_release(struct account_sync *sync);
/* The account's global state. For `brief`, see event_dedup_to_json. */
json_t *account_sync_state(const struct account_sync *sync, bool brief);

/* Applies an event that came by webhook or WebSocket. */
void account_sync_push(struct account_sync *sync, struct slice event);
/* Sends one request, or takes one step, if it can. */
bool account_sync_pump(struct account_sync *sync);
/* Whether more can be done in this run. */
bool account_sync_is_active(const struct account_sync *sync);
/* Whether work is left, other than what is owed to a later run. */
bool account_sync_is_unfinished(const struct account_sync *sync);
/* Seconds until the account next has work. `retry_due` comes from its watermark. */
double account_sync_due_in(const struct account_sync *sync, int64_t retry_due);
