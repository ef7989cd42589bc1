#include "connectors/stripe/roster.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/finder.h"
#include "connectors/stripe/packed.h"
#include "connectors/stripe/stripe_config.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    OPEN_ACCOUNTS = 16,
    LOADING_ACCOUNTS = 8, /* of those, so that first loads leave room for the others' polls */
    OPEN_LIMIT = 64,      /* with those that are opened for a pushed event */
    NAMED_ACCOUNTS = 10,  /* in a report of owed work */
};

/* What is needed to schedule an account without opening it. It is saved with its state. */
struct entry {
    char *key; /* in the checkpoint: "@" and the id */
    int64_t due_ms, polled_ms, serial, look, retries, through, listed_at;
    bool loaded, revoked, has_left, unfinished, job_done;
    bool owes, warns, skips; /* its state has "owed", "warning" or "denied" */
    bool visited, given_up;  /* in this run */
    struct account *open;
};

struct roster {
    struct account *own;
    json_t *checkpoint;
    json_t *positions; /* in `entries`, by key */
    struct entry *entries;
    size_t count;
    size_t open[OPEN_LIMIT], open_count, turn;
    double next_scan;
    struct finder finder;
};

static struct reader *reader_of(const struct roster *roster)
{
    return roster->own->reader;
}

/* An account whose state is of no use is loaded again. */
static json_t *stored_state(const struct roster *roster, const struct entry *entry)
{
    AUTO_JSON json_t *state = json_loads(json_text_or(roster->checkpoint, entry->key, ""), 0, NULL);

    return state && state_is_in_range(state) ? json_incref(state) : json_object();
}

static void read_entry(const struct roster *roster, struct entry *entry, const json_t *state)
{
    const json_t *global = json_object_get(state, GLOBAL_STATE_KEY);

    entry->due_ms = json_int_or(state, "due_ms", 0);
    entry->serial = json_int_or(state, "serial", 0);
    entry->through = json_int_or(state, "through", 0);
    entry->loaded = !json_flag_or(state, "loading", !entry->serial);
    entry->revoked = json_flag_or(state, "revoked", false);
    entry->has_left = json_flag_or(state, "left", false);
    entry->listed_at = json_int_or(state, "listed_at", 0);
    entry->owes = json_object_get(state, "owed");
    entry->warns = json_object_get(state, "warning");
    entry->skips = json_object_get(state, "denied");
    entry->retries = json_int_or(global, "retries", 0);
    entry->unfinished = json_flag_or(state, "unfinished", false);
    entry->job_done = text_equal(json_text(state, "job"), relist_id(reader_of(roster)->job));
    entry->polled_ms = json_int_or(global, "polled_ms", 0);
    entry->look = json_int_or(global, "look", 0);
}

static struct entry *find_entry(struct roster *roster, const char *id, bool adds)
{
    AUTO_FREE char *key = xasprintf("@%s", id);
    const json_t *position = json_object_get(roster->positions, key);

    if (position)
        return &roster->entries[json_integer_value(position)];
    if (!adds || !stripe_is_account_id(id) || text_equal(id, roster->own->id))
        return NULL;
    json_object_set_new(roster->positions, key, json_integer((json_int_t)roster->count));
    roster->entries = xreallocarray(roster->entries, roster->count + 1, sizeof *roster->entries);

    struct entry *entry = &roster->entries[roster->count++];

    *entry = (struct entry){.key = xstrdup(key)};

    AUTO_JSON json_t *state = stored_state(roster, entry);

    read_entry(roster, entry, state);
    roster->next_scan = 0;
    return entry;
}

static bool note_found(void *owner, const char *id)
{
    struct roster *roster = owner;
    size_t known = roster->count;
    struct entry *entry = find_entry(roster, id, true);

    /* So that the next run knows of it, even if this one never gets to it. */
    if (entry && !json_object_get(roster->checkpoint, entry->key)) {
        /* It had not joined at the last search, so the copy lacks nothing of it until then. */
        json_t *state = json_sprintf("{\"through\":%lld}", (long long)roster->finder.found_at);

        entry->through = roster->finder.found_at;
        json_object_set(roster->checkpoint, entry->key, state);
        record_queue_state(reader_of(roster)->queue, entry->key, state, true);
    }
    /* One that had left is back. It holds the watermark again, and does not wait for its retry. */
    if (entry && entry->has_left) {
        entry->has_left = false;
        entry->due_ms = 0;
        roster->next_scan = 0;
    }
    return roster->count > known;
}

