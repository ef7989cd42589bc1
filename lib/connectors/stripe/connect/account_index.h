/*
 * An entry for each connected account, in a tree of tallies. The top answers for all accounts, and
 * any one is found by reading a single path, so a run costs the same however many there are.
 *
 * Where states are deferred (see engine/source.h), the nodes are deferred states too, and only a
 * few leaves are in memory. The one state that each run loads is the head: the number of accounts,
 * and the terms of the tallies. Elsewhere the index is built for each run, and is never stored.
 *
 * The index can always be built again from the accounts' states. If part of it cannot be read, it
 * is damaged: the read fails, look-ups may give NULL, and the next run builds it again.
 *
 * An entry stays valid while its account is open, and otherwise until the next call.
 */
#pragma once

#include "connectors/stripe/connect/account_entry.h"
#include "connectors/stripe/core/reader.h"

/* An account's key is "@" and its id, and so has the first prefix. No id has a dot. */
#define ACCOUNT_KEY_PREFIX "@acct_"
#define ACCOUNT_INDEX_PREFIX ACCOUNT_KEY_PREFIX "index."
#define ACCOUNT_INDEX_HEAD "@accounts"

enum { ACCOUNTS_PER_LEAF = 16 };

struct account_index;

/*
 * Goes on with the stored index. NULL if there is none, or if it was sealed with another
 * `selection`. That is any number but 0 that stands for the accounts that the config asks for.
 */
struct account_index *account_index_restore(struct reader *reader, int64_t selection);
/* An empty index. Once saved it replaces the stored one, but is not restored until it is sealed. */
struct account_index *account_index_new(struct reader *reader, const struct account_terms *terms);
void account_index_seal(struct account_index *index, int64_t selection);
void account_index_free(struct account_index *index);
/* How many accounts the checkpoint's head says there are. */
size_t account_index_stored_count(const struct reader *reader);
/* Whether the key is one that this index stores a node under. */
bool account_index_has_key(const struct account_index *index, const char *key);

/* Other terms than the last have every leaf read, to make the tallies again. */
void account_index_set_terms(struct account_index *index, const struct account_terms *terms);
const struct account_tally *account_index_total(const struct account_index *index);

/* A slot that is not taken is damage. */
struct account_entry *account_index_at(struct account_index *index, size_t slot);
/* Finds only an entry that is in memory. */
struct account_entry *account_index_recall(struct account_index *index, const char *id);
/* The account that is to be opened first, unless that is after `now_ms`. */
struct account_entry *account_index_first_due(struct account_index *index,
                                              const struct account_openings *openings,
                                              int64_t now_ms);
/* The first account that counts towards this sum, from the slot `from` on; or NULL. */
struct account_entry *account_index_next(struct account_index *index, enum account_sum sum,
                                         size_t from);

struct account_entry *account_index_add(struct account_index *index, const char *id,
                                        const struct account_facts *facts);
/* Sets the entry's facts. Call it also after any other change to the entry. */
void account_index_update(struct account_index *index, struct account_entry *entry,
                          const struct account_facts *facts);
/* Queues what has changed, for one commit. With `with_next`, the next state joins that commit. */
void account_index_save(struct account_index *index, bool with_next);

void account_index_note_damage(struct account_index *index);
bool account_index_is_damaged(const struct account_index *index);
