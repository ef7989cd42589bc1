/* A listing's members: their status, and which of them may be skipped when Stripe refuses. */
#include "connectors/stripe/listing.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/account.h"
#include "engine/owed.h"

#include <sys/param.h>

/* Most accounts have dozens of skipped streams, and each try costs a read. */
enum { SKIPPED_BACKOFF = 4, LONGEST_SKIP = 2 * DAY };

static void announce_member(const struct listing *listing, const struct member *member)
{
    const struct account *account = listing->scope.account;
    const struct stream *stream = reader_choice(account->reader, member->resource)->stream;
    bool loading = listing->round.kind == ROUND_LOAD || listing->round.kind == ROUND_RELIST;
    json_t *status;

    if (member->inline_prices || account->connected)
        return;
    if (member->blocked) {
        bool fails = member_has_failed(listing, member);

        status = json_pack("{ss sO sO}", "status", fails ? "error" : "skip",
                           fails ? "error" : "reason", json_object_get(member->blocked, "reason"),
                           "hint", json_object_get(member->blocked, "hint"));
    } else if (loading) {
        int64_t gte = listing->round.gte ? listing->round.gte : account->created;

        status = json_pack("{ss s{ss ss}}", "status", "start", "time_range", "gte",
                           time_format(gte).text, "lt",
                           time_format(MIN(listing->round.lt, listing->round.stamp + 1)).text);
    } else if (listing->history.listed_at) {
        status = json_pack("{ss}", "status", "complete");
    } else {
        return;
    }
    json_object_set_new(status, "stream", json_string(stream->name));
    record_queue_message(account->reader->queue, "stream_status", status);
}

void listing_announce(const struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++)
        announce_member(listing, &listing->members[i]);
    listing->scope.account->reader->report_is_stale = true;
}

bool listing_has_readable_members(const struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++)
        if (!listing->members[i].blocked)
            return true;
    return false;
}

/* A skipped stream stays so while it is tried again, until Stripe has given it a page. */
static bool member_is_skipped(const struct listing *listing, const struct member *member)
{
    return member->blocked ||
           (member->skipped_since && !listing->history.listed_at && !listing->round.requests);
}

bool listing_is_skipped(const struct listing *listing)
{
    for (size_t i = 0; i < listing->member_count; i++)
        if (!member_is_skipped(listing, &listing->members[i]))
            return false;
    return true;
}

static bool account_skips(const struct account *account, const struct resource *resource)
{
    const struct listing *listing = listings_find(account, resource);

    for (size_t i = 0; listing && i < listing->member_count; i++)
        if (listing->members[i].resource == resource)
            return member_is_skipped(listing, &listing->members[i]);
    return false;
}

bool member_has_failed(const struct listing *listing, const struct member *member)
{
    return member->blocked && listing->job &&
           !account_skips(listing->scope.account, member->resource);
}

static void set_wanted(struct scope *scope, const struct member *member)
{
    if (member->inline_prices)
        scope->wants_inline_prices = !member->blocked;
    else
        scope->wanted[member->resource->index] = !member->blocked;
}

void listing_update_scopes(struct listing *listing, const struct member *member)
{
    set_wanted(&listing->scope, member);
    if (!listing->job)
        set_wanted(&listing->scope.account->events.scope, member);
}

static void block_member(struct listing *listing, struct member *member, const json_t *cause,
                         int64_t due)
{
    const struct account *account = listing->scope.account;

    member->blocked =
        json_pack("{ss ss ss sI sI}", "code", json_text_or(cause, "code", ""), "reason",
                  json_text_or(cause, "message", ""), "hint", json_text_or(cause, "hint", ""),
                  "since", (json_int_t)member->skipped_since, "due", (json_int_t)due);
    listing_update_scopes(listing, member);
    announce_member(listing, member);
    if (!member->inline_prices)
        sink_log(account->reader->request->sink,
                 member_has_failed(listing, member) ? LOG_WARN : LOG_DEBUG,
                 "stream \"%s\" of %s is not read: %s", member->resource->name, account->id,
                 json_text(member->blocked, "reason"));
    listing->changed = true;
}

static void drop_unwanted_work(struct listing *listing)
{
    errands_prune(&listing->scope);
    errands_prune(&listing->scope.account->events.scope);
    if (!listing_has_readable_members(listing)) {
        listing_drop_windows(listing);
        listing->round.kind = ROUND_NONE;
    }
}

void listing_block(struct listing *listing, const struct resource *resource, const json_t *cause)
{
    for (struct member *member = listing->members;
         member < listing->members + listing->member_count; member++)
        if (!member->blocked && resource_descends_from(member->resource, resource))
            block_member(listing, member, cause, 0);
    drop_unwanted_work(listing);
}

static bool has_other_streams(const struct listing *listing)
{
    const struct listing *other;

    TAILQ_FOREACH (other, &listing->scope.account->listings, link)
        if (other != listing && !other->job && listing_has_readable_members(other))
            return true;
    return false;
}

static bool may_skip(const struct listing *listing, const struct member *member,
                     const struct reply *reply, const struct retry *retry)
{
    const struct account *account = listing->scope.account;
    const struct stream *stream = reader_choice(account->reader, member->resource)->stream;
    bool is_named = stream && stream->named && !member->inline_prices;
    /* Stored rows show that the stream has loaded, though an edit has since dropped its state. */
    bool has_loaded = listing->history.listed_at || listing->round.requests ||
                      (listing->round.checks && !member->skipped_since);

    if (listing->job)
        return account_skips(account, member->resource);
    if (has_loaded || (is_named && !(account->connected && reply_says_product_is_off(reply))))
        return false;
    /* An account that denies every stream shows a key that has no permissions for Connect. */
    if (account->connected && reply->status == 403 && !has_other_streams(listing))
        return false;
    /* A refusal is not waited out if it is known to last. */
    return !retry->is_awaited || member->skipped_since ||
           (account->connected && account_skips(account->reader->platform, member->resource));
}

void listing_skip_members(struct listing *listing, const struct reply *reply, struct retry retry)
{
    int64_t now = reader_now(listing->scope.account->reader);

    if (reply->outcome == OUTCOME_BROKEN || reply->outcome == OUTCOME_MALFORMED)
        return;
    for (struct member *member = listing->members;
         member < listing->members + listing->member_count; member++) {
        if (member->blocked || !may_skip(listing, member, reply, &retry))
            continue;
        member->skipped_since = member->skipped_since ? member->skipped_since : retry.since;

        int64_t pause = owed_pause((now - member->skipped_since) * SKIPPED_BACKOFF, LONGEST_SKIP);

        block_member(listing, member, retry.cause,
                     now + (reply_says_product_is_off(reply) ? LONGEST_SKIP : pause));
    }
    drop_unwanted_work(listing);
}
