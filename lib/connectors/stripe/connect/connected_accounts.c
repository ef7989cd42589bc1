#include "connectors/stripe/connect/connected_accounts.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/connect/account_discovery.h"
#include "connectors/stripe/connect/account_state.h"
#include "connectors/stripe/core/change_state.h"
#include "connectors/stripe/events/apply.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    OPEN_ACCOUNTS = 16,
    LOADING_ACCOUNTS = 8, /* of OPEN_ACCOUNTS, so that first loads leave room for polls */
    OPEN_LIMIT = 64,      /* including accounts opened for a pushed event */
    NAMED_ACCOUNTS = 10,  /* in a report of owed work */
};

struct connected_accounts {
    struct account_states states;
    struct account_discovery discovery;
    size_t open[OPEN_LIMIT], open_count, turn; /* `open` holds indexes into the entries */
};

static struct reader *reader_of(const struct connected_accounts *connected)
{
    return connected->states.platform->account.reader;
}

struct connected_accounts *connected_new(struct account_sync *platform, json_t *checkpoint,
                                         bool full_scan)
{
    struct account *own = &platform->account;
    const json_t *wanted = own->reader->config.connected_ids;
    struct connected_accounts *connected = xmalloc(sizeof *connected);
    AUTO_JSON json_t *forgotten = json_object();
    const char *key;
    json_t *state;

    *connected = (struct connected_accounts){0};
    account_states_init(&connected->states, platform, checkpoint);
    discovery_init(&connected->discovery, &connected->states, full_scan);
    for (size_t i = 0; i < json_array_size(wanted); i++)
        account_states_find(&connected->states, json_string_value(json_array_get(wanted, i)), true);
    /* Forget accounts that are no longer followed: they miss events, so must be loaded again. */
    json_object_foreach (checkpoint, key, state)
        if (text_starts_with(key, "@acct_") &&
            !account_states_find(&connected->states, key + 1, connected->discovery.enabled))
            json_object_set(forgotten, key, state);
    json_object_foreach (forgotten, key, state) {
        AUTO_JSON json_t *saved = json_loads(json_string_value(state) ?: "", 0, NULL);

        changes_forget_account(own->reader, key + 1, json_object_get(saved, GLOBAL_STATE_KEY));
        record_queue_state(own->reader->queue, key, NULL, true);
        json_object_del(checkpoint, key);
        own->changed = true;
    }
    return connected;
}

void connected_add_state(const struct connected_accounts *connected, json_t *global)
{
    discovery_save(&connected->discovery, global);
}

void connected_save(struct connected_accounts *connected)
{
    for (size_t i = 0; i < connected->open_count; i++) {
        struct account_entry *entry = &connected->states.entries[connected->open[i]];

        backfill_take_dropped(&entry->open->backfill);
        backfill_save(&entry->open->backfill);
        if (entry->open->account.changed || reader_of(connected)->is_ending)
            account_state_save(&connected->states, entry);
    }
}

static void close_account(struct connected_accounts *connected, size_t slot)
{
    struct account_entry *entry = &connected->states.entries[connected->open[slot]];

    account_sync_release(entry->open);
    free(entry->open);
    entry->open = NULL;
    connected->open[slot] = connected->open[--connected->open_count];
    connected->states.next_check = 0;
}

void connected_free(struct connected_accounts *connected)
{
    while (connected->open_count)
        close_account(connected, 0);
    discovery_release(&connected->discovery);
    account_states_release(&connected->states);
    free(connected);
}

static bool lacks_streams(const struct connected_accounts *connected,
                          const struct account_entry *entry)
{
    return !entry->loaded || entry->serial < connected->states.platform->backfill.serial_in_use;
}

static size_t loading_count(const struct connected_accounts *connected)
{
    size_t count = 0;

    for (size_t i = 0; i < connected->open_count; i++)
        count += lacks_streams(connected, &connected->states.entries[connected->open[i]]);
    return count;
}

bool connected_is_loading(const struct connected_accounts *connected)
{
    return loading_count(connected) > 0;
}

