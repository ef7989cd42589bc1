/*
 * The changes of one account that are known and not yet stored: the types that the change_*.c files
 * share. change.h adds to them, change_fetch.h works them off, and change_state.h saves them.
 */
#pragma once

#include "connectors/stripe/core/account.h"
#include "connectors/stripe/core/fetch_plan.h"

/* Past this many entries the densest collapse into ranges, and at twice as many, input waits. */
enum { DIRTY_LIMIT = 16000 };

/* A fresh change goes before a backlog, so each stream keeps the two apart. */
enum lane_kind { LANE_NEWS, LANE_BACKLOG, LANE_COUNT };

struct lane_chain {
    struct chain chain; /* first, so that a pointer to it is one to the whole */
    struct lane *lane;
    struct request request;
};

struct lane {
    struct dirty_stream *stream;
    struct dirty_set set;
    struct chain *chains[MOST_CHAINS]; /* each in a struct lane_chain, which the lane owns */
    size_t chain_count;

    /* The questions to the destination about the entries with LOOKUP_ASKED. */
    int64_t tickets[8]; /* the first is for `created`, and may be 0; the rest are for stamps */
    size_t ticket_count;
    json_t *stamps; /* by id: the lowest in the answers so far */
};

/* Objects created in this span have changed, and their ids are not kept. */
struct dirty_range {
    TAILQ_ENTRY(dirty_range) link;
    struct dirty_stream *stream;
    struct span span;
    int64_t at, through; /* as in struct dirty */
    bool has_started;    /* so it takes in no change after `at` */
    struct request request;
};

struct dirty_stream {
    TAILQ_ENTRY(dirty_stream) link;
    struct changes *changes;
    const struct resource *resource;
    struct lane lanes[LANE_COUNT];
    TAILQ_HEAD(, dirty_range) ranges;
    size_t range_count;

    struct list_shape shape;
    /* While more changes are expected, the backlog is listed only where pages are full of them. */
    bool pages_are_full;
    size_t next_probe; /* the size of the backlog at which a page finds that out */
    uint64_t grew_at;  /* the `event_pages` when its backlog last grew */
    bool given_up;     /* for this run */
};

/* Entries that are saved together. */
struct chunk {
    TAILQ_ENTRY(chunk) link;
    TAILQ_HEAD(, dirty) entries;
    size_t count, saved_count;
    int64_t number; /* in its checkpoint key */
};

struct changes {
    struct account *account;
    TAILQ_HEAD(, dirty_stream) streams; /* owned, with their entries */
    size_t count;                       /* of entries */
    uint64_t serial;                    /* of the newest change */
    unsigned turn;

    struct chunk open; /* takes new entries, and is saved in the account's own state */
    TAILQ_HEAD(, chunk) sealed;

    /* Whoever applies events sets these. */
    enum lane_kind lane;  /* for the changes that are noted now */
    double events_ahead;  /* about how many a long poll has yet to read; 0 if there is none */
    uint64_t event_pages; /* that this run has read */
    double pushes_end_at; /* old pushed events are coming until then, on clock_monotonic() */
};

struct changes *changes_new(struct account *account);
void changes_free(struct changes *changes);
/* Made if need be. */
struct dirty_stream *changes_stream(struct changes *changes, const struct resource *resource);
/* Takes the entry, and merges it with any for the same object. */
void changes_add(struct changes *changes, struct dirty *entry, enum lane_kind kind);
/* Whether all accounts together have more entries than this, and this one has its share in that. */
bool changes_exceed(const struct changes *changes, size_t limit);
/* The lowest `through` of the changes that lead to the resource's rows, or to any if it is NULL. */
int64_t changes_through(const struct changes *changes, const struct resource *resource);

/* Frees the entry. */
void lane_remove(struct lane *lane, struct dirty *entry);
/* Has the entry saved again, in the open chunk. */
void changes_touch(struct changes *changes, struct dirty *entry);
void lane_end_chain(struct lane *lane, size_t index);
/* Takes the span. */
struct dirty_range *stream_add_range(struct dirty_stream *stream, struct span span, int64_t at,
                                     int64_t through);
void stream_end_range(struct dirty_stream *stream, struct dirty_range *range);
/* Forgets all its changes. */
void stream_clear(struct dirty_stream *stream);
bool stream_is_clean(const struct dirty_stream *stream);