struct roster *roster_new(struct account *own, json_t *checkpoint, bool looks)
{
    const json_t *wanted = json_object_get(own->reader->config, "connected_accounts");
    struct roster *roster = xmalloc(sizeof *roster);
    const char *key;
    json_t *state;
    void *next;

    *roster = (struct roster){
        .own = own,
        .checkpoint = checkpoint,
        .positions = json_object(),
        .entries = xcalloc(1, sizeof *roster->entries), /* C has no arithmetic on NULL */
        .finder = {.platform = own, .found = note_found, .owner = roster},
    };
    finder_init(&roster->finder, json_object_get(checkpoint, GLOBAL_STATE_KEY), looks);
    for (size_t i = 0; i < json_array_size(wanted); i++)
        find_entry(roster, json_string_value(json_array_get(wanted, i)), true);
    /* An account that is left out for a while would miss the events of that time. */
    json_object_foreach_safe (checkpoint, next, key, state)
        if (text_starts_with(key, "@acct_") &&
            !find_entry(roster, key + 1, roster->finder.enabled)) {
            record_queue_state(own->reader->queue, key, NULL, true);
            json_object_del(checkpoint, key);
            own->changed = true;
        }
    return roster;
}

void roster_add_state(const struct roster *roster, json_t *global)
{
    finder_save(&roster->finder, global);
}

/* Whether a stream has been added or reshaped since the account was last open. */
static bool lacks_new_stream(const struct roster *roster, const struct entry *entry)
{
    return entry->serial && entry->serial < roster->own->serial_in_use;
}

static void save_entry(struct roster *roster, struct entry *entry)
{
    struct account *account = entry->open;
    AUTO_JSON json_t *state = packed_state(account);
    AUTO_WATERMARK struct watermark watermark = watermark_of_account(account);
    double due_in = account->revoked
                        ? (double)(account->revocation.due - reader_now(account->reader))
                        : account_due_in(account, watermark.retry_due);
    bool is_joining = !entry->loaded && !watermark.through && !lacks_new_stream(roster, entry);

    json_set_nonzero(state, "due_ms", clock_wall_ms() + (int64_t)(due_in * 1000));
    json_set_nonzero(state, "through", is_joining ? entry->through : watermark.through);
    json_set_nonzero(state, "listed_at", MIN(watermark.listed_at, reader_now(account->reader)));
    json_object_set(state, "owed", json_array_get(watermark.owed, 0));
    json_object_set(state, "warning", account->revoked ? NULL : watermark.warning);
    json_object_set(state, "left", account->has_left ? json_true() : NULL);
    json_object_set_new(state, "revocation",
                        account->revoked ? retry_to_json(&account->revocation, false) : NULL);
    json_object_set(state, "loading", account_is_loaded(account) ? NULL : json_true());
    json_object_set(state, "revoked", account->revoked ? json_true() : NULL);
    json_object_set(state, "unfinished", account_is_unfinished(account) ? json_true() : NULL);
    read_entry(roster, entry, state);

    AUTO_FREE char *text = json_compact(state);
    json_t *packed = json_string(text);

    json_object_set(roster->checkpoint, entry->key, packed);
    record_queue_state(account->reader->queue, entry->key, packed, false);
    account->changed = false;
    account->reader->report_is_stale = true;
}

void roster_save(struct roster *roster)
{
    for (size_t i = 0; i < roster->open_count; i++) {
        struct entry *entry = &roster->entries[roster->open[i]];

        account_save_listings(entry->open);
        if (entry->open->changed)
            save_entry(roster, entry);
    }
}

static void close_account(struct roster *roster, size_t slot)
{
    struct entry *entry = &roster->entries[roster->open[slot]];

    account_release(entry->open);
    free(entry->open);
    entry->open = NULL;
    roster->open[slot] = roster->open[--roster->open_count];
    roster->next_scan = 0;
}

