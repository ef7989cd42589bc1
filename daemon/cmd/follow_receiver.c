#include "cmd/follow_receiver.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/timer.h"
#include "http/clients.h"
#include "http/listen.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <event2/thread.h>
#include <pthread.h>
#include <sys/queue.h>

enum {
    WAITING_BYTES = 16 << 20,
    LAST_ANSWERS_MICROSECONDS = 100000,
    HTTP_UNAUTHORIZED = 401,
};

struct delivery {
    STAILQ_ENTRY(delivery) link;
    struct evhttp_request *request; /* libevent keeps it until it is answered */
    struct client *client;
    int64_t sequence;
    size_t size;
    int status; /* 0 until it is decided */
};

struct receiver {
    const struct source *source;
    struct event_base *base;
    struct evhttp *http;
    struct clients *clients;
    struct event *decided;
    pthread_t thread;
    bool started;

    pthread_mutex_t lock;
    struct run *run;
    const json_t *config;
    STAILQ_HEAD(, delivery) waiting;
    size_t waiting_bytes;
    int64_t sequence;
    struct error refusal; /* its code is empty unless receiver_has_refused */
};

static void answer(struct evhttp_request *request, struct client *client, int status,
                   const struct error *error)
{
    AUTO_JSON json_t *body = status == HTTP_OK ? json_pack("{sb}", "received", true)
                                               : json_pack("{s{ss ss}}", "error", "code",
                                                           error->code, "message", error->message);
    AUTO_FREE char *text = json_compact(body);

    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type",
                      "application/json");
    /* A stranger could otherwise keep a connection for ever, by asking again and again. */
    if (status != HTTP_OK)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
    evbuffer_add_printf(evhttp_request_get_output_buffer(request), "%s\n", text);
    evhttp_send_reply(request, status, NULL, NULL);
    client_end(client);
}

static const struct error unavailable = {.code = "unavailable",
                                         .message = "the event cannot be stored now"};

EVENT_CALLBACK(answer_decided)
{
    struct receiver *receiver = context;
    struct delivery *delivery;

    pthread_mutex_lock(&receiver->lock);
    while ((delivery = STAILQ_FIRST(&receiver->waiting)) && delivery->status) {
        STAILQ_REMOVE_HEAD(&receiver->waiting, link);
        receiver->waiting_bytes -= delivery->size;
        answer(delivery->request, delivery->client, delivery->status, &unavailable);
        free(delivery);
    }
    pthread_mutex_unlock(&receiver->lock);
}

/* With the lock held. Returns the status of a refusal, or 0 if the request now waits. */
static int admit(struct receiver *receiver, struct evhttp_request *request, struct client *client,
                 struct error *error)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(request);
    const char *signature = evhttp_find_header(evhttp_request_get_input_headers(request),
                                               receiver->source->signature_header);
    size_t size = evbuffer_get_length(input);

    if (!receiver->run || receiver->waiting_bytes >= WAITING_BYTES)
        return HTTP_SERVUNAVAIL;

    AUTO_FREE char *body = xcalloc(1, size + 1);

    evbuffer_remove(input, body, size);

    AUTO_FREE char *id = receiver->source->authenticate(receiver->config, signature, body, size,
                                                        clock_wall_ms() / 1000, error);

    /* A request with no signature at all is not from the source. */
    if (signature)
        receiver->refusal = id ? (struct error){0} : *error;
    if (!id)
        return error->kind == ERROR_INVALID ? HTTP_BADREQUEST : HTTP_UNAUTHORIZED;

    struct delivery *delivery = xmalloc(sizeof *delivery);

    *delivery = (struct delivery){
        .request = request, .client = client, .sequence = ++receiver->sequence, .size = size};
    STAILQ_INSERT_TAIL(&receiver->waiting, delivery, link);
    receiver->waiting_bytes += size;
    run_push(receiver->run, body, size, delivery->sequence);
    return 0;
}

static void take_request(struct evhttp_request *request, void *argument)
{
    struct receiver *receiver = argument;
    struct client *client = client_begin(receiver->clients, request);
    struct error error = unavailable;

    pthread_mutex_lock(&receiver->lock);

    int refusal = admit(receiver, request, client, &error);

    pthread_mutex_unlock(&receiver->lock);
    if (refusal)
        answer(request, client, refusal, &error);
}

static void *serve(void *base)
{
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
    return NULL;
}

struct receiver *receiver_new(const char *address, const struct source *source, struct error *error)
{
    int descriptor = listen_tcp(address, error);

    if (descriptor < 0)
        return NULL;

    struct receiver *receiver = xmalloc(sizeof *receiver);

    evthread_use_pthreads();
    *receiver = (struct receiver){.source = source,
                                  .base = must_allocate(event_base_new()),
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&receiver->waiting);
    receiver->decided = must_allocate(event_new(receiver->base, -1, 0, answer_decided, receiver));
    receiver->http = must_allocate(evhttp_new(receiver->base));
    evhttp_set_allowed_methods(receiver->http, EVHTTP_REQ_POST);
    evhttp_set_gencb(receiver->http, take_request, receiver);
    receiver->clients = clients_new(receiver->base, receiver->http, descriptor, USUAL_MOST_CLIENTS,
                                    LARGEST_BODY, NULL);
    errno = pthread_create(&receiver->thread, NULL, serve, receiver->base);
    receiver->started = !errno;
    if (receiver->started)
        return receiver;
    error_set(error, ERROR_TRANSIENT, "system", "cannot start a thread: %m");
    receiver_free(receiver);
    return NULL;
}

void receiver_free(struct receiver *receiver)
{
    if (!receiver)
        return;
    if (receiver->started) {
        event_base_loopexit(receiver->base, &(struct timeval){0, LAST_ANSWERS_MICROSECONDS});
        pthread_join(receiver->thread, NULL);
    }
    evhttp_free(receiver->http);
    clients_free(receiver->clients);
    event_free(receiver->decided);
    event_base_free(receiver->base);
    free(receiver);
}

static void decide(struct receiver *receiver, int64_t through, int status)
{
    struct delivery *delivery;

    if (!receiver)
        return;
    pthread_mutex_lock(&receiver->lock);
    STAILQ_FOREACH (delivery, &receiver->waiting, link)
        if (!delivery->status && delivery->sequence <= through)
            delivery->status = status;
    pthread_mutex_unlock(&receiver->lock);
    event_active(receiver->decided, 0, 0);
}

void receiver_attach(struct receiver *receiver, struct run *run, const json_t *config)
{
    if (!receiver)
        return;
    pthread_mutex_lock(&receiver->lock);
    receiver->run = run;
    receiver->config = config;
    pthread_mutex_unlock(&receiver->lock);
}

void receiver_detach(struct receiver *receiver)
{
    receiver_attach(receiver, NULL, NULL);
    decide(receiver, INT64_MAX, HTTP_SERVUNAVAIL);
}

void receiver_acknowledge(struct receiver *receiver, int64_t sequence)
{
    decide(receiver, sequence, HTTP_OK);
}

bool receiver_has_refused(struct receiver *receiver, struct error *error)
{
    if (!receiver)
        return false;
    pthread_mutex_lock(&receiver->lock);
    *error = receiver->refusal;
    pthread_mutex_unlock(&receiver->lock);
    return *error->code && !error_prefix(error, "a webhook was refused");
}
