#include "connectors/stripe/connect/index_node.h"

#include "common/json.h"

#include <assert.h>
#include <sys/param.h>

enum { LEAVES_KEPT = 24 };
static_assert(FANOUT <= 16, "a branch has 16 bits for its leaf's entries");

size_t node_span(int level)
{
    return level ? FANOUT * node_span(level - 1) : FANOUT;
}

char *node_key(int level, size_t number)
{
    return xasprintf(ACCOUNT_INDEX_PREFIX "%d.%zu", level, number);
}

size_t node_child_for(const struct index_node *parent, size_t slot)
{
    return slot / node_span(parent->level - 1) - parent->number * FANOUT;
}

static struct index_node *node_new(struct index_nodes *nodes, struct index_node *parent,
                                   size_t child)
{
    struct index_node *node = xmalloc(sizeof *node);

    *node = (struct index_node){.level = TOP_LEVEL, .parent = parent};
    if (!parent)
        return node;
    node->level = parent->level - 1;
    node->number = parent->number * FANOUT + child;
    parent->branches[child].node = node;
    if (!node->level) {
        node->entries = xcalloc(FANOUT, sizeof *node->entries);
        TAILQ_INSERT_TAIL(&nodes->leaves, node, in_use);
        nodes->leaf_count++;
    }
    return node;
}

static void free_leaf(struct index_nodes *nodes, struct index_node *leaf)
{
    struct index_branch *branch = &leaf->parent->branches[leaf->number % FANOUT];

    branch->node = NULL;
    branch->visited = branch->given_up = 0;
    for (size_t i = 0; i < leaf->count; i++) {
        struct account_entry *entry = &leaf->entries[i];

        assert(!entry->open);
        branch->visited |= (uint16_t)(entry->visited << i);
        branch->given_up |= (uint16_t)(entry->given_up << i);
        json_object_del(nodes->slots_by_id, entry->id);
        json_decref(entry->stored);
        free(entry->id);
    }
    TAILQ_REMOVE(&nodes->leaves, leaf, in_use);
    nodes->leaf_count--;
    free(leaf->entries);
    free(leaf);
}

static void free_node(struct index_nodes *nodes, struct index_node *node)
{
    if (!node->level) {
        free_leaf(nodes, node);
        return;
    }
    for (size_t i = 0; i < node->count; i++)
        if (node->branches[i].node)
            free_node(nodes, node->branches[i].node);
    free(node->branches);
    free(node);
}

void nodes_init(struct index_nodes *nodes, struct record_queue *queue)
{
    *nodes = (struct index_nodes){.queue = queue, .slots_by_id = json_object()};
    TAILQ_INIT(&nodes->leaves);
    nodes->top = node_new(nodes, NULL, 0);
}

void nodes_release(struct index_nodes *nodes)
{
    free_node(nodes, nodes->top);
    json_decref(nodes->slots_by_id);
}

static bool read_entries(struct index_nodes *nodes, struct index_node *leaf, const json_t *rows)
{
    const struct index_branch *branch = &leaf->parent->branches[leaf->number % FANOUT];

    while (leaf->count < json_array_size(rows)) {
        size_t i = leaf->count;
        struct account_entry *entry = &leaf->entries[i];

        if (!account_entry_read(entry, json_array_get(rows, i)))
            return false;
        if (json_object_get(nodes->slots_by_id, entry->id)) {
            free(entry->id);
            return false;
        }
        entry->slot = leaf->number * FANOUT + leaf->count++;
        entry->visited = branch->visited >> i & 1;
        entry->given_up = branch->given_up >> i & 1;
        json_object_set_new(nodes->slots_by_id, entry->id, json_integer((json_int_t)entry->slot));
    }
    return true;
}

static bool read_branches(struct index_node *node, const json_t *rows)
{
    node->branches = xcalloc(json_array_size(rows), sizeof *node->branches);
    for (; node->count < json_array_size(rows); node->count++)
        if (!account_tally_read(&node->branches[node->count].tally,
                                json_array_get(rows, node->count)))
            return false;
    return true;
}

/* Fills an empty node from an object of states by key. */
static bool read_node(struct index_nodes *nodes, struct index_node *node, const json_t *states)
{
    AUTO_FREE char *key = node_key(node->level, node->number);
    AUTO_JSON json_t *rows = json_loads(json_text_or(states, key, ""), 0, NULL);
    size_t span = node_span(node->level);
    size_t slots = node->parent ? MIN(nodes->slots - node->number * span, span) : nodes->slots;

    return json_array_size(rows) == howmany(slots, span / FANOUT) &&
           (node->level ? read_branches(node, rows) : read_entries(nodes, node, rows));
}

