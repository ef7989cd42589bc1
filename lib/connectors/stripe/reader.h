/* One read of the Stripe source: what all its parts share. */
#pragma once

#include "connectors/stripe/client.h"
#include "connectors/stripe/resource.h"

#define NO_BOUND INT64_MAX

/* What the pipeline wants of one resource. */
struct choice {
    const struct stream *stream; /* NULL if it is not selected */
    int64_t gte, lt;             /* on `created`; for a child, on its top-level parent's */
    int64_t limit;               /* or NO_BOUND */
    bool skips_backfill, full_refresh;
    bool always_fetches; /* no event's payload will do */
    json_t *expand;      /* its own fields, and those that the resource always asks for */
    char shape[17];      /* a digest of all that makes stored rows out of date when it changes */
};

struct reader {
    const struct source_request *request;
    const json_t *config;
    struct record_queue *queue;
    struct client *client;
    const struct resources *resources;
    struct choice *choices;         /* by resource index */
    const struct resource *price;   /* or NULL */
    const struct account *platform; /* the key's own */
    bool polls;
    bool only_events; /* it applies pushed or replayed events, and lists nothing */
    bool goes_on;     /* there is waiting or a long load, so what falls due meanwhile is done too */
    const struct relist_request *job; /* the resync or verify that is under way; or NULL */
    int64_t poll_by_ms; /* it wants a poll of each account at this time, by this machine's clock */
    int64_t skew;       /* of Stripe's clock from this machine's, when it was last known */
    json_t *serials;    /* by member's key: which load of that stream is the current one */

    int64_t change_reads; /* the requests that changes have caused in this run */

    bool report_is_stale;
    /* The first failure. Unless it is fatal, what does not depend on the failed request goes on. */
    bool failed, fatal;
    struct error error;
};

void reader_init(struct reader *reader, const struct source_request *request,
                 const struct resources *resources);
void reader_release(struct reader *reader);

/* Nothing is wanted of a NULL resource. */
const struct choice *reader_choice(const struct reader *reader, const struct resource *resource);
/* Stripe's time, or before its first answer a guess. Only for timing retries and runs. */
int64_t reader_now(const struct reader *reader);
void reader_fail(struct reader *reader, const struct error *error, bool fatal);

/* NULL gives NULL. */
const char *relist_id(const struct relist_request *relist);
