#include "connectors/stripe/backfill/allowance.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/stream_status.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

#define TRANSACTIONS_PATH "/v1/charges"

enum {
    PERIOD = 30 * DAY,
    READS_PER_TRANSACTION = 500,
    LEAST_ALLOWANCE = 10000,
    IDLE_MONTH = 9000, /* the reads of a pipeline that polls and finds nothing */
};

/* Half is left to the user's own application. */
int64_t allowance_share(int64_t allowance, bool polls_all_month)
{
    return MIN(allowance / 2, allowance - (polls_all_month ? IDLE_MONTH : 0));
}

int64_t allowance_for(const struct stripe_config *config, int64_t transactions)
{
    return config->read_allowance ?: MAX(transactions * READS_PER_TRANSACTION, LEAST_ALLOWANCE);
}

static int64_t allowance_of(const struct backfill *backfill)
{
    return allowance_for(&backfill->account->reader->config, backfill->transactions.count);
}

static bool can_afford_page(const struct backfill *backfill)
{
    const struct reader *reader = backfill->account->reader;
    const struct run_request *options = reader->request->options;
    /* Test mode has no real transactions, so there the share only bounds the work. */
    bool polls = reader->config.is_live && reader->polls && (options->scheduled || options->follow);

    return backfill->account->ration.spent + PAGE_SIZE <=
           allowance_share(allowance_of(backfill), polls);
}

/* A key that may not read charges leaves the allowance at its least. */
static void count_done(void *owner, const struct reply *reply)
{
    struct transaction_count *transactions = owner;

    for (struct slice rest = reply->page.objects, charge; slice_next(&rest, &charge);)
        transactions->count += !slice_equals(slice_get(charge, "status"), "failed");
    free(transactions->cursor);
    transactions->cursor = reply->page.has_more ? slice_text(reply->page.cursor) : NULL;
    transactions->is_complete = !transactions->cursor;
}

/* Each page proves 50,000 reads, so pages are asked for only as they are needed. */
static void count_transactions(struct backfill *backfill, int64_t now)
{
    struct transaction_count *transactions = &backfill->transactions;
    struct client *client = backfill->account->reader->client;
    struct endpoint endpoint = account_endpoint(backfill->account, TRANSACTIONS_PATH, ANSWER_LIST);
    AUTO_BUFFER struct buffer path = {0};

    if (!client_admit(client, &transactions->request, &endpoint))
        return;
    transactions->since = transactions->cursor ? transactions->since : now - PERIOD;
    transactions->request.done = count_done;
    transactions->request.owner = transactions;
    buffer_add_text(&path, TRANSACTIONS_PATH);
    path_add_number(&path, "limit", PAGE_SIZE);
    path_add_created(&path, false, "gte", transactions->since);
    path_continue(&path, false, transactions->cursor);
    client_send(client, &transactions->request, &endpoint, path.data);
}

static void hold(struct listing *listing, const struct error *reason, int64_t now)
{
    AUTO_JSON json_t *cause = error_show(reason);
    struct retry *retry = &listing->owed_relist;

    if (listing->relist) {
        listing_block(listing, listing->root, cause);
    } else {
        json_decref(retry->cause);
        *retry =
            (struct retry){retry->since ? retry->since : now, now + DAY, json_incref(cause), false};
    }
    listing->changed = true;
    client_wake_at(listing->account->reader->client, 0);
}

static void hold_for_allowance(struct listing *listing, int64_t now)
{
    struct backfill *backfill = listing->backfill;
    struct error reason;

    error_set(&reason, ERROR_BLOCKED, OVER_ALLOWANCE,
              "Stripe shows these rows only one %s at a time. %s have been asked, and more would "
              "take too much of the account's %s reads a month",
              listing->root->name, count_format(backfill->account->ration.spent).text,
              count_format(allowance_of(backfill)).text);
    error_hint(&reason,
               "the load goes on by %s, or as soon as the account has more payments; to go on "
               "now, set read_allowance to a higher number",
               time_format(backfill->account->ration.since + PERIOD).text);
    hold(listing, &reason, now);
    if (stream_is_deferred(listing, listing->streams)) {
        sink_log(backfill->account->reader->request->sink, LOG_WARN,
                 "stream \"%s\" is incomplete: %s; %s", listing->streams->resource->name,
                 reason.message, reason.hint);
        listing_announce(listing);
    }
    backfill->transactions.count = 0;
    backfill->transactions.is_complete = false;
}

static bool waits_for_others(const struct listing *listing)
{
    const struct listing *other;

    TAILQ_FOREACH (other, &listing->backfill->listings, link)
        if (!other->is_rationed && (other->walk.kind == WALK_LOAD || other->relist) &&
            listing_is_active(other))
            return true;
    return false;
}

static bool admits_rationed(struct listing *listing, int64_t now)
{
    struct backfill *backfill = listing->backfill;
    struct ration *ration = &backfill->account->ration;

    if (waits_for_others(listing))
        return false;
    if (now >= ration->since + PERIOD)
        *ration = (struct ration){.since = now};
    if (can_afford_page(backfill)) {
        if (text_equal(json_text(listing->owed_relist.cause, "code"), OVER_ALLOWANCE)) {
            retry_clear(&listing->owed_relist);
            listing_announce(listing);
        }
        return true;
    }
    if (backfill->transactions.is_complete || backfill->account->reader->config.read_allowance)
        hold_for_allowance(listing, now);
    else
        count_transactions(backfill, now);
    return false;
}

bool allowance_admits(struct listing *listing)
{
    const struct reader *reader = listing->account->reader;
    struct error reason;

    if (listing->is_rationed)
        return admits_rationed(listing, reader_now(reader));
    if (resource_check_version(listing->streams->resource, &reader->config, &reason))
        return true;

    AUTO_JSON json_t *cause = error_show(&reason);

    /* Only another engine, which takes every stream by default, has one that nobody named. */
    if (reader_selection(reader, listing->streams->resource)->stream->named)
        hold(listing, &reason, reader_now(reader));
    else
        listing_block(listing, listing->streams->resource, cause);
    return false;
}

void allowance_charge(struct listing *listing)
{
    listing->account->ration.spent += listing->is_rationed;
    listing->account->changed |= listing->is_rationed;
}
