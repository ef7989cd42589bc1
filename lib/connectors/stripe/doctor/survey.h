/*
 * What a few requests have shown of one account's lists, and the queue that makes those requests.
 * Every request is a GET of a list, and none is sent beyond the survey's budget.
 */
#pragma once

#include "connectors/stripe/core/selection.h"
#include "connectors/stripe/doctor/row_count.h"
#include "connectors/stripe/http/client.h"

#include <sys/queue.h>

enum { PARENTS_KEPT = 12 };

/* From best to worst. */
enum access {
    ACCESS_READABLE,
    ACCESS_UNTRIED, /* there was no parent to ask about, or no budget */
    ACCESS_PRODUCT_OFF,
    ACCESS_REFUSED, /* for a reason that syncd does not know */
    ACCESS_DENIED,  /* the key lacks a permission */
    ACCESS_NO_ACCOUNT,
    ACCESS_FAILED, /* no answer, or none of use */
};

enum trial { TRIAL_NONE, TRIAL_HELD, TRIAL_BROKEN };

/* One pass of a top-level list. A list that `created` cannot bound is read by cursor. */
struct pass_sample {
    struct row_count count;
    char *cursor; /* of the next page, if it is read by cursor */
    int64_t rows, pages;
    bool has_ended;
};

/* What the sampled events say of the cost of following them. */
struct activity {
    json_t *versions; /* counts of events, by API version */
    char newest_version[48];
    double events, extra_polls, fetches, busy_spells;
};

struct sample {
    const struct resource *resource;
    bool is_wanted;
    int64_t gte, lt; /* for a top-level list, the range to count */
    double weight;   /* the requests that a load makes for each of its rows */

    enum access access;
    enum outcome outcome; /* of the refusal */
    long status;          /* likewise */
    char permission[64];  /* that the refusal names, or empty */

    json_t *ids;        /* as keys, of all rows that were seen */
    json_t *references; /* by stream and id: how many of those rows refer to it */
    int64_t rows_seen, pages;
    double page_seconds; /* the sum over `pages` */
    struct pass_sample *passes;

    bool lacks_times;        /* its first page has a row with no time, as some accounts are */
    bool has_crowded_second; /* a page ended in a second that may hold any number of rows */
    enum trial order, filter;
    char *witness; /* the id of a row with which to try the `created` filter; or NULL */
    int64_t witness_created;
    size_t witness_pass;

    /* For a child: */
    char *parents[PARENTS_KEPT];            /* a fair choice of ids; NULL where there are fewer */
    int64_t parents_seen, parents_eligible; /* the latter have this list */
    int64_t parents_read, requests;         /* the requests that a load would make for those */
    int64_t parents_refused;
    char *long_parent;        /* the id of one that embeds only the start of this list; or NULL */
    bool is_long_list_denied; /* the key lacks the permission for the rest */
};

struct query {
    struct sample *sample;
    struct buffer path;
    void (*take)(struct query *query, const struct reply *reply);
    void *context;
    size_t pass;
    int64_t gte, lt;
    const char *parent_id;
    const char *connected_id; /* in place of the survey's; or NULL */
    bool confirms_refusal;    /* a 400 may be transient, so ask once more */

    struct survey *survey;
    struct request request;
    double sent_at;
    bool is_done, is_repeated;
    TAILQ_ENTRY(query) link;
};

struct survey {
    const struct source_request *request;
    const struct stripe_config *config;
    const struct resources *resources;
    const struct selection *selections;
    struct client *client;
    const char *connected_id; /* NULL for the key's own account */
    int64_t now;              /* by Stripe's clock */
    int64_t last_request;     /* the client's count at which the budget is spent */
    struct sample *samples;   /* by resource index */
    struct activity activity;
    TAILQ_HEAD(, query) queries;
};

#define FOR_EACH_SAMPLE(each, survey)                                                              \
    for (struct sample * (each) = (survey)->samples;                                               \
         (each) < (survey)->samples + (survey)->resources->count; (each)++)

/* The members up to `connected_id` must be set. They are borrowed. */
void survey_init(struct survey *survey, int64_t budget);
void survey_release(struct survey *survey);
/* NULL if this version of the API has no such resource. */
struct sample *survey_find(const struct survey *survey, const char *name);
struct sample *survey_sample(const struct survey *survey, const struct resource *resource);

/* Queues a copy of the query, which takes its path. A query's `take` may add more. */
void survey_add(struct survey *survey, struct query query);
/* Sends the queue's requests. Those that the budget does not cover are dropped, with no `take`. */
void survey_run(struct survey *survey);
/* The budget, less the queries that are queued. */
int64_t survey_requests_left(const struct survey *survey);

enum access access_of_reply(const struct reply *reply);
/* Whether the list can be bounded by `created`, and its rows show that time. */
bool sample_has_times(const struct sample *sample);
/* Whether all rows of a top-level list have been seen. */
bool sample_is_complete(const struct sample *sample);
/* Whether a top-level list may have any number of rows beyond the estimate. */
bool sample_is_open(const struct sample *sample);
/* The estimated rows of one pass of a top-level list, or of all, that were created in a range. */
double sample_pass_rows(const struct sample *sample, size_t pass, int64_t gte, int64_t lt);
double sample_rows(const struct sample *sample, int64_t gte, int64_t lt);