static bool is_owed(const struct connected_accounts *connected, const struct account_entry *entry)
{
    const struct reader *reader = reader_of(connected);

    if (entry->scan < connected->states.platform->account.scan ||
        (entry->retries < connected->states.platform->account.retries &&
         (entry->owes || entry->skips)))
        return true;
    return !entry->revoked && (entry->unfinished || lacks_streams(connected, entry) ||
                               (reader->relist && !entry->relist_done) ||
                               (reader->polls && entry->polled_ms < reader->poll_by_ms));
}

/* When to open the account, by the local clock; NO_BOUND if not in this run. */
static int64_t due_ms_of(const struct connected_accounts *connected,
                         const struct account_entry *entry, int64_t now_ms)
{
    const struct reader *reader = reader_of(connected);

    if (entry->open || entry->given_up)
        return NO_BOUND;
    /* Owed work is due now, except for a poll that is wanted at a later time. */
    if (is_owed(connected, entry))
        return MIN(entry->due_ms, MAX(now_ms, reader->poll_by_ms));
    return entry->visited && !reader->keeps_running ? NO_BOUND : entry->due_ms;
}

static void open_account(struct connected_accounts *connected, struct account_entry *entry,
                         bool for_pushes)
{
    AUTO_JSON json_t *stored = account_state_load(&connected->states, entry);
    bool full_scan = entry->scan < connected->states.platform->account.scan;

    assert(!entry->open && connected->open_count < OPEN_LIMIT);
    entry->open = xmalloc(sizeof *entry->open);
    entry->visited = true;
    connected->open[connected->open_count++] = (size_t)(entry - connected->states.entries);
    account_sync_init(
        entry->open, reader_of(connected), connected->states.platform,
        &(struct account_start){entry->key + 1, stored, full_scan, for_pushes && !full_scan});
}

/* Opens the account that has been due for longest. */
static bool open_next(struct connected_accounts *connected)
{
    int64_t soonest = NO_BOUND, now_ms = clock_wall_ms();
    struct account_entry *best = NULL;
    size_t loading = loading_count(connected);

    if (connected->open_count >= OPEN_ACCOUNTS || clock_monotonic() < connected->states.next_check)
        return false;
    for (struct account_entry *entry = connected->states.entries;
         entry < connected->states.entries + connected->states.count; entry++) {
        int64_t due_ms = due_ms_of(connected, entry, now_ms);

        if (due_ms < soonest && (loading < LOADING_ACCOUNTS || !lacks_streams(connected, entry))) {
            soonest = due_ms;
            best = entry;
        }
    }
    double wait = (double)(soonest - now_ms) / 1000;

    if (best && wait <= 0)
        open_account(connected, best, false);
    else
        connected->states.next_check = clock_monotonic() + fmin(wait, 1);
    return best && wait <= 0;
}

bool connected_pump(struct connected_accounts *connected)
{
    bool only_events = reader_of(connected)->only_events;

    if (!only_events && discovery_pump(&connected->discovery))
        return true;
    for (size_t tried = 0; tried < connected->open_count; tried++) {
        size_t slot = connected->turn++ % connected->open_count;
        struct account_entry *entry = &connected->states.entries[connected->open[slot]];

        if (account_sync_pump(entry->open))
            return true;
        if (!account_sync_is_active(entry->open)) {
            account_state_save(&connected->states, entry);
            /* The account's remaining work has failed, and would fail again if reopened now. */
            entry->given_up = entry->unfinished && !entry->revoked;
            close_account(connected, slot);
            return true;
        }
    }
    if (connected->states.count && reader_of(connected)->keeps_running)
        client_wake_at(reader_of(connected)->client, clock_monotonic() + 1);
    return connected->states.count && !only_events && open_next(connected);
}

bool connected_is_active(const struct connected_accounts *connected)
{
    return (connected->discovery.searching && !reader_of(connected)->only_events) ||
           connected->open_count;
}

bool connected_has_room(const struct connected_accounts *connected)
{
    for (size_t i = 0; i < connected->open_count; i++)
        if (events_are_backed_up(&connected->states.entries[connected->open[i]].open->events))
            return false;
    return connected->open_count < OPEN_LIMIT;
}

struct account_sync *connected_open(struct connected_accounts *connected, const char *id)
{
    struct account_entry *entry =
        account_states_find(&connected->states, id, connected->discovery.enabled);

