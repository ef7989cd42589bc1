/*
 * Requests to Stripe, many at once on one thread: within the budget, retried, and with Stripe's
 * clock read off their answers. Its user asks client_admit for each request that it could send, in
 * order of priority, sends those that are admitted, and then calls client_wait.
 */
#pragma once

#include "common/buffer.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/http/reply.h"
#include "engine/source.h"

struct client;
struct transfer;

/* What Stripe counts a request against. */
struct endpoint {
    const char *account_id;
    bool connected;          /* the account is not the key's own */
    const char *path;        /* a template, with no ids */
    enum answer_kind answer; /* one object under a list's path has a limit of its own */
};

/* Part of whatever wants the answer. Zeroed but for the first two fields, it is ready to send. */
struct request {
    /* Not called for a failure that will be retried: then the request is just admitted again. */
    void (*done)(void *owner, const struct reply *reply);
    void *owner;
    bool is_suspect; /* one like it was OUTCOME_BROKEN, so a failure needs no retry to be so too */

    struct transfer *transfer; /* while it is in flight */
    double not_before, failing_since, failed_at;
    int failures;
};

/* `patience` is the seconds for which a failing request is retried. */
struct client *client_new(const struct stripe_config *config, struct rate_limiter *limiter,
                          double retry_seconds);
/* No request may be in flight. */
void client_free(struct client *client);

/* Whether the request can go now. If so its token is taken, and it must be sent. */
bool client_admit(struct client *client, struct request *request, const struct endpoint *endpoint);
/* Whether the endpoint's tokens are going unused, so that one more chain of requests would help. */
bool client_has_slack(struct client *client, const struct endpoint *endpoint);
void client_send(struct client *client, struct request *request, const struct endpoint *endpoint,
                 const char *path);
/* Does nothing if it is not in flight. */
void client_cancel(struct client *client, struct request *request);
size_t client_in_flight(const struct client *client);

/* Makes the next client_wait return by this time on clock_monotonic(). */
void client_wake_at(struct client *client, double moment);
/* Waits for answers, which it hands on, or until a refused request can go or `feed` has news. */
void client_wait(struct client *client, struct record_queue *queue);

/* The stamp that a request sent now would get. 0 until a first answer has told the time. */
int64_t client_stamp(const struct client *client);
/* Whether that is at least `stamp`. If not, client_wait returns when it is. */
bool client_reaches(struct client *client, int64_t stamp);

/*
 * Whether some other request should be sent, to learn if Stripe is down or only fails on one. It
 * is true once for each time that this is in doubt.
 */
bool client_wants_health_check(struct client *client);
/* The last failure, once nothing has got through for too long and none is in flight; or NULL. */
const struct error *client_outage(const struct client *client);

struct client_counts {
    int64_t requests, throttled;
    const char *last_failure; /* the last failure, while nothing has succeeded since; or NULL */
};

struct client_counts client_counts(const struct client *client);

/* One request, awaited. The reply's body is in `storage`. `feed` may be NULL. */
struct call {
    struct endpoint endpoint;
    const char *path;
    const char *method;          /* NULL for GET */
    const char *form;            /* the body of a POST */
    const char *idempotency_key; /* or NULL */
    struct reply reply;
    struct buffer storage;
};

/* True if the outcome is OUTCOME_OK. Otherwise `error` is a copy of the reply's. */
bool client_call(struct client *client, struct call *call, struct record_queue *queue,
                 struct error *error);
