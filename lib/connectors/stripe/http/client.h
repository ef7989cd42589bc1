/*
 * The HTTP client for Stripe: concurrent requests on one thread, with rate limiting and retries. It
 * also tracks Stripe's clock from the responses. The caller offers each possible request to
 * client_admit in order of priority, sends those that are admitted, and then calls client_wait.
 * Every failure reaches the caller as a reply with an outcome and an error.
 */
#pragma once

#include "common/buffer.h"
#include "connectors/stripe/http/endpoint.h"
#include "engine/source.h"

#include <curl/curl.h>

struct client;
struct transfer;

/* Embedded in whatever needs the response. Start zeroed, and set `done` and `owner` to send. */
struct request {
    /* Not called for a failure that will be retried: the caller just offers the request again. */
    void (*done)(void *owner, const struct reply *reply);
    void *owner;
    bool is_suspect;  /* a similar request was OUTCOME_BROKEN, so do not retry to confirm */
    bool is_for_walk; /* its answer leads to a state that counts against the run's limit */

    struct transfer *transfer; /* while it is in flight */
    double not_before, failing_since, failed_at;
    int failures;
};

/* A failing request is retried for `retry_seconds`. The client copies `config`. */
struct client *client_new(const struct stripe_config *config, struct rate_limiter *limiter,
                          double retry_seconds);
/*
 * A client for probes, which retries nothing and takes only small answers. In place of client_wait,
 * its caller performs the transfer of each request that it has sent, and then calls client_finish.
 */
struct client *client_new_driven(const struct stripe_config *config, struct rate_limiter *limiter);
/* After client_admit has refused: the seconds until it is worth asking again. */
double client_take_wait(struct client *client);
CURL *client_transfer_of(const struct request *request);
void client_finish(struct client *client, struct request *request, CURLcode result);
/* No request may be in flight. */
void client_free(struct client *client);

/* Whether the request can go now. If so, a rate token is taken and the caller must send it. */
bool client_admit(struct client *client, struct request *request, const struct endpoint *endpoint);
/* Whether the endpoint's tokens are going unused, so that one more chain of requests would help. */
bool client_has_slack(struct client *client, const struct endpoint *endpoint);
void client_send(struct client *client, struct request *request, const struct endpoint *endpoint,
                 const char *path);
/* Does nothing if the request is not in flight. */
void client_cancel(struct client *client, struct request *request);
size_t client_in_flight(const struct client *client);
size_t client_in_flight_for_walks(const struct client *client);

/* For how many seconds the rate stays lower after a 429 on the account's limit. */
double client_backoff_left(const struct client *client);
/* Lowers the rate as an earlier run had it, with this many seconds left. */
void client_back_off_for(struct client *client, double seconds);

/* Makes the next client_wait return by this time on clock_monotonic(). */
void client_wake_at(struct client *client, double moment);
/* Waits until a response is delivered, a request may be admitted, or `queue` has news. */
void client_wait(struct client *client, struct record_queue *queue);

/* The stamp that a request sent now would get; 0 until a response has given Stripe's time. */
int64_t client_stamp(const struct client *client);
/* The lowest stamp that a request in flight may get; INT64_MAX if there is none. */
int64_t client_oldest_stamp(const struct client *client);
/* Whether client_stamp is at least `stamp`. If not, client_wait returns when it is. */
bool client_reaches(struct client *client, int64_t stamp);

/*
 * Whether the caller should send an unrelated request, to learn if Stripe is down or only one
 * request is failing. True once each time that this is in doubt.
 */
bool client_wants_health_check(struct client *client);
/* The last failure, once nothing has got through for too long and nothing is in flight; or NULL. */
const struct error *client_outage(const struct client *client);

struct client_counts {
    int64_t requests, throttled;
    bool has_reached;                 /* some request has had an answer, of any kind */
    const struct error *last_failure; /* while nothing has succeeded since; or NULL */
};

struct client_counts client_counts(const struct client *client);
