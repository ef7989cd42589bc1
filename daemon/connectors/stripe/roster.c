#include "connectors/stripe/roster.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/packed.h"
#include "connectors/stripe/path.h"
#include "connectors/stripe/report.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    OPEN_ACCOUNTS = 16,
    LOADING_ACCOUNTS = 8, /* of those, so that first loads leave room for the others' polls */
    OPEN_LIMIT = 64,      /* with those that are opened for a pushed event */
    LOOK_INTERVAL = 5 * MINUTE,
    REVOKED_RETRY = 6 * HOUR,
};

/* What is needed to schedule an account without opening it. It is saved with its state. */
struct entry {
    char *key; /* in the checkpoint: "@" and the id */
    int64_t due_ms, polled_ms, serial, look, through;
    bool loaded, revoked, unfinished, job_done;
    bool visited, given_up; /* in this run */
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

    /* Listing the platform's accounts, to find new ones. */
    bool finds, finding, finds_all;
    int64_t found_ms, found_all_ms;
    char *cursor;
    struct request request;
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
    entry->unfinished = json_flag_or(state, "unfinished", false);
    entry->job_done = text_equal(json_text(state, "job"), json_text(reader_of(roster)->job, "id"));
    entry->polled_ms = json_int_or(global, "polled_ms", 0);
    entry->look = json_int_or(global, "look", 0);
}

static struct entry *find_entry(struct roster *roster, const char *id, bool adds)
{
    AUTO_FREE char *key = xasprintf("@%s", id);
    const json_t *position = json_object_get(roster->positions, key);
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

    if (position)
        return &roster->entries[json_integer_value(position)];
    /* The id goes into a header. */
    if (!adds || !text_starts_with(id, "acct_") || id[strspn(id, allowed)] ||
        text_equal(id, roster->own->id))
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

static void end_finding(struct roster *roster)
{
    free(roster->cursor);
    roster->cursor = NULL;
    roster->finding = false;
    roster->own->events.scope.changed = true;
}

/* New accounts come first, so a page with none ends the search, but for a whole one each day. */
static void accounts_listed(void *owner, const struct reply *reply)
{
    struct roster *roster = owner;
    struct slice object = {0};
    size_t known = roster->count;
    struct page page;

    if (reply->outcome != OUTCOME_OK || !page_read(reply->body, &page)) {
        struct error error = reply->error;

        if (reply->outcome == OUTCOME_OK)
            account_fail_on_shape(roster->own, "/v1/accounts");
        else if (reply->outcome != OUTCOME_BAD_CURSOR) {
            error_prefix(&error, "cannot list the connected accounts");
            reader_fail(reader_of(roster), &error, reply->outcome == OUTCOME_UNAUTHORIZED);
        }
        end_finding(roster);
        roster->finding = reply->outcome == OUTCOME_BAD_CURSOR;
        return;
    }
    while (slice_next(&page.objects, &object)) {
        AUTO_FREE char *id = slice_text(slice_get(object, "id"));
        struct entry *entry = id ? find_entry(roster, id, true) : NULL;

        /* So that the next run knows of it, even if this one never gets to it. */
        if (entry && !json_object_get(roster->checkpoint, entry->key)) {
            json_object_set_new(roster->checkpoint, entry->key, json_string("{}"));
            feed_state(reader_of(roster)->feed, entry->key, json_string("{}"), true);
        }
    }
    roster->own->events.scope.changed = true;
    if (page.has_more && (roster->finds_all || roster->count > known)) {
        free(roster->cursor);
        roster->cursor = page_cursor(&page, object);
        if (!roster->cursor) {
            account_fail_on_shape(roster->own, "/v1/accounts");
            end_finding(roster);
        }
        return;
    }
    roster->found_ms = clock_wall_ms();
    roster->found_all_ms = page.has_more ? roster->found_all_ms : roster->found_ms;
    end_finding(roster);
}

static double finding_due_in(const struct roster *roster)
{
    double interval = json_number_or(reader_of(roster)->config, "poll_interval", LOOK_INTERVAL);
    double elapsed = (double)(clock_wall_ms() - roster->found_ms) / 1000;

    return !roster->finds ? INFINITY : elapsed < 0 ? 0 : fmax(interval - elapsed, 0);
}

static void start_finding(struct roster *roster, bool all)
{
    roster->finding = true;
    roster->finds_all = all || llabs(clock_wall_ms() - roster->found_all_ms) > DAY * 1000L;
}

struct roster *roster_new(struct account *own, json_t *checkpoint, bool looks)
{
    const json_t *wanted = json_object_get(own->reader->config, "connected_accounts");
    const json_t *saved = json_object_get(json_object_get(checkpoint, GLOBAL_STATE_KEY), "roster");
    struct roster *roster = xmalloc(sizeof *roster);
    const char *key;
    json_t *state;
    void *next;

