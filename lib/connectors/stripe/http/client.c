#include "connectors/stripe/http/client.h"

#include "common/clock.h"
#include "common/text.h"
#include "connectors/stripe/http/breaker.h"
#include "connectors/stripe/http/transfer.h"

#include <assert.h>
#include <math.h>
#include <sys/eventfd.h>

enum {
    /* If nothing has ever answered, the address is more likely wrong than Stripe is down. */
    FIRST_CONTACT_SECONDS = 5,
    TRIES_UNTIL_BROKEN = 3,
};

struct client {
    struct stripe_config config;
    struct rate_limiter *limiter;
    double retry_seconds, wake_at;
    CURLM *multi; /* NULL if the caller performs the transfers */
    LIST_HEAD(, transfer) transfers;
    size_t in_flight, concurrency;
    struct answer_budget budget;
    /* Stripe's time is at least clock_monotonic() plus this; 0 while it is unknown. */
    double clock_offset;
    double answered_at; /* when a request last got an answer that was no transient error */
    bool reached, given_up, wants_health_check;
    struct breaker breaker;
    int64_t requests, throttled;
    struct error last_failure;
};

struct client *client_new_driven(const struct stripe_config *config, struct rate_limiter *limiter)
{
    struct client *client = xmalloc(sizeof *client);

    *client = (struct client){
        .config = *config,
        .limiter = limiter,
        .concurrency = (size_t)config->backfill_concurrency,
        .wake_at = INFINITY,
        .budget.is_for_probes = true,
    };
    return client;
}

struct client *client_new(const struct stripe_config *config, struct rate_limiter *limiter,
                          double retry_seconds)
{
    struct client *client = client_new_driven(config, limiter);

    client->retry_seconds = retry_seconds;
    client->budget.is_for_probes = false;
    client->breaker.jitter_seed = arc4random();
    client->multi = must_allocate(curl_multi_init());
    curl_multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)client->concurrency);
    return client;
}

void client_free(struct client *client)
{
    assert(!client || !client->in_flight);
    if (client && client->multi)
        curl_multi_cleanup(client->multi);
    free(client);
}

double client_backoff_left(const struct client *client)
{
    struct quota quota = account_quota(&client->config);

    return client->limiter ? rate_limiter_backoff_left(client->limiter, &quota, clock_monotonic())
                           : 0;
}

void client_back_off_for(struct client *client, double seconds)
{
    struct quota quota = account_quota(&client->config);

    if (client->limiter && seconds > 0)
        rate_limiter_back_off_for(client->limiter, &quota, seconds, clock_monotonic());
}

void client_wake_at(struct client *client, double moment)
{
    client->wake_at = fmin(client->wake_at, moment);
}

double client_take_wait(struct client *client)
{
    double seconds = client->wake_at - clock_monotonic();

    client->wake_at = INFINITY;
    return seconds;
}

static bool is_due(struct client *client, double now, double wait)
{
    if (wait > 0)
        client_wake_at(client, now + wait);
    return wait <= 0;
}

static double retry_seconds_of(const struct client *client)
{
    return client->reached ? client->retry_seconds
                           : fmin(client->retry_seconds, FIRST_CONTACT_SECONDS);
}

/* A last try is not held, so that a broken endpoint is given up on time. */
static bool is_held(const struct client *client, const struct request *request, double now)
{
    return breaker_holds(&client->breaker, request->failures, now, retry_seconds_of(client)) &&
           (!request->failures || now < request->failing_since + retry_seconds_of(client));
}

static bool may_probe(struct client *client, const struct request *request, double now)
{
    double turn = breaker_turn(&client->breaker, request->failures, (uintptr_t)request);

    /* Probes that hang must not overlap for ever. */
    return !(client->given_up && client->in_flight) && is_due(client, now, turn - now);
}

bool client_admit(struct client *client, struct request *request, const struct endpoint *endpoint)
{
    if (request->transfer || client->in_flight >= client->concurrency)
        return false;

    double now = clock_monotonic();
    bool held = is_held(client, request, now);
    struct quota quotas[2];

    if (!is_due(client, now, request->not_before - now) ||
        (held && !may_probe(client, request, now)))
        return false;
    endpoint_quotas(&client->config, endpoint, quotas);
    if (client->limiter && !is_due(client, now, rate_limiter_take(client->limiter, quotas, 2, now)))
        return false;
    if (held)
        breaker_note_probe(&client->breaker, now, arc4random());
    return true;
}

