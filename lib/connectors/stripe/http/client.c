#include "connectors/stripe/http/client.h"

#include "common/clock.h"
#include "common/outbound.h"
#include "common/text.h"
#include "config.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/http/breaker.h"

#include <assert.h>
#include <curl/curl.h>
#include <math.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>

enum {
    ANSWER_SIZE_LIMIT = 128 << 20,
    PROBE_SIZE_LIMIT = 256 << 10, /* hundreds of probes may be in flight */
    BUFFERED_BYTES = 3 << 20,     /* beyond this, new responses wait in their sockets */
    CONNECT_SECONDS = 10,
    ANSWER_SECONDS = 80,
    /* If nothing has ever answered, the address is more likely wrong than Stripe is down. */
    FIRST_CONTACT_SECONDS = 5,
    TRIES_UNTIL_BROKEN = 3,
};

struct transfer {
    LIST_ENTRY(transfer) link;
    struct client *client;
    struct request *request;
    struct endpoint endpoint;
    CURL *easy;
    struct curl_slist *headers;
    struct buffer body;
    double sent_at, sent_by_stripe;
    size_t charged; /* against the client's buffered bytes */
    bool paused;
    char problem[CURL_ERROR_SIZE];
};

struct client {
    struct stripe_config config;
    struct rate_limiter *limiter;
    double retry_seconds, wake_at;
    CURLM *multi; /* NULL if the caller performs the transfers */
    LIST_HEAD(, transfer) transfers;
    size_t in_flight, concurrency, buffered;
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
    };
    return client;
}

