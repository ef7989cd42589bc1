/*
 * The nodes of the account index, and their way to and from the destination. Only account_index.c
 * uses this.
 *
 * Accounts take slots in the order in which they are found. A leaf has the entries of FANOUT slots,
 * and every other node has a tally for each of its children. Only the top may have more than FANOUT
 * children, so a slot's path follows from its number, and no node is ever split.
 */
#pragma once

#include "connectors/stripe/connect/account_index.h"

#include <sys/queue.h>

enum { FANOUT = ACCOUNTS_PER_LEAF, TOP_LEVEL = 3 };

struct index_branch {
    struct account_tally tally;
    struct index_node *node;    /* NULL unless it is in memory */
    uint16_t visited, given_up; /* a bit for each entry of a leaf that has been dropped */
};

struct index_node {
    int level;     /* 0 for a leaf */
    size_t number; /* among the nodes of its level */
    size_t count;  /* of entries or branches */
    bool is_changed;
    struct index_node *parent;
    struct account_entry *entries;  /* of a leaf; they never move */
    struct index_branch *branches;  /* of any other node */
    TAILQ_ENTRY(index_node) in_use; /* of a leaf */
    SLIST_ENTRY(index_node) changed;
};

struct index_nodes {
    struct record_queue *queue;
    size_t slots;                    /* that are taken */
    struct index_node *top;          /* it and all others but leaves stay in memory once read */
    TAILQ_HEAD(, index_node) leaves; /* the least recently used first */
    size_t leaf_count;
    json_t *slots_by_id; /* of the entries in memory */
    SLIST_HEAD(, index_node) changed;
};

/* Starts with an empty top. `nodes` must not move afterwards. */
void nodes_init(struct index_nodes *nodes, struct record_queue *queue);
void nodes_release(struct index_nodes *nodes);

/* How many slots a node of this level covers, unless it is the top. */
size_t node_span(int level);
char *node_key(int level, size_t number);
/* Which child of `parent` covers the slot. */
size_t node_child_for(const struct index_node *parent, size_t slot);

/* These three fail if a node is missing or makes no sense, or if the writer has failed. */
bool nodes_read_top(struct index_nodes *nodes, size_t slots) MUST_CHECK;
bool nodes_read_children(struct index_nodes *nodes, struct index_node *parent) MUST_CHECK;
/* Reads the path to a slot that is taken, in one query. NULL on failure. */
struct index_node *nodes_leaf(struct index_nodes *nodes, size_t slot);
/* Takes the next slot. The path to the last one must be in memory. Returns the leaf. */
struct index_node *nodes_append(struct index_nodes *nodes, const char *id);
/* Drops the leaves that were used longest ago, unless they are changed or have an open account. */
void nodes_trim(struct index_nodes *nodes);

void nodes_mark_changed(struct index_nodes *nodes, struct index_node *node);
/* Adds the changed nodes to an object of states by key. They then count as unchanged. */
void nodes_take_changes(struct index_nodes *nodes, json_t *states);