bool client_has_slack(struct client *client, const struct endpoint *endpoint)
{
    double now = clock_monotonic();
    struct quota quotas[2];

    endpoint_quotas(&client->config, endpoint, quotas);
    return client->in_flight < client->concurrency && !client->last_failure.code[0] &&
           is_due(client, now, rate_limiter_until_full(client->limiter, quotas, 2, now));
}

static double stripe_now(const struct client *client, double now)
{
    return client->clock_offset != 0 ? now + client->clock_offset : 0;
}

void client_send(struct client *client, struct request *request, const struct endpoint *endpoint,
                 const char *path)
{
    struct transfer *transfer = transfer_new(&client->config, endpoint, path, &client->budget);

    assert(request->done && !request->transfer);
    transfer->request = request;
    transfer->sent_at = clock_monotonic();
    transfer->sent_by_stripe = stripe_now(client, transfer->sent_at);
    if (client->multi)
        transfer_start(transfer, client->multi, client->retry_seconds * 3);

    LIST_INSERT_HEAD(&client->transfers, transfer, link);
    request->transfer = transfer;
    client->in_flight++;
    client->requests++;
}

/* Takes the transfer out of the client and out of its request, which may then be freed. */
static void detach(struct client *client, struct transfer *transfer)
{
    if (client->multi)
        curl_multi_remove_handle(client->multi, transfer->easy);
    LIST_REMOVE(transfer, link);
    transfer->request->transfer = NULL;
    client->in_flight--;
    transfer_refund(transfer);
}

void client_cancel(struct client *client, struct request *request)
{
    struct transfer *transfer = request->transfer;

    if (transfer) {
        detach(client, transfer);
        transfer_free(transfer);
    }
}

size_t client_in_flight(const struct client *client)
{
    return client->in_flight;
}

size_t client_in_flight_for_walks(const struct client *client)
{
    const struct transfer *transfer;
    size_t count = 0;

    LIST_FOREACH (transfer, &client->transfers, link)
        count += transfer->request->is_for_walk;
    return count;
}

/*
 * Each Date header is a lower bound on Stripe's clock. Keep the highest bound, unless it is so far
 * ahead that the clock must have been set back.
 */
static int64_t take_stamp(struct client *client, const struct transfer *transfer, time_t date)
{
    double now = clock_monotonic(), offset = (double)date - now;
    double began = transfer->sent_by_stripe != 0 ? fmin(transfer->sent_by_stripe, (double)date)
                                                 : transfer->sent_at + offset;

    if (client->clock_offset == 0 || offset > client->clock_offset ||
        offset + (now - transfer->sent_at) + 2 < client->clock_offset)
        client->clock_offset = offset;
    return (int64_t)floor(began) - 1;
}

/* Schedules another attempt, unless the retry time has run out. */
static bool will_retry(struct client *client, const struct transfer *transfer,
                       const struct reply *reply)
{
    struct request *request = transfer->request;
    const char *reason = transfer_header(transfer, "Stripe-Rate-Limited-Reason");
    double now = clock_monotonic();

    if (reply->outcome == OUTCOME_THROTTLED) {
        bool of_account = !reason || text_starts_with(reason, "global");
        struct quota quotas[2];

        endpoint_quotas(&client->config, &transfer->endpoint, quotas);
        client->throttled++;
        /* A live account's payments share its limit, and may have been refused too. */
        if (client->limiter && of_account && client->config.is_live)
            rate_limiter_back_off(client->limiter, &quotas[1], now);
        if (client->limiter)
            rate_limiter_slow_down(client->limiter, &quotas[of_account], now);
    }
    if (!request->failures++)
        request->failing_since = now;
    request->failed_at = now;
    client->wants_health_check |= reply->outcome == OUTCOME_TRANSIENT && reply->status &&
                                  request->failures >= TRIES_UNTIL_BROKEN - 1;
    /* A single failure is not reported, unless it was slow. */
    if (request->failures > 1 || client->breaker.probes || client->given_up ||
        now - transfer->sent_at >= CONNECT_SECONDS)
        client->last_failure = reply->error;
    request->not_before =
        now + breaker_backoff(request->failures) * (0.5 + arc4random_uniform(1000) / 2000.0);
    return request->not_before - request->failing_since < retry_seconds_of(client);
}