struct client *client_new(const struct stripe_config *config, struct rate_limiter *limiter,
                          double retry_seconds)
{
    struct client *client = client_new_driven(config, limiter);

    client->retry_seconds = retry_seconds;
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

/* Requests for connected accounts count against the platform, so they share its rate limit. */
static struct quota account_quota(const struct client *client)
{
    const struct stripe_config *config = &client->config;

    return (struct quota){
        text_hash(config->is_live, config->account_id ? config->account_id : config->api_key),
        config->rate_limit};
}

static void quotas_of(const struct client *client, const struct endpoint *endpoint,
                      struct quota quotas[2])
{
    /* Stripe allows fewer reads of files and file links. */
    double share = text_starts_with(endpoint->path, "/v1/file") ? 0.8 : 1;
    bool retrieves = endpoint->answer == ANSWER_OBJECT;

    quotas[1] = account_quota(client);
    quotas[0] = (struct quota){text_hash(quotas[1].key + retrieves, endpoint->path),
                               client->config.endpoint_rate_limit * share};
}

double client_backoff_left(const struct client *client)
{
    struct quota quota = account_quota(client);

    return client->limiter ? rate_limiter_backoff_left(client->limiter, &quota, clock_monotonic())
                           : 0;
}

void client_back_off_for(struct client *client, double seconds)
{
    struct quota quota = account_quota(client);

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
    quotas_of(client, endpoint, quotas);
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

    quotas_of(client, endpoint, quotas);
    return client->in_flight < client->concurrency && !client->last_failure.code[0] &&
           is_due(client, now, rate_limiter_until_full(client->limiter, quotas, 2, now));
}

static size_t receive(char *data, size_t one, size_t size, void *argument)
{
    struct transfer *transfer = argument;
    struct client *client = transfer->client;
    size_t limit = client->multi ? ANSWER_SIZE_LIMIT : PROBE_SIZE_LIMIT;
    curl_off_t announced = 0;

    (void)one;
    if (!transfer->body.size) {
        transfer->paused = client->buffered >= BUFFERED_BYTES;
        if (transfer->paused)
            return CURL_WRITEFUNC_PAUSE;
        curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
        if (announced > 0 && (size_t)announced <= limit)
            buffer_reserve(&transfer->body, (size_t)announced);
    }
    if (transfer->body.size + size > limit)
        return 0;
    buffer_add(&transfer->body, data, size);
    client->buffered += transfer->body.capacity - transfer->charged;
    transfer->charged = transfer->body.capacity;
    return size;
}

static void add_header(struct transfer *transfer, const char *name, const char *value)
{
    AUTO_FREE char *line = xasprintf("%s%s", name, value);

    transfer->headers = must_allocate(curl_slist_append(transfer->headers, line));
}

/* An organization's key takes a Stripe-Context path in place of Stripe-Account. */
static void add_account_header(struct transfer *transfer, const struct stripe_config *config,
                               const struct endpoint *endpoint)
{
    if (config->is_organization) {
        const char *own = config->account_id ? config->account_id : "";
        AUTO_FREE char *context =
            endpoint->connected ? xasprintf("%s/%s", own, endpoint->account_id) : xstrdup(own);

        add_header(transfer, "Stripe-Context: ", context);
    } else if (endpoint->connected) {
        add_header(transfer, "Stripe-Account: ", endpoint->account_id);
    }
}

static double stripe_now(const struct client *client, double now)
{
    return client->clock_offset != 0 ? now + client->clock_offset : 0;
}

static void start_transfer(struct client *client, struct transfer *transfer)
{
    CURL *easy = transfer->easy;

    /* With HTTP/2, libcurl would go on buffering an answer that is paused. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, 32768L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)fmin(ANSWER_SECONDS, client->retry_seconds * 3));
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_multi_add_handle(client->multi, easy);
}

void client_send(struct client *client, struct request *request, const struct endpoint *endpoint,
                 const char *path)
{
    const struct stripe_config *config = &client->config;
    const char *base = config->base_url;
    AUTO_FREE char *url =
        xasprintf("%.*s%s", (int)strlen(base) - (base[strlen(base) - 1] == '/'), base, path);
    struct transfer *transfer = xcalloc(1, sizeof *transfer);
    CURL *easy = must_allocate(curl_easy_init());

    assert(request->done && !request->transfer);
    transfer->client = client;
    transfer->request = request;
    transfer->easy = easy;
    transfer->sent_at = clock_monotonic();
    transfer->sent_by_stripe = stripe_now(client, transfer->sent_at);
    transfer->endpoint = *endpoint;
    add_header(transfer, "Authorization: Bearer ", config->api_key);
    add_header(transfer, "Stripe-Version: ", resources_api_version(config));
    add_account_header(transfer, config, endpoint);

    outbound_set_url(easy, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L); /* an id may be ".." */
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "syncd/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)ANSWER_SECONDS);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->problem);
    if (client->multi)
        start_transfer(client, transfer);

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
    client->buffered -= transfer->charged;
}

static void transfer_free(struct transfer *transfer)
{
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    buffer_free(&transfer->body);
    free(transfer);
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

static const char *header_of(const struct transfer *transfer, const char *name)
{
    struct curl_header *header;

    return curl_easy_header(transfer->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : NULL;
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

static void read_reply(struct client *client, struct transfer *transfer, CURLcode result,
                       struct reply *reply)
{
    struct buffer *body = &transfer->body;
    const char *date_text = header_of(transfer, "Date");
    time_t date = date_text ? curl_getdate(date_text, NULL) : -1;

    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &reply->status);
    client->reached |= reply->status != 0;
    if (result != CURLE_OK || (reply->status == 200 && date < 0)) {
        reply->outcome = OUTCOME_TRANSIENT;
        error_set(&reply->error, ERROR_TRANSIENT, "stripe_unreachable", "no answer from Stripe: %s",
                  result == CURLE_OK            ? "the Date header is missing"
                  : result == CURLE_WRITE_ERROR ? "it is larger than the limit of 128 MiB"
                  : transfer->problem[0]        ? transfer->problem
                                                : curl_easy_strerror(result));
        error_hint(&reply->error, "check the network, and base_url if it is set");
        return;
    }
    if (scan_minify(body->data, &body->size) && body->data[0] == '{')
        reply->body = (struct slice){body->data, body->size};
    reply->request_id = header_of(transfer, "Request-Id");
    reply->should_retry = header_of(transfer, "Stripe-Should-Retry");
    reply_classify(reply);
    reply_expect(reply, transfer->endpoint.answer, transfer->endpoint.path);
    if (transfer->endpoint.connected && reply->outcome == OUTCOME_DENIED && reply->status == 403)
        error_hint(&reply->error, "a restricted key has a second set of permissions, for Connect: "
                                  "let it read this there too, or leave the stream out");
    /* A response that is not Stripe's JSON may carry a proxy's date. */
    if (reply->body.size && date >= 0)
        reply->stamp = take_stamp(client, transfer, date);
}

/* Schedules another attempt, unless the retry time has run out. */
static bool will_retry(struct client *client, const struct transfer *transfer,
                       const struct reply *reply)
{
    struct request *request = transfer->request;
    const char *reason = header_of(transfer, "Stripe-Rate-Limited-Reason");
    double now = clock_monotonic();

    if (reply->outcome == OUTCOME_THROTTLED) {
        bool of_account = !reason || text_starts_with(reason, "global");
        struct quota quotas[2];

        quotas_of(client, &transfer->endpoint, quotas);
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

    read_reply(client, transfer, result, &reply);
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
        if (transfer->paused && client->buffered < BUFFERED_BYTES) {
            transfer->paused = false;
            curl_easy_pause(transfer->easy, CURLPAUSE_CONT);
        }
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
                                  client->last_failure.code[0] ? client->last_failure.message
                                                               : NULL};
}

static void keep_reply(void *owner, const struct reply *reply)
{
    struct call *call = owner;

    call->reply = *reply;
    buffer_add(&call->storage, reply->body.data, reply->body.size);
    call->reply.body.data = call->storage.data;
    call->reply.request_id = call->reply.should_retry = NULL;
    /* Points the page at the copy. */
    reply_expect(&call->reply, call->endpoint.answer, call->endpoint.path);
}

static void send_call(struct client *client, struct request *request, const struct call *call)
{
    client_send(client, request, &call->endpoint, call->path);

    struct transfer *transfer = request->transfer;

    if (call->form)
        curl_easy_setopt(transfer->easy, CURLOPT_POSTFIELDS, call->form);
    if (call->idempotency_key)
        add_header(transfer, "Idempotency-Key: ", call->idempotency_key);
    curl_easy_setopt(transfer->easy, CURLOPT_CUSTOMREQUEST, call->method);
}

bool client_call(struct client *client, struct call *call, struct record_queue *queue,
                 struct error *error)
{
    struct request request = {.done = keep_reply, .owner = call};

    buffer_free(&call->storage);
    while (!call->storage.data) {
        if (queue && (record_queue_is_cut(queue) ||
                      (record_queue_is_stopping(queue) && !request.transfer))) {
            client_cancel(client, &request);
            call->reply = (struct reply){.outcome = OUTCOME_TRANSIENT};
            return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
        }
        if (client_admit(client, &request, &call->endpoint))
            send_call(client, &request, call);
        client_wait(client, queue);
    }
    *error = call->reply.error;
    return call->reply.outcome == OUTCOME_OK;
}