static bool read_child(struct index_nodes *nodes, struct index_node *parent, size_t child,
                       const json_t *states)
{
    if (parent->branches[child].node || read_node(nodes, node_new(nodes, parent, child), states))
        return true;
    free_node(nodes, parent->branches[child].node);
    parent->branches[child].node = NULL;
    return false;
}

static void add_key(json_t *keys, int level, size_t number)
{
    AUTO_FREE char *key = node_key(level, number);

    json_array_append_new(keys, json_string(key));
}

static json_t *read_keys(const struct index_nodes *nodes, const json_t *keys)
{
    return json_array_size(keys)
               ? record_queue_read_states(nodes->queue, &(struct state_query){.keys = keys})
               : NULL;
}

bool nodes_read_top(struct index_nodes *nodes, size_t slots)
{
    AUTO_JSON json_t *keys = json_array();

    nodes->slots = slots;
    if (slots)
        add_key(keys, TOP_LEVEL, 0);

    AUTO_JSON json_t *states = read_keys(nodes, keys);

    return read_node(nodes, nodes->top, states);
}

bool nodes_read_children(struct index_nodes *nodes, struct index_node *parent)
{
    AUTO_JSON json_t *keys = json_array();

    for (size_t i = 0; i < parent->count; i++)
        if (!parent->branches[i].node)
            add_key(keys, parent->level - 1, parent->number * FANOUT + i);

    AUTO_JSON json_t *states = read_keys(nodes, keys);

    for (size_t i = 0; i < parent->count; i++)
        if (!read_child(nodes, parent, i, states))
            return false;
    return true;
}

struct index_node *nodes_leaf(struct index_nodes *nodes, size_t slot)
{
    struct index_node *node = nodes->top;
    AUTO_JSON json_t *keys = json_array();

    assert(slot < nodes->slots);
    while (node->level && node->branches[node_child_for(node, slot)].node)
        node = node->branches[node_child_for(node, slot)].node;
    for (int level = 0; level < node->level; level++)
        add_key(keys, level, slot / node_span(level));

    AUTO_JSON json_t *states = read_keys(nodes, keys);

    for (; node->level; node = node->branches[node_child_for(node, slot)].node)
        if (!read_child(nodes, node, node_child_for(node, slot), states))
            return NULL;
    TAILQ_REMOVE(&nodes->leaves, node, in_use);
    TAILQ_INSERT_TAIL(&nodes->leaves, node, in_use);
    return node;
}

struct index_node *nodes_append(struct index_nodes *nodes, const char *id)
{
    size_t slot = nodes->slots++;
    struct index_node *node = nodes->top;

    while (node->level) {
        size_t child = node_child_for(node, slot);

        assert(child <= node->count && (node->branches || !node->count));
        if (child == node->count) {
            node->branches = xreallocarray(node->branches, ++node->count, sizeof *node->branches);
            node->branches[child] = (struct index_branch){.tally = account_tally_empty()};
            node_new(nodes, node, child);
        }
        node = node->branches[child].node;
    }
    node->entries[node->count++] = (struct account_entry){.id = xstrdup(id), .slot = slot};
    json_object_set_new(nodes->slots_by_id, id, json_integer((json_int_t)slot));
    return node;
}

static bool is_needed(const struct index_node *leaf)
{
    for (size_t i = 0; i < leaf->count; i++)
        if (leaf->entries[i].open)
            return true;
    return leaf->is_changed;
}

void nodes_trim(struct index_nodes *nodes)
{
    for (struct index_node *leaf = TAILQ_FIRST(&nodes->leaves), *next;
         leaf && nodes->leaf_count > LEAVES_KEPT; leaf = next) {
        next = TAILQ_NEXT(leaf, in_use);
        /* The last may be in the caller's hands. */
        if (next && !is_needed(leaf))
            free_leaf(nodes, leaf);
    }
}

void nodes_mark_changed(struct index_nodes *nodes, struct index_node *node)
{
    if (!node->is_changed)
        SLIST_INSERT_HEAD(&nodes->changed, node, changed);
    node->is_changed = true;
}

void nodes_take_changes(struct index_nodes *nodes, json_t *states)
{
    for (struct index_node *node; (node = SLIST_FIRST(&nodes->changed));) {
        AUTO_FREE char *key = node_key(node->level, node->number);
        AUTO_BUFFER struct buffer text = {0};

        for (size_t i = 0; i < node->count; i++) {
            buffer_add_char(&text, i ? ',' : '[');
            if (node->level)
                account_tally_write(&node->branches[i].tally, &text);
            else
                account_entry_write(&node->entries[i], &text);
        }
        buffer_add_char(&text, ']');
        json_object_set_new(states, key, json_string(text.data));
        SLIST_REMOVE_HEAD(&nodes->changed, changed);
        node->is_changed = false;
    }
}
