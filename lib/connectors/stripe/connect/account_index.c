#include "connectors/stripe/connect/account_index.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/connect/index_node.h"

#include <string.h>
#include <sys/param.h>

struct account_index {
    struct reader *reader;
    struct index_nodes nodes;
    struct account_terms terms;
    struct account_tally total;
    int64_t selection;    /* 0 until it is sealed, and once it is damaged */
    size_t earlier_count; /* of the index that this one is to replace */
    bool is_stored, is_damaged;
};

static const json_t *stored_head(const struct reader *reader)
{
    return json_object_get(reader->checkpoint, ACCOUNT_INDEX_HEAD);
}

size_t account_index_stored_count(const struct reader *reader)
{
    return (size_t)MAX(json_int_or(stored_head(reader), "count", 0), 0);
}

struct account_index *account_index_new(struct reader *reader, const struct account_terms *terms)
{
    struct account_index *index = xmalloc(sizeof *index);

    *index = (struct account_index){
        .reader = reader,
        .terms = *terms,
        .total = account_tally_empty(),
        .earlier_count = account_index_stored_count(reader),
        .is_stored = record_queue_defers_states(reader->queue),
    };
    nodes_init(&index->nodes, reader->queue);
    return index;
}

void account_index_seal(struct account_index *index, int64_t selection)
{
    index->selection = selection;
    index->earlier_count = 0;
}

void account_index_free(struct account_index *index)
{
    if (index)
        nodes_release(&index->nodes);
    free(index);
}

static struct account_tally tally_of_child(const struct account_index *index,
                                           const struct index_node *node, size_t child)
{
    return node->level ? node->branches[child].tally
                       : account_tally_of(&node->entries[child], &index->terms);
}

static struct account_tally tally_of_node(const struct account_index *index,
                                          const struct index_node *node)
{
    struct account_tally total = account_tally_empty();

    for (size_t i = 0; i < node->count; i++) {
        struct account_tally part = tally_of_child(index, node, i);

        account_tally_add(&total, &part);
    }
    return total;
}

struct account_index *account_index_restore(struct reader *reader, int64_t selection)
{
    const json_t *head = stored_head(reader);

    if (!record_queue_defers_states(reader->queue) ||
        json_int_or(head, "selection", 0) != selection)
        return NULL;

    struct account_index *index =
        account_index_new(reader, &(struct account_terms){
                                      .serial = json_int_or(head, "serial", 0),
                                      .scan = json_int_or(head, "look", 0),
                                      .retries = json_int_or(head, "retries", 0),
                                      .relist = json_int_or(head, "job", 0),
                                      .poll_by_ms = json_int_or(head, "poll_by_ms", 0),
                                  });

    if (!nodes_read_top(&index->nodes, index->earlier_count)) {
        account_index_free(index);
        return NULL;
    }
    index->total = tally_of_node(index, index->nodes.top);
    account_index_seal(index, selection);
    return index;
}

bool account_index_has_key(const struct account_index *index, const char *key)
{
    size_t number = strtoull(strrchr(key, '.') ? strrchr(key, '.') + 1 : "", NULL, 10);

    for (int level = 0; index->is_stored && level <= TOP_LEVEL; level++) {
        AUTO_FREE char *own = node_key(level, number);

        if (text_equal(key, own))
            return number < howmany(index->nodes.slots, node_span(level)) &&
                   (level < TOP_LEVEL || !number);
    }
    return false;
}

/* NULL for a pipeline that follows no accounts, which then stores nothing. */
static json_t *head_of(const struct account_index *index)
{
    size_t count = MAX(index->nodes.slots, index->earlier_count);
    json_t *head;

    if (!index->is_stored || (!count && !index->reader->config.has_connected_accounts))
        return NULL;
    head = json_pack("{sI}", "count", (json_int_t)count);
    json_set_nonzero(head, "selection", index->selection);
    json_set_nonzero(head, "serial", index->terms.serial);
    json_set_nonzero(head, "look", index->terms.scan);
    json_set_nonzero(head, "retries", index->terms.retries);
    json_set_nonzero(head, "job", index->terms.relist);
    json_set_nonzero(head, "poll_by_ms", index->terms.poll_by_ms);
    return head;
}

void account_index_save(struct account_index *index, bool with_next)
{
    AUTO_JSON json_t *head = head_of(index);
    AUTO_JSON json_t *states = json_object();
    const json_t *stored = stored_head(index->reader);
    const char *key;
    json_t *state;

    if ((head || stored) && !json_equal(head, stored)) {
        json_object_set_new(states, ACCOUNT_INDEX_HEAD, head ? json_deep_copy(head) : json_null());
        json_object_del(index->reader->checkpoint, ACCOUNT_INDEX_HEAD);
        json_object_set(index->reader->checkpoint, ACCOUNT_INDEX_HEAD, head);
    }
    nodes_take_changes(&index->nodes, states);

    size_t left = json_object_size(states);

    json_object_foreach (states, key, state)
        record_queue_state(index->reader->queue, key, json_incref(state), --left || with_next);
}

/*
 * The head loses its selection with the next save, and every run ends with one. A writer that has
 * failed also leads here, but then nothing is saved, and the run fails with the writer's error.
 */
void account_index_note_damage(struct account_index *index)
{
    struct error error;

    index->is_damaged = true;
    index->selection = 0;
    error_set(&error, ERROR_TRANSIENT, "bad_checkpoint",
              "the checkpoint's index of connected accounts does not match their states");
    error_hint(&error, "the next run builds it again");
    reader_fail(index->reader, &error, true);
}