    if (entry && !entry->open)
        open_account(connected, entry, true);
    return entry ? entry->open : NULL;
}

struct connected_summary connected_summarize(const struct connected_accounts *connected)
{
    struct connected_summary summary = {
        .count = connected->states.count,
        .search_failed = connected->discovery.enabled && connected->discovery.retry.since,
        .owes_work = connected->discovery.searching,
        .due_in = discovery_due_in(&connected->discovery),
        .synced_through = connected->discovery.enabled ? connected->discovery.found_at : NO_BOUND,
        .listed_at = connected->discovery.enabled ? connected->discovery.found_at : NO_BOUND,
    };
    int64_t now_ms = clock_wall_ms();

    for (const struct account_entry *entry = connected->states.entries;
         entry < connected->states.entries + connected->states.count; entry++) {
        summary.revoked += entry->revoked;
        summary.left += entry->has_left;
        summary.loaded += !entry->revoked && !lacks_streams(connected, entry);
        summary.relist_done += entry->revoked || entry->relist_done;
        summary.owes_work |= is_owed(connected, entry);
        summary.due_in = fmin(summary.due_in, fmax((double)(entry->due_ms - now_ms) / 1000, 0));
        if (entry->has_left)
            continue;
        summary.synced_through =
            MIN(summary.synced_through,
                account_state_lacks_stream(&connected->states, entry) ? 0 : entry->through);
        summary.listed_at =
            MIN(summary.listed_at,
                account_state_lacks_stream(&connected->states, entry) ? 0 : entry->listed_at);
    }
    if (summary.count && summary.left == summary.count)
        summary.synced_through = 0;
    summary.all_loaded = summary.loaded + summary.revoked == summary.count &&
                         (!connected->discovery.enabled || connected->discovery.found_all_ms ||
                          retry_is_owed(&connected->discovery.retry));
    return summary;
}

void connected_add_owed(const struct connected_accounts *connected, struct watermark *watermark)
{
    struct owed_tally search = EMPTY_TALLY;
    size_t left = connected_summarize(connected).left;
    json_t *last = NULL;
    int64_t count = 0;

    if (connected->discovery.enabled)
        owed_tally_add(&search, &connected->discovery.retry, connected->discovery.found_at,
                       "the list of connected accounts");
    owed_tally_report(&search, connected->states.platform->account.id, NULL, watermark->owed);
    for (const struct account_entry *entry = connected->states.entries;
         entry < connected->states.entries + connected->states.count; entry++) {
        /*
         * An account that left is not owed. But if all left, the key has more likely lost access.
         */
        bool owes = entry->owes && (!entry->has_left || left == connected->states.count);
        bool is_named = owes && ++count <= NAMED_ACCOUNTS;
        bool warns = entry->warns && !watermark->warning;
        AUTO_JSON json_t *state =
            is_named || warns ? account_state_load(&connected->states, entry) : NULL;

        if (is_named) {
            last = json_object_get(state, "owed");
            json_array_append(watermark->owed, last);
        }
        if (warns)
            watermark->warning = json_incref(json_object_get(state, "warning"));
    }
    if (count <= NAMED_ACCOUNTS)
        return;
    last = json_deep_copy(last);
    json_object_update_new(last, json_pack("{sn ss ss sI}", "stream", "account_id",
                                           connected->states.platform->account.id, "what",
                                           "other connected accounts", "count",
                                           (json_int_t)(count - NAMED_ACCOUNTS)));
    json_array_append_new(watermark->owed, last);
}

json_t *connected_relist_misses(const struct connected_accounts *connected)
{
    json_t *counts = json_object(), *each;
    size_t i;

    for (const struct account_entry *entry = connected->states.entries;
         entry < connected->states.entries + connected->states.count; entry++) {
        AUTO_JSON json_t *state =
            entry->revoked ? NULL : account_state_load(&connected->states, entry);

        json_array_foreach (json_object_get(state, "job_missed"), i, each) {
            const char *name = json_string_value(each);

            json_set_nonzero(counts, name, json_int_or(counts, name, 0) + 1);
        }
    }
    return counts;
}
