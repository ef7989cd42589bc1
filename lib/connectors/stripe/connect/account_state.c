#include "connectors/stripe/connect/account_state.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/compact_state.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/sync/watermark.h"

#include <sys/param.h>

static bool defers(const struct account_states *states)
{
    return record_queue_defers_states(states->reader->queue);
}

struct account_terms account_states_terms(const struct account_states *states)
{
    return (struct account_terms){
        .serial = states->platform->backfill.serial_in_use,
        .scan = states->platform->account.scan,
        .retries = states->platform->account.retries,
        .relist = name_digest(relist_id(states->reader->relist)),
        .poll_by_ms = states->reader->polls ? states->reader->poll_by_ms : 0,
    };
}

struct account_index *account_states_index(const struct account_states *states)
{
    struct account_terms terms = account_states_terms(states);

    account_index_set_terms(states->index, &terms);
    return states->index;
}

/* An object by id, of those of the accounts that have a state. */
static json_t *read_states(const struct account_states *states, const json_t *ids)
{
    AUTO_JSON json_t *keys = json_array();
    json_t *by_id = json_object(), *each;
    size_t i;

    json_array_foreach (ids, i, each)
        json_array_append_new(keys, json_sprintf("@%s", json_string_value(each)));

    AUTO_JSON json_t *by_key =
        defers(states) && json_array_size(keys)
            ? record_queue_read_states(states->reader->queue, &(struct state_query){.keys = keys})
            : json_incref(states->reader->checkpoint);

    json_array_foreach (keys, i, each) {
        json_t *stored = json_object_get(by_key, json_string_value(each));

        if (json_is_string(stored))
            json_object_set(by_id, json_string_value(each) + 1, stored);
    }
    return by_id;
}

json_t *account_state_parse(const json_t *stored)
{
    AUTO_JSON json_t *state = json_loads(json_string_value(stored) ?: "", 0, NULL);

    return json_is_object(state) && state_is_in_range(state) ? json_incref(state) : json_object();
}

/* Keeps the state with the entry. NULL says that the account has none. */
static void remember(struct account_entry *entry, json_t *stored)
{
    json_decref(entry->stored);
    entry->stored = stored ? json_incref(stored) : json_null();
}

json_t *account_state_load(const struct account_states *states, struct account_entry *entry)
{
    if (!entry->stored) {
        AUTO_JSON json_t *ids = json_pack("[s]", entry->id);
        AUTO_JSON json_t *found = read_states(states, ids);

        remember(entry, json_object_get(found, entry->id));
    }
    json_t *state = account_state_parse(entry->stored);

    if (defers(states) && json_int_or(state, "slot", (int64_t)entry->slot) != (int64_t)entry->slot)
        account_index_note_damage(states->index);
    return state;
}

static void queue_state(struct account_states *states, struct account_entry *entry, json_t *state,
                        bool with_next)
{
    if (defers(states))
        json_object_set_new(state, "slot", json_integer((json_int_t)entry->slot));

    AUTO_FREE char *key = xasprintf("@%s", entry->id);
    AUTO_FREE char *text = json_compact(state);
    json_t *stored = json_string(text);

    remember(entry, stored);
    if (!defers(states))
        json_object_set(states->reader->checkpoint, key, stored);
    record_queue_state(states->reader->queue, key, stored, with_next);
}

struct account_entry *account_state_add(struct account_states *states, const char *id,
                                        json_t *state, bool is_stored)
{
    struct account_facts facts = account_facts_of(state);
    struct account_entry *entry = account_index_add(account_states_index(states), id, &facts);

    if (entry &&
        (!is_stored || (defers(states) && json_int_or(state, "slot", -1) != (int64_t)entry->slot)))
        queue_state(states, entry, state, true);
    return entry;
}

static bool may_follow(const struct account_states *states, const char *id)
{
    return stripe_is_account_id(id) && !text_equal(id, states->platform->account.id);
}

/* Whether the state of an account that is not in memory leads to an entry. */
static bool has_slot(const struct account_states *states, const json_t *state)
{
    return defers(states) && json_object_get(state, "slot");
}

static struct account_entry *entry_of(const struct account_states *states, const char *id,
                                      const json_t *state)
{
    struct account_entry *entry =
        account_index_at(account_states_index(states), (size_t)json_int_or(state, "slot", -1));

    if (entry && text_equal(entry->id, id))
        return entry;
    account_index_note_damage(states->index);
    return NULL;
}

struct account_entry *account_states_find(struct account_states *states, const char *id, bool adds)
{
    struct account_entry *entry = account_index_recall(states->index, id);

    if (entry || !may_follow(states, id) || !states->reader->config.has_connected_accounts)
        return entry;

    AUTO_JSON json_t *ids = json_pack("[s]", id);
    AUTO_JSON json_t *found = read_states(states, ids);
    AUTO_JSON json_t *state = account_state_parse(json_object_get(found, id));

    if (has_slot(states, state)) {
        entry = entry_of(states, id, state);
        if (entry)
            remember(entry, json_object_get(found, id));
    } else if (adds) {
        entry = account_state_add(states, id, state, true);
        account_index_save(states->index, false);
    }
    return entry;
}