bool account_index_is_damaged(const struct account_index *index)
{
    return index->is_damaged;
}

const struct account_tally *account_index_total(const struct account_index *index)
{
    return &index->total;
}

static void mark_changed(struct account_index *index, struct index_node *node)
{
    if (index->is_stored)
        nodes_mark_changed(&index->nodes, node);
}

static void trim(struct account_index *index)
{
    if (index->is_stored)
        nodes_trim(&index->nodes);
}

/* Gives the node's tally to its parent. */
static void pass_up(struct account_index *index, struct index_node *node)
{
    struct index_node *parent = node->parent;
    struct account_tally tally = tally_of_node(index, node);
    struct account_tally *held =
        parent ? &parent->branches[node->number - parent->number * FANOUT].tally : &index->total;

    if (parent && account_tallies_differ(held, &tally))
        mark_changed(index, parent);
    *held = tally;
}

static bool tally_again(struct account_index *index, struct index_node *node)
{
    if (node->level && !nodes_read_children(&index->nodes, node))
        return false;
    for (size_t i = 0; node->level && i < node->count; i++)
        if (!tally_again(index, node->branches[i].node))
            return false;
    pass_up(index, node);
    if (node->level)
        trim(index);
    return true;
}

void account_index_set_terms(struct account_index *index, const struct account_terms *terms)
{
    if (memcmp(terms, &index->terms, sizeof *terms) == 0)
        return;
    index->terms = *terms;
    if (!tally_again(index, index->nodes.top))
        account_index_note_damage(index);
}

struct account_entry *account_index_at(struct account_index *index, size_t slot)
{
    struct index_node *leaf = slot < index->nodes.slots ? nodes_leaf(&index->nodes, slot) : NULL;

    if (!leaf) {
        account_index_note_damage(index);
        return NULL;
    }
    trim(index);
    return &leaf->entries[slot % FANOUT];
}

struct account_entry *account_index_recall(struct account_index *index, const char *id)
{
    const json_t *slot = json_object_get(index->nodes.slots_by_id, id);

    return slot ? account_index_at(index, (size_t)json_integer_value(slot)) : NULL;
}

/* Rates a tally for a search. The lowest rating wins, and NO_BOUND never does. */
typedef int64_t tally_rating(const struct account_tally *tally, const void *context);

/* The best entry below the node. Children that end before the slot `from` are passed over. */
static struct account_entry *search(struct account_index *index, struct index_node *node,
                                    tally_rating *rate, const void *context, size_t from)
{
    size_t span = node_span(node->level) / FANOUT, first = node->number * FANOUT;
    size_t best = 0;
    int64_t lowest = NO_BOUND;

    for (size_t i = 0; i < node->count; i++) {
        struct account_tally tally = tally_of_child(index, node, i);
        int64_t rating = (first + i + 1) * span > from ? rate(&tally, context) : NO_BOUND;

        if (rating < lowest) {
            lowest = rating;
            best = i;
        }
    }
    if (lowest == NO_BOUND)
        return NULL;

    size_t slot = (first + best) * span;

    if (!node->level)
        return account_index_at(index, slot);
    if (!node->branches[best].node)
        account_index_at(index, MAX(slot, from));
    if (!node->branches[best].node || index->is_damaged)
        return NULL;
    /* What the child's tally has counted may all lie before `from`. */
    return search(index, node->branches[best].node, rate, context, from)
               ?: index->is_damaged ? NULL
                                    : search(index, node, rate, context, slot + span);
}

static int64_t rate_by_opening(const struct account_tally *tally, const void *openings)
{
    return account_tally_opens_at(tally, openings);
}

struct account_entry *account_index_first_due(struct account_index *index,
                                              const struct account_openings *openings,
                                              int64_t now_ms)
{
    if (index->is_damaged || account_tally_opens_at(&index->total, openings) > now_ms)
        return NULL;

    struct account_entry *entry = search(index, index->nodes.top, rate_by_opening, openings, 0);
    struct account_tally own =
        entry ? account_tally_of(entry, &index->terms) : account_tally_empty();

    if (account_tally_opens_at(&own, openings) <= now_ms)
        return entry;
    account_index_note_damage(index);
    return NULL;
}

static int64_t rate_by_sum(const struct account_tally *tally, const void *sum)
{
    return tally->sums[*(const enum account_sum *)sum] ? 0 : NO_BOUND;
}

struct account_entry *account_index_next(struct account_index *index, enum account_sum sum,
                                         size_t from)
{
    return from < index->nodes.slots ? search(index, index->nodes.top, rate_by_sum, &sum, from)
                                     : NULL;
}

void account_index_update(struct account_index *index, struct account_entry *entry,
                          const struct account_facts *facts)
{
    struct index_node *leaf = nodes_leaf(&index->nodes, entry->slot);

    if (memcmp(facts, &entry->facts, sizeof *facts) != 0) {
        entry->facts = *facts;
        mark_changed(index, leaf);
    }
    for (struct index_node *node = leaf; node; node = node->parent)
        pass_up(index, node);
}

struct account_entry *account_index_add(struct account_index *index, const char *id,
                                        const struct account_facts *facts)
{
    if (index->nodes.slots && !account_index_at(index, index->nodes.slots - 1))
        return NULL;

    struct index_node *leaf = nodes_append(&index->nodes, id);
    struct account_entry *entry = &leaf->entries[leaf->count - 1];

    mark_changed(index, leaf);
    account_index_update(index, entry, facts);
    return entry;
}
