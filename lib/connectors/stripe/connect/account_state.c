#include "connectors/stripe/connect/account_state.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/backfill/backfill.h"
#include "connectors/stripe/backfill/compact_state.h"
#include "connectors/stripe/backfill/listing_state.h"
#include "connectors/stripe/sync/watermark.h"

#include <assert.h>
#include <sys/param.h>

void account_states_init(struct account_states *states, struct account_sync *platform,
                         json_t *checkpoint)
{
    *states = (struct account_states){
        .platform = platform,
        .checkpoint = checkpoint,
        .positions = json_object(),
        .entries = xcalloc(1, sizeof *states->entries), /* C has no arithmetic on NULL */
    };
}

void account_states_release(struct account_states *states)
{
    for (size_t i = 0; i < states->count; i++) {
        assert(!states->entries[i].open);
        free(states->entries[i].key);
    }
    json_decref(states->positions);
    free(states->entries);
}

json_t *account_state_load(const struct account_states *states, const struct account_entry *entry)
{
    AUTO_JSON json_t *state = json_loads(json_text_or(states->checkpoint, entry->key, ""), 0, NULL);

    return state && state_is_in_range(state) ? json_incref(state) : json_object();
}

static void read_entry(const struct account_states *states, struct account_entry *entry,
                       const json_t *state)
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
    entry->relist_done =
        text_equal(json_text(state, "job"), relist_id(states->platform->account.reader->relist));
    entry->polled_ms = json_int_or(global, "polled_ms", 0);
    entry->scan = json_int_or(global, "look", 0);
}

struct account_entry *account_states_find(struct account_states *states, const char *id, bool adds)
{
    AUTO_FREE char *key = xasprintf("@%s", id);
    const json_t *position = json_object_get(states->positions, key);

    if (position)
        return &states->entries[json_integer_value(position)];
    if (!adds || !stripe_is_account_id(id) || text_equal(id, states->platform->account.id))
        return NULL;
    json_object_set_new(states->positions, key, json_integer((json_int_t)states->count));
    states->entries = xreallocarray(states->entries, states->count + 1, sizeof *states->entries);

    struct account_entry *entry = &states->entries[states->count++];

    *entry = (struct account_entry){.key = xstrdup(key)};

    AUTO_JSON json_t *state = account_state_load(states, entry);

    read_entry(states, entry, state);
    states->next_check = 0;
    return entry;
}

bool account_states_note_found(struct account_states *states, const char *id, int64_t searched_at)
{
    size_t before = states->count;
    struct account_entry *entry = account_states_find(states, id, true);

    /* Save the account now, so that the next run knows of it even if this run never opens it. */
    if (entry && !json_object_get(states->checkpoint, entry->key)) {
        /* The account had not joined at the last search, so the copy is complete until then. */
        json_t *state = json_sprintf("{\"through\":%lld}", (long long)searched_at);

        entry->through = searched_at;
        json_object_set(states->checkpoint, entry->key, state);
        record_queue_state(states->platform->account.reader->queue, entry->key, state, true);
    }
    /* An account that had left is back: it holds the watermark again, and is due at once. */
    if (entry && entry->has_left) {
        entry->has_left = false;
        entry->due_ms = 0;
        states->next_check = 0;
    }
    return states->count > before;
}

bool account_state_lacks_stream(const struct account_states *states,
                                const struct account_entry *entry)
{
    return entry->serial && entry->serial < states->platform->backfill.serial_in_use;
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
    bool is_joining =
        !entry->loaded && !watermark.through && !account_state_lacks_stream(states, entry);

    compact_state_write(&sync->backfill, state);
    json_set_nonzero(state, "due_ms", clock_wall_ms() + (int64_t)(due_in * 1000));
    json_set_nonzero(state, "through", is_joining ? entry->through : watermark.through);
    json_set_nonzero(state, "listed_at", MIN(watermark.listed_at, reader_now(account->reader)));
    json_object_set(state, "owed", json_array_get(watermark.owed, 0));
    json_object_set(state, "warning", account->revoked ? NULL : watermark.warning);
    json_object_set(state, "left", account->has_left ? json_true() : NULL);
    json_object_set_new(state, "revocation",
                        account->revoked ? retry_to_json(&account->revocation, false) : NULL);
    json_object_set(state, "loading", backfill_is_loaded(&sync->backfill) ? NULL : json_true());
    json_object_set(state, "revoked", account->revoked ? json_true() : NULL);
    json_object_set(state, "unfinished", account_sync_is_unfinished(sync) ? json_true() : NULL);
    read_entry(states, entry, state);

    AUTO_FREE char *text = json_compact(state);
    json_t *stored = json_string(text);

    json_object_set(states->checkpoint, entry->key, stored);
    record_queue_state(account->reader->queue, entry->key, stored, false);
    account->changed = false;
    account->reader->report_is_stale = true;
}
