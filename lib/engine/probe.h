/*
 * A probe stands in for a run that would only poll and find nothing. It is a few HTTP requests,
 * with no catalog and no destination, so one event loop can make thousands at a time.
 *
 * A source offers probes in the last report of a `scheduled` run, as `probe`:
 *   cursor    an object that only the source reads, and that holds no secret
 *   streams   the names of those whose `synced_through` a quiet probe moves
 *   is_gate   the source did not answer the run, and the probe only finds out when it does again
 * The next run gets the latest cursor as its `probe_cursor`.
 */
#pragma once

#include "common/mapping.h"
#include "engine/rate_limiter.h"

#include <curl/curl.h>

enum probe_verdict {
    PROBE_QUIET,    /* nothing has changed */
    PROBE_NEWS,     /* only a run can tell what the answer means; this includes a refusal */
    PROBE_TROUBLE,  /* the same, but the source is failing, so the run may be slow */
    PROBE_SILENT,   /* no answer came */
    PROBE_DEFERRED, /* the rate limit left no room */
    PROBE_LOST,     /* the process that made it has died */
    PROBE_VERDICT_COUNT,
};

/* Zero is each member's default. */
struct probe_result {
    enum probe_verdict verdict;
    int64_t requests;
    const struct error *error; /* if silent */
    double next_in;            /* seconds until the next poll, if quiet; the wait, if deferred */

    /* If quiet. */
    const char *cursor; /* as JSON text */
    int64_t through;    /* Unix seconds; what a run would have reported as `synced_through` */
    bool is_last;       /* the next poll must be a run */
};

extern const char *const probe_verdict_names[];
extern const struct mapping probe_result_keys[];

/* None of these waits. */
struct probe_calls {
    /* The arguments must outlive the probe. */
    void *(*open)(const json_t *config, const json_t *cursor, struct rate_limiter *limiter);
    /*
     * Returns the next transfer, which the caller performs, and then calls this again with how it
     * `ended`. After the last, returns NULL and fills `result`, whose pointers last until `close`.
     * A probe that is deferred may be stepped again after its wait.
     */
    CURL *(*step)(void *probe, CURLcode ended, struct probe_result *result);
    /* No transfer may be under way. */
    void (*close)(void *probe);
};