    *roster = (struct roster){
        .own = own,
        .checkpoint = checkpoint,
        .positions = json_object(),
        .entries = xcalloc(1, sizeof *roster->entries), /* C has no arithmetic on NULL */
        .finds = json_is_string(wanted),
        .found_ms = json_int_or(saved, "found_ms", 0),
        .found_all_ms = json_int_or(saved, "found_all_ms", 0),
        .cursor = xstrdup(json_text(saved, "cursor")),
        .request = {.done = accounts_listed, .owner = roster},
    };
    for (size_t i = 0; i < json_array_size(wanted); i++)
        find_entry(roster, json_string_value(json_array_get(wanted, i)), true);
    /* An account that is left out for a while would miss the events of that time. */
    json_object_foreach_safe (checkpoint, next, key, state)
        if (text_starts_with(key, "@acct_") && !find_entry(roster, key + 1, roster->finds)) {
            feed_state(own->reader->feed, key, NULL, true);
            json_object_del(checkpoint, key);
            own->events.scope.changed = true;
        }
    if (roster->finds && (looks || roster->cursor || finding_due_in(roster) <= 0))
        start_finding(roster, looks || roster->cursor);
    return roster;
}

void roster_add_state(const struct roster *roster, json_t *global)
{
    if (roster->finds)
        json_object_set_new(global, "roster",
                            json_pack("{sI sI ss*}", "found_ms", (json_int_t)roster->found_ms,
                                      "found_all_ms", (json_int_t)roster->found_all_ms, "cursor",
                                      roster->cursor));
}

static void save_entry(struct roster *roster, struct entry *entry)
{
    struct account *account = entry->open;
    AUTO_JSON json_t *state = packed_state(account);
    double due_in = account->revoked ? REVOKED_RETRY : account_due_in(account);

    json_set_nonzero(state, "due_ms", clock_wall_ms() + (int64_t)(due_in * 1000));
    json_set_nonzero(state, "through", report_synced_through(account));
    json_object_set(state, "loading", account_is_loaded(account) ? NULL : json_true());
    json_object_set(state, "revoked", account->revoked ? json_true() : NULL);
    json_object_set(state, "unfinished", account_is_unfinished(account) ? json_true() : NULL);
    read_entry(roster, entry, state);

    AUTO_FREE char *text = json_compact(state);
    json_t *packed = json_string(text);

    json_object_set(roster->checkpoint, entry->key, packed);
    feed_state(account->reader->feed, entry->key, packed, false);
    account->events.scope.changed = false;
    account->reader->report_is_stale = true;
}

void roster_save(struct roster *roster)
{
    for (size_t i = 0; i < roster->open_count; i++) {
        struct entry *entry = &roster->entries[roster->open[i]];

        account_save_listings(entry->open);
        if (entry->open->events.scope.changed)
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
    client_cancel(reader_of(roster)->client, &roster->request);
    json_decref(roster->positions);
    free(roster->entries);
    free(roster->cursor);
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

    if (entry->look < roster->own->look)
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
    int64_t look = roster->own->look;
    bool looks = entry->look < look;

    entry->open = xmalloc(sizeof *entry->open);
    entry->visited = true;
    roster->open[roster->open_count++] = (size_t)(entry - roster->entries);
    account_init(
        entry->open, reader_of(roster),
        &(struct account_start){entry->key + 1, stored, looks, look, for_pushes && !looks});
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

static bool pump_finding(struct roster *roster)
{
    struct reader *reader = reader_of(roster);
    struct endpoint endpoint = account_endpoint(roster->own, "/v1/accounts", false);
    AUTO_BUFFER struct buffer path = {0};

    if (!roster->finding && reader->goes_on && finding_due_in(roster) <= 0)
        start_finding(roster, false);
    if (!roster->finding || !client_admit(reader->client, &roster->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    path_add_number(&path, "limit", PAGE_SIZE);
    path_continue(&path, false, roster->cursor);
    client_send(reader->client, &roster->request, &endpoint, path.data);
    return true;
}

bool roster_pump(struct roster *roster)
{
    bool only_events = reader_of(roster)->only_events;

    if (!only_events && pump_finding(roster))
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
    return (roster->finding && !reader_of(roster)->only_events) || roster->open_count;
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
    struct entry *entry = find_entry(roster, id, roster->finds);

    if (entry && !entry->open)
        open_account(roster, entry, true);
    return entry ? entry->open : NULL;
}

struct roster_summary roster_summarize(const struct roster *roster)
{
    struct roster_summary summary = {
        .count = roster->count,
        .owes_work = roster->finding,
        .due_in = finding_due_in(roster),
        .synced_through = NO_BOUND,
    };
    int64_t now_ms = clock_wall_ms();

    for (const struct entry *entry = roster->entries; entry < roster->entries + roster->count;
         entry++) {
        summary.revoked += entry->revoked;
        summary.loaded += !entry->revoked && !lacks_streams(roster, entry);
        summary.job_done += entry->revoked || entry->job_done;
        summary.owes_work |= is_owed(roster, entry);
        summary.due_in = fmin(summary.due_in, fmax((double)(entry->due_ms - now_ms) / 1000, 0));
        if (!entry->revoked)
            summary.synced_through = MIN(summary.synced_through, entry->through);
    }
    summary.all_loaded = summary.loaded + summary.revoked == summary.count &&
                         (!roster->finds || roster->found_all_ms);
    return summary;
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
