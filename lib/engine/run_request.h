/*
 * What one run of the engine is asked to do. Zero is each member's default. The struct owns
 * nothing: its strings and JSON must outlive the run.
 */
#pragma once

#include "common/arena.h"

#include <stdint.h>

enum operation {
    OPERATION_SYNC,
    OPERATION_READ,  /* a sync with no destination */
    OPERATION_WRITE, /* a sync with no source */
    OPERATION_CHECK,
    OPERATION_DISCOVER,
    OPERATION_SETUP,
    OPERATION_TEARDOWN,
    OPERATION_ERASE, /* see erasure.h */
    OPERATION_EXPORT,
    OPERATION_DIAGNOSE, /* see finding.h */
    OPERATION_SPEC,     /* has no pipeline; sends a `spec` for each of `types` that can be asked */
};

enum run_sides { RUN_BOTH_SIDES, RUN_SOURCE_ONLY, RUN_DESTINATION_ONLY };

extern const char *const operation_names[], *const run_side_names[];

/*
 * A relist, which is a resync or a verify: the source lists its objects again, beside its usual
 * work. Every run must be given the same request until the relist is done; a run without it
 * abandons the relist.
 */
struct relist_request {
    const char *id;  /* unique to this relist; NULL if the run has none */
    json_t *streams; /* an array of names, or NULL for all */
    bool has_range;  /* only objects that were created in this range */
    int64_t gte, lt; /* `lt` is 0 if the range has no end */
    bool compares;   /* write nothing, but compare with the stored rows */
    bool repairs;    /* and write what differs */
    bool is_owed;    /* queued by the daemon, to make up for lost events */
};

struct run_request {
    enum operation operation;
    enum run_sides only; /* for check, setup, teardown and spec */
    json_t *pipeline; /* valid, with credentials filled in; a side that is not run may be absent */
    /* A configured catalog, in place of the pipeline's streams. Its `additions` are in wire.h. */
    json_t *catalog;
    json_t *types;
    /* An array of JSON texts: the messages of a write, or else events to apply without polling. */
    json_t *inputs;
    bool replays; /* apply the source's events since `replay_after` again, and list nothing */
    int64_t replay_after;
    int64_t rewind_to; /* an earlier event cursor to go on from, beside all usual work; or 0 */
    bool child_sets;   /* read: send `child_set` messages too */

    /*
     * The sync state. A checkpoint in the destination wins, since it was committed with the rows,
     * unless `trust_state` is set. A state that has `handed_in` was saved elsewhere: it counts
     * while the destination has no checkpoint, for the streams that have rows.
     */
    json_t *state;
    bool trust_state;
    bool reset_state;   /* start from nothing */
    bool no_state;      /* neither read nor write a checkpoint in the destination */
    const char *run_id; /* runs with one id add up their progress */

    double time_limit, soft_time_limit; /* seconds */
    int64_t state_limit;
    double linger; /* seconds to wait for more input before ending */
    bool follow;   /* wait for ever */
    /* The caller starts the next run when `next_run_in` says, so this run does only what is due. */
    bool scheduled;
    bool retry_streams; /* with `scheduled`: try owed work and skipped streams now */
    bool pushed;        /* started for pushed events: make no request that is not due */
    /* What probes have found since the last run, and at what cost; see probe.h. */
    const char *probe_cursor;
    int64_t probe_requests;
    struct relist_request relist;
    bool fails_with_relist; /* unless it finishes with no difference */
    bool shares_rate_limit; /* with other runs into the same destination */

    bool alter_tables;     /* setup: wait for tables in use, and fill their new columns now */
    bool drop_data;        /* teardown: delete the pipeline's rows */
    const char *spared_id; /* teardown: leave the destination alone if it holds this id */
    const char *erased_id; /* erase: the customer */

    const char *export_to;  /* export: a folder, or s3://bucket/prefix */
    json_t *export_streams; /* export: an array of names, or NULL for all */

    int64_t epoch; /* fences off writers with a lower one; 0 takes the next one */
    /*
     * With `inputs` and `no_state`, into a SQL database: share the epoch of the pipeline's latest
     * run, which may be under way, in place of fencing it off.
     */
    bool joins;
    const char *store_id; /* of the daemon that starts the run */
    bool yields;          /* fail with "another_writer" if the last writer had another store */
    double lease;         /* seconds after which a frozen run loses its locks in the destination */
    bool short_waits;     /* the destination may time out early, since a retry follows a failure */
    bool tells_commits;   /* send `commits` messages */
    bool checkpoints;     /* send `checkpoint` in place of `source_state` and `stream_status` */

    /* If set, the run borrows its connections to the destination; see lanes.h. */
    const char *lane, *lane_destination;
};

/* The request borrows from the JSON. */
void run_request_parse(struct run_request *request, const json_t *json);
json_t *run_request_render(const struct run_request *request);
/* A copy that lives as long as the arena. */
struct run_request run_request_copy(const struct run_request *request, struct arena *arena);

/* Likewise for a relist, in the form that the store keeps and the API shows. */
void relist_request_parse(struct relist_request *relist, const json_t *json);
json_t *relist_request_render(const struct relist_request *relist);