/* An account that had left is back: it holds the watermark again, and is due at once. */
static void note_return(struct account_states *states, struct account_entry *entry)
{
    if (!entry || !(entry->facts.flags & ACCOUNT_HAS_LEFT))
        return;

    struct account_facts facts = entry->facts;

    facts.flags &= ~ACCOUNT_HAS_LEFT;
    facts.due_ms = 0;
    account_index_update(states->index, entry, &facts);
}

bool account_states_note_found(struct account_states *states, const json_t *ids,
                               int64_t searched_at)
{
    AUTO_JSON json_t *found = read_states(states, ids);
    struct account_index *index = account_states_index(states);
    bool has_news = false;
    const json_t *each;
    size_t i;

    json_array_foreach (ids, i, each) {
        const char *id = json_string_value(each);
        struct account_entry *entry = account_index_recall(index, id);
        AUTO_JSON json_t *state = entry ? NULL : account_state_parse(json_object_get(found, id));

        if (has_slot(states, state)) {
            entry = json_flag_or(state, "left", false) ? entry_of(states, id, state) : NULL;
        } else if (!entry && may_follow(states, id)) {
            /* The account had not joined at the last search, so the copy is complete until then. */
            if (!json_object_get(found, id))
                json_set_nonzero(state, "through", searched_at);
            /* Save it now, so that the next run knows of it even if this run never opens it. */
            entry = account_state_add(states, id, state, false);
            has_news = true;
        }
        note_return(states, entry);
    }
    account_index_save(index, false);
    return has_news;
}

static bool is_due(const struct account_states *states, const struct account_entry *entry,
                   const struct account_openings *openings, int64_t now_ms)
{
    struct account_terms terms = account_states_terms(states);
    struct account_tally tally = account_tally_of(entry, &terms);

    return account_tally_opens_at(&tally, openings) <= now_ms;
}

/* Lists the due accounts of the leaf that has `first`, and reads their states. */
static void gather_due(struct account_states *states, struct account_entry *first,
                       const struct account_openings *openings, int64_t now_ms)
{
    size_t start = first->slot - first->slot % ACCOUNTS_PER_LEAF;
    struct account_entry *leaf = first - (first->slot - start);
    AUTO_JSON json_t *ids = json_array();

    states->due_count = states->due_taken = 0;
    for (size_t i = 0; i < ACCOUNTS_PER_LEAF && leaf[i].id; i++) {
        if (!is_due(states, &leaf[i], openings, now_ms))
            continue;
        states->due[states->due_count++] = start + i;
        if (!leaf[i].stored)
            json_array_append_new(ids, json_string(leaf[i].id));
    }
    AUTO_JSON json_t *found = read_states(states, ids);

    for (size_t i = 0; i < states->due_count; i++) {
        struct account_entry *entry = &leaf[states->due[i] - start];

        if (!entry->stored)
            remember(entry, json_object_get(found, entry->id));
    }
}

struct account_entry *account_states_next_due(struct account_states *states,
                                              const struct account_openings *openings,
                                              int64_t now_ms)
{
    struct account_index *index = account_states_index(states);
    struct account_entry *entry;

    while (states->due_taken < states->due_count) {
        entry = account_index_at(index, states->due[states->due_taken++]);
        if (entry && is_due(states, entry, openings, now_ms))
            return entry;
    }
    entry = account_index_first_due(index, openings, now_ms);
    if (entry)
        gather_due(states, entry, openings, now_ms);
    return entry;
}

void account_state_save(struct account_states *states, struct account_entry *entry)
{
    struct account_sync *sync = entry->open;
    struct account *account = &sync->account;
    AUTO_JSON json_t *state = json_pack("{so}", GLOBAL_STATE_KEY, account_sync_state(sync, false));
    AUTO_WATERMARK struct watermark watermark = watermark_of_account(sync);
    double due_in = account->revoked
                        ? (double)(account->revocation.due - reader_now(account->reader))
                        : account_sync_due_in(sync, watermark.retry_due);
    struct account_terms terms = account_states_terms(states);
    bool is_joining = !(entry->facts.flags & ACCOUNT_LOADED) && !watermark.through &&
                      !account_lacks_stream(&entry->facts, &terms);

    compact_state_write(&sync->backfill, state);
    json_set_nonzero(state, "due_ms", clock_wall_ms() + (int64_t)(due_in * 1000));
    json_set_nonzero(state, "through", is_joining ? entry->facts.through : watermark.through);
    json_set_nonzero(state, "listed_at", MIN(watermark.listed_at, reader_now(account->reader)));
    json_object_set(state, "owed", json_array_get(watermark.owed, 0));
    json_object_set(state, "warning", account->revoked ? NULL : watermark.warning);
    json_object_set(state, "left", account->has_left ? json_true() : NULL);
    json_object_set_new(state, "revocation",
                        account->revoked ? retry_to_json(&account->revocation, false) : NULL);
    json_object_set(state, "loading", backfill_is_loaded(&sync->backfill) ? NULL : json_true());
    json_object_set(state, "revoked", account->revoked ? json_true() : NULL);
    json_object_set(state, "unfinished", account_sync_is_unfinished(sync) ? json_true() : NULL);

    struct account_facts facts = account_facts_of(state);
    bool may_lag = account_facts_may_lag(&entry->facts, &facts);

    account_index_update(account_states_index(states), entry, &facts);
    /* Most saves only move times on. Those reach the stored index together, before each report. */
    if (!may_lag)
        account_index_save(states->index, true);
    queue_state(states, entry, state, false);
    account->changed = false;
    account->reader->report_is_stale = true;
}