void roster_free(struct roster *roster)
{
    while (roster->open_count)
        close_account(roster, 0);
    for (size_t i = 0; i < roster->count; i++)
        free(roster->entries[i].key);
    finder_release(&roster->finder);
    json_decref(roster->positions);
    free(roster->entries);
    free(roster);
}

static bool lacks_streams(const struct roster *roster, const struct entry *entry)
{
    return !entry->loaded || entry->serial < roster->own->serial_in_use;
}

static size_t loading_count(const struct roster *roster)
{
    size_t count = 0;

    for (size_t i = 0; i < roster->open_count; i++)
        count += lacks_streams(roster, &roster->entries[roster->open[i]]);
    return count;
}

bool roster_is_loading(const struct roster *roster)
{
    return loading_count(roster) > 0;
}

static bool is_owed(const struct roster *roster, const struct entry *entry)
{
    const struct reader *reader = reader_of(roster);

    if (entry->look < roster->own->look ||
        (entry->retries < roster->own->retries && (entry->owes || entry->skips)))
        return true;
    return !entry->revoked && (entry->unfinished || lacks_streams(roster, entry) ||
                               (reader->job && !entry->job_done) ||
                               (reader->polls && entry->polled_ms < reader->poll_by_ms));
}

/* By this machine's clock; NO_BOUND if not in this run. */
static int64_t due_ms_of(const struct roster *roster, const struct entry *entry, int64_t now_ms)
{
    const struct reader *reader = reader_of(roster);

    if (entry->open || entry->given_up)
        return NO_BOUND;
    /* Work that is owed is due now, but for a poll that is wanted at a later time. */
    if (is_owed(roster, entry))
        return MIN(entry->due_ms, MAX(now_ms, reader->poll_by_ms));
    return entry->visited && !reader->goes_on ? NO_BOUND : entry->due_ms;
}

static void open_account(struct roster *roster, struct entry *entry, bool for_pushes)
{
    AUTO_JSON json_t *stored = stored_state(roster, entry);
    bool looks = entry->look < roster->own->look;

    entry->open = xmalloc(sizeof *entry->open);
    entry->visited = true;
    roster->open[roster->open_count++] = (size_t)(entry - roster->entries);
    account_init(entry->open, reader_of(roster),
                 &(struct account_start){entry->key + 1, stored, looks, for_pushes && !looks});
}

/* Opens the account that has been due for longest. */
static bool open_next(struct roster *roster)
{
    int64_t soonest = NO_BOUND, now_ms = clock_wall_ms();
    struct entry *best = NULL;
    size_t loading = loading_count(roster);

    if (roster->open_count >= OPEN_ACCOUNTS || clock_monotonic() < roster->next_scan)
        return false;
    for (struct entry *entry = roster->entries; entry < roster->entries + roster->count; entry++) {
        int64_t due_ms = due_ms_of(roster, entry, now_ms);

        if (due_ms < soonest && (loading < LOADING_ACCOUNTS || !lacks_streams(roster, entry))) {
            soonest = due_ms;
            best = entry;
        }
    }
    double wait = (double)(soonest - now_ms) / 1000;

    if (best && wait <= 0)
        open_account(roster, best, false);
    else
        roster->next_scan = clock_monotonic() + fmin(wait, 1);
    return best && wait <= 0;
}

bool roster_pump(struct roster *roster)
{
    bool only_events = reader_of(roster)->only_events;

    if (!only_events && finder_pump(&roster->finder))
        return true;
    for (size_t tried = 0; tried < roster->open_count; tried++) {
        size_t slot = roster->turn++ % roster->open_count;
        struct entry *entry = &roster->entries[roster->open[slot]];

        if (account_pump(entry->open))
            return true;
        if (!account_is_active(entry->open)) {
            save_entry(roster, entry);
            /* What is left has failed, and would fail again at once. */
            entry->given_up = entry->unfinished && !entry->revoked;
            close_account(roster, slot);
            return true;
        }
    }
    if (roster->count && reader_of(roster)->goes_on)
        client_wake_at(reader_of(roster)->client, clock_monotonic() + 1);
    return roster->count && !only_events && open_next(roster);
}

