#include "connectors/stripe/connect/account_census.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/connect/account_discovery.h"
#include "connectors/stripe/core/change_state.h"

enum { STATES_PER_PAGE = 128 };

struct census {
    struct account_states *states;
    json_t *unmet;     /* as keys, the ids that the config names and that have no entry yet */
    json_t *node_keys; /* as keys, those of the nodes of any earlier index */
    size_t met;        /* states, whether their accounts are followed or not */
};

/* The order of named accounts does not count. */
static int64_t selection_of(const struct stripe_config *config)
{
    int64_t sum = config->discovers_accounts;
    const json_t *id;
    size_t i;

    json_array_foreach (config->connected_ids, i, id)
        sum = (sum + name_digest(json_string_value(id))) % DIGEST_LIMIT;
    return sum + 1;
}

/* Where nothing is deferred, a save only removes the head, which must wait until the end. */
static void save_progress(const struct account_states *states)
{
    if (record_queue_defers_states(states->reader->queue))
        account_index_save(states->index, false);
}

static void follow(struct census *census, const char *id, json_t *state, bool is_stored)
{
    struct account_entry *entry = account_state_add(census->states, id, state, is_stored);

    if (entry && (entry->slot + 1) % STATES_PER_PAGE == 0)
        save_progress(census->states);
}

/* An account that is no longer followed misses events, so it must be loaded again if it returns. */
static void forget(struct reader *reader, const char *key, const json_t *state)
{
    changes_forget_account(reader, key + 1, json_object_get(state, GLOBAL_STATE_KEY));
    record_queue_state(reader->queue, key, NULL, false);
    json_object_del(reader->checkpoint, key);
}

static void take_state(struct census *census, const char *key, const json_t *stored, bool is_stored)
{
    struct reader *reader = census->states->reader;
    const char *id = key + 1;

    if (text_starts_with(key, ACCOUNT_INDEX_PREFIX)) {
        json_object_set_new(census->node_keys, key, json_true());
        return;
    }
    AUTO_JSON json_t *state = account_state_parse(stored);
    bool is_wanted = json_object_del(census->unmet, id) == 0 || reader->config.discovers_accounts;

    census->met++;
    if (is_wanted && stripe_is_account_id(id) && !text_equal(id, reader->platform->id))
        follow(census, id, state, is_stored);
    else
        forget(reader, key, state);
}

static void take_deferred_states(struct census *census)
{
    struct record_queue *queue = census->states->reader->queue;
    AUTO_FREE char *after = xstrdup("");

    for (bool has_more = record_queue_defers_states(queue); has_more;) {
        AUTO_JSON json_t *page = record_queue_read_states(
            queue, &(struct state_query){.after_key = after, .limit = STATES_PER_PAGE});
        const char *key;
        json_t *stored;

        json_object_foreach (page, key, stored) {
            if (text_starts_with(key, ACCOUNT_KEY_PREFIX))
                take_state(census, key, stored, true);
            free(after);
            after = xstrdup(key);
        }
        has_more = json_object_size(page) == STATES_PER_PAGE;
    }
}

/* The keys of accounts and of nodes that the checkpoint came with. */
static json_t *loaded_keys(json_t *checkpoint)
{
    json_t *keys = json_array(), *stored;
    const char *key;

    json_object_foreach (checkpoint, key, stored)
        if (text_starts_with(key, ACCOUNT_KEY_PREFIX))
            json_array_append_new(keys, json_string(key));
    return keys;
}

/* Queuing a state again is what makes it a deferred one. */
static void take_loaded_states(struct census *census, const json_t *keys)
{
    struct reader *reader = census->states->reader;
    bool defers = record_queue_defers_states(reader->queue);
    const json_t *each;
    size_t i;

    json_array_foreach (keys, i, each) {
        const char *key = json_string_value(each);

        take_state(census, key, json_object_get(reader->checkpoint, key), !defers);
        if (defers)
            json_object_del(reader->checkpoint, key);
    }
}

static void build_index(struct account_states *states, const json_t *keys, int64_t selection)
{
    struct reader *reader = states->reader;
    struct account_terms terms = account_states_terms(states);
    AUTO_JSON json_t *unmet = json_object();
    AUTO_JSON json_t *node_keys = json_object();
    struct census census = {states, unmet, node_keys, 0};
    size_t expected = account_index_stored_count(reader), i;
    const char *key;
    json_t *each;

    json_array_foreach (reader->config.connected_ids, i, each)
        if (!text_equal(json_string_value(each), reader->platform->id))
            json_object_set_new(unmet, json_string_value(each), json_true());
    /* The head is unsealed first, so that a run that is killed meanwhile leaves no index. */
    states->index = account_index_new(reader, &terms);
    save_progress(states);
    if (!reader->config.discovers_accounts)
        discovery_forget(reader);
    if (expected || reader->config.has_connected_accounts)
        take_deferred_states(&census);
    take_loaded_states(&census, keys);
    json_object_foreach (unmet, key, each) {
        AUTO_JSON json_t *state = json_object();

        follow(&census, key, state, true);
    }
    json_object_foreach (node_keys, key, each)
        if (!account_index_has_key(states->index, key)) {
            record_queue_state(reader->queue, key, NULL, false);
            json_object_del(reader->checkpoint, key);
        }
    /* States are lost, as when the checkpoint was copied without the deferred ones. */
    if (census.met < expected)
        discovery_forget(reader);
    if (!account_index_is_damaged(states->index))
        account_index_seal(states->index, selection);
    account_index_save(states->index, false);
}

void account_states_init(struct account_states *states, struct account_sync *platform)
{
    struct reader *reader = platform->account.reader;
    AUTO_JSON json_t *keys = loaded_keys(reader->checkpoint);
    int64_t selection = selection_of(&reader->config);

    *states = (struct account_states){.platform = platform, .reader = reader};
    states->index = json_array_size(keys) ? NULL : account_index_restore(reader, selection);
    if (!states->index)
        build_index(states, keys, selection);
}