/* Whether a transient error is specific to this request, because Stripe answers others. */
static bool is_broken(const struct client *client, const struct transfer *transfer,
                      const struct reply *reply, CURLcode result)
{
    const struct request *request = transfer->request;
    bool hung = result == CURLE_OPERATION_TIMEDOUT &&
                clock_monotonic() - transfer->sent_at > CONNECT_SECONDS * 2;

    if (reply->outcome != OUTCOME_TRANSIENT || !(hung || (result == CURLE_OK && reply->status)))
        return false;
    if (request->is_suspect && breaker_is_calm(&client->breaker))
        return true;
    return (hung || request->is_suspect || request->failures >= TRIES_UNTIL_BROKEN - 1) &&
           client->answered_at > (request->failures ? request->failed_at : transfer->sent_at);
}

static void finish(struct client *client, struct transfer *transfer, CURLcode result)
{
    struct request *request = transfer->request;
    struct reply reply = {0};
    time_t date = transfer_read_reply(transfer, result, &reply);

    client->reached |= reply.status != 0;
    if (date >= 0)
        reply.stamp = take_stamp(client, transfer, date);
    detach(client, transfer);

    bool broken = is_broken(client, transfer, &reply, result);

    if (reply.outcome == OUTCOME_TRANSIENT) {
        breaker_note_failure(&client->breaker, clock_monotonic());
    } else {
        breaker_note_answer(&client->breaker);
        client->answered_at = clock_monotonic();
    }
    client->given_up = breaker_gives_up(&client->breaker, retry_seconds_of(client));
    if (broken) {
        reply.outcome = OUTCOME_BROKEN;
        error_hint(&reply.error, "Stripe answers other requests, and this one is tried again by "
                                 "itself; if it lasts, give Stripe's support the request's id");
    }
    bool is_transient = reply.outcome == OUTCOME_TRANSIENT || reply.outcome == OUTCOME_THROTTLED;

    if (!is_transient || !will_retry(client, transfer, &reply)) {
        if (is_transient)
            reply.outcome = OUTCOME_TRANSIENT;
        else
            client->last_failure.code[0] = '\0';
        request->failures = 0;
        request->done(request->owner, &reply);
    }
    transfer_free(transfer);
}

CURL *client_transfer_of(const struct request *request)
{
    return request->transfer->easy;
}

void client_finish(struct client *client, struct request *request, CURLcode result)
{
    finish(client, request->transfer, result);
}

static bool take_answers(struct client *client)
{
    struct transfer *transfer;
    bool any = false;
    int count;

    curl_multi_perform(client->multi, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(client->multi, &count)); any = true) {
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, (char **)&transfer);
        finish(client, transfer, message->data.result);
    }
    LIST_FOREACH (transfer, &client->transfers, link)
        transfer_resume(transfer);
    return any;
}

void client_wait(struct client *client, struct record_queue *queue)
{
    struct curl_waitfd news = {.fd = queue ? record_queue_descriptor(queue) : -1,
                               .events = CURL_WAIT_POLLIN};
    double wake_at =
        fmin(client->wake_at, clock_monotonic() + (queue ? record_queue_time_left(queue) : 60));
    eventfd_t ignored;

    client->wake_at = INFINITY;
    while (!take_answers(client)) {
        double seconds = fmin(wake_at - clock_monotonic(), 60);

        if (seconds <= 0)
            return;
        curl_multi_poll(client->multi, &news, queue != NULL, (int)ceil(seconds * 1000), NULL);
        if (news.revents) {
            eventfd_read(news.fd, &ignored);
            return;
        }
    }
}

int64_t client_stamp(const struct client *client)
{
    return (int64_t)fmax(floor(stripe_now(client, clock_monotonic())) - 1, 0);
}

int64_t client_oldest_stamp(const struct client *client)
{
    const struct transfer *transfer;
    int64_t oldest = INT64_MAX;

    LIST_FOREACH (transfer, &client->transfers, link) {
        double began = transfer->sent_by_stripe != 0 ? transfer->sent_by_stripe
                                                     : stripe_now(client, transfer->sent_at);
        int64_t stamp = (int64_t)floor(began) - 1;

        oldest = stamp < oldest ? stamp : oldest;
    }
    return oldest;
}

bool client_reaches(struct client *client, int64_t stamp)
{
    double now = clock_monotonic();

    return is_due(client, now, (double)stamp + 1 - stripe_now(client, now));
}

bool client_wants_health_check(struct client *client)
{
    bool wants = client->wants_health_check;

    client->wants_health_check = false;
    return wants;
}

const struct error *client_outage(const struct client *client)
{
    return client->given_up && !client->in_flight ? &client->last_failure : NULL;
}

struct client_counts client_counts(const struct client *client)
{
    return (struct client_counts){client->requests, client->throttled, client->reached,
                                  client->last_failure.code[0] ? &client->last_failure : NULL};
}