bool roster_is_active(const struct roster *roster)
{
    return (roster->finder.searching && !reader_of(roster)->only_events) || roster->open_count;
}

bool roster_has_room(const struct roster *roster)
{
    for (size_t i = 0; i < roster->open_count; i++)
        if (events_are_backed_up(&roster->entries[roster->open[i]].open->events))
            return false;
    return roster->open_count < OPEN_LIMIT;
}

struct account *roster_open(struct roster *roster, const char *id)
{
    struct entry *entry = find_entry(roster, id, roster->finder.enabled);

    if (entry && !entry->open)
        open_account(roster, entry, true);
    return entry ? entry->open : NULL;
}

struct roster_summary roster_summarize(const struct roster *roster)
{
    struct roster_summary summary = {
        .count = roster->count,
        .owes_work = roster->finder.searching,
        .due_in = finder_due_in(&roster->finder),
        .synced_through = roster->finder.enabled ? roster->finder.found_at : NO_BOUND,
        .listed_at = roster->finder.enabled ? roster->finder.found_at : NO_BOUND,
    };
    int64_t now_ms = clock_wall_ms();

    for (const struct entry *entry = roster->entries; entry < roster->entries + roster->count;
         entry++) {
        summary.revoked += entry->revoked;
        summary.left += entry->has_left;
        summary.loaded += !entry->revoked && !lacks_streams(roster, entry);
        summary.job_done += entry->revoked || entry->job_done;
        summary.owes_work |= is_owed(roster, entry);
        summary.due_in = fmin(summary.due_in, fmax((double)(entry->due_ms - now_ms) / 1000, 0));
        if (entry->has_left)
            continue;
        summary.synced_through =
            MIN(summary.synced_through, lacks_new_stream(roster, entry) ? 0 : entry->through);
        summary.listed_at =
            MIN(summary.listed_at, lacks_new_stream(roster, entry) ? 0 : entry->listed_at);
    }
    if (summary.count && summary.left == summary.count)
        summary.synced_through = 0;
    summary.all_loaded = summary.loaded + summary.revoked == summary.count &&
                         (!roster->finder.enabled || roster->finder.found_all_ms ||
                          retry_is_owed(&roster->finder.retry));
    return summary;
}

void roster_add_owed(const struct roster *roster, struct watermark *watermark)
{
    struct owed_tally search = EMPTY_TALLY;
    size_t left = roster_summarize(roster).left;
    json_t *last = NULL;
    int64_t count = 0;

    if (roster->finder.enabled)
        owed_tally_add(&search, &roster->finder.retry, roster->finder.found_at,
                       "the list of connected accounts");
    owed_tally_report(&search, roster->own->id, NULL, watermark->owed);
    for (const struct entry *entry = roster->entries; entry < roster->entries + roster->count;
         entry++) {
        /* Accounts do leave. But if all have, the key is more likely to have lost them. */
        bool owes = entry->owes && (!entry->has_left || left == roster->count);
        bool is_named = owes && ++count <= NAMED_ACCOUNTS;
        bool warns = entry->warns && !watermark->warning;
        AUTO_JSON json_t *state = is_named || warns ? stored_state(roster, entry) : NULL;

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
    json_object_update_new(last, json_pack("{sn ss ss sI}", "stream", "account_id", roster->own->id,
                                           "what", "other connected accounts", "count",
                                           (json_int_t)(count - NAMED_ACCOUNTS)));
    json_array_append_new(watermark->owed, last);
}

json_t *roster_job_misses(const struct roster *roster)
{
    json_t *counts = json_object(), *each;
    size_t i;

    for (const struct entry *entry = roster->entries; entry < roster->entries + roster->count;
         entry++) {
        AUTO_JSON json_t *state = entry->revoked ? NULL : stored_state(roster, entry);

        json_array_foreach (json_object_get(state, "job_missed"), i, each) {
            const char *name = json_string_value(each);

            json_set_nonzero(counts, name, json_int_or(counts, name, 0) + 1);
        }
    }
    return counts;
}
