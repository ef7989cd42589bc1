/*
 * Rows that no list shows, but that a selected stream refers to: inline prices, for one. Each id
 * that is seen is fetched unless it has a row or a tombstone. While its stream is loading, the id
 * waits in the checkpoint, since the list will probably bring it.
 */
#pragma once

#include "connectors/stripe/core/reader.h"

#define UNLISTED_DIGEST_MASK (((int64_t)1 << 48) - 1)

struct referenced {
    json_t *waiting;       /* by stream: the ids, as keys */
    json_t *unlisted;      /* by stream: see referenced_unlisted_digest */
    bool *is_loading;      /* by resource index; the backfill keeps it */
    uint64_t recent[1024]; /* hashes of ids that this run has seen */
};

void referenced_init(struct referenced *referenced, const struct reader *reader,
                     const json_t *state);
void referenced_release(struct referenced *referenced);
void referenced_save(const struct referenced *referenced, json_t *state);

/* Whether the pipeline fetches rows of `target` that rows of `resource` refer to. */
bool referenced_is_followed(const struct reader *reader, const struct resource *resource,
                            const struct resource *target);
/* Takes note of what a stored object refers to. */
void referenced_scan(struct account *account, const struct resource *resource, struct slice object);

/*
 * A row that no list shows looks like an archived one that was deleted with no event. So each
 * stream has a digest of the ids that Stripe is known to have and not to list, and a re-list asks
 * about such rows only if those that it has missed give another. A digest is a sum, from 0.
 */
int64_t referenced_digest_add(int64_t digest, const char *id);
int64_t referenced_unlisted_digest(const struct account *account, const struct resource *resource);
void referenced_adjust_digest(struct account *account, const struct resource *resource,
                              int64_t change);
/* Takes note of an object that was fetched because it had no row. */
void referenced_note_found(struct account *account, const struct resource *resource, const char *id,
                           struct slice object);

/* Fetches what has waited for a stream that is no longer loading. */
void referenced_flush(struct account *account);
