#include "connectors/stripe/webhooks/websocket.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "config.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/http/call.h"
#include "connectors/stripe/http/path.h"
#include "connectors/stripe/webhooks/websocket_connection.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

#define SESSIONS_PATH "/v1/stripecli/sessions"

enum {
    SESSION_RETRY_SECONDS = 1, /* the request cannot be interrupted, so a stop may wait for it */
    DEFAULT_LIFETIME = 60,
    STEADY_SECONDS = 30, /* a connection that lasts this long resets the backoff */
    LONGEST_BACKOFF = 5 * MINUTE,
    REFUSED_BACKOFF = HOUR,
    REDIAL_SECONDS = 1, /* for the server to notice that the last connection is closed */
    HOLD_SECONDS = 1,
    HOLD_BYTES = 4 << 20,
};
/* The handover comes before Stripe may end the connection. */
static const double LIFETIME_USED = 0.9;

struct held {
    STAILQ_ENTRY(held) link;
    double until;
    char event[];
};

struct websocket {
    const struct source_request *request;
    struct stripe_config config;
    const char *api_version;
    pthread_t thread;
    int stop;

    /* The session. `url` is NULL while there is none. */
    char *url, *headers;
    double lifetime;         /* of one connection, as Stripe asks */
    bool offers_api_version; /* Stripe sends a copy of each event in the pinned version */

    struct websocket_connection *connection;
    STAILQ_HEAD(, held) held;
    size_t held_bytes;
    int failures;
    bool announced; /* the last log line said that the WebSocket is connected */
};

/* False if the thread must stop. */
static bool sleep_unless_stopped(const struct websocket *websocket, double seconds)
{
    return poll(&(struct pollfd){websocket->stop, POLLIN, 0}, 1, (int)(seconds * 1000)) <= 0;
}

static void forget_session(struct websocket *websocket)
{
    free(websocket->url);
    free(websocket->headers);
    websocket->url = websocket->headers = NULL;
}

static bool read_session(struct websocket *websocket, struct slice session, struct error *error)
{
    AUTO_FREE char *url = slice_text(slice_get(session, "websocket_url"));
    AUTO_FREE char *id = slice_text(slice_get(session, "websocket_id"));
    AUTO_FREE char *feature = slice_text(slice_get(session, "websocket_authorized_feature"));
    int64_t delay = slice_int_or(slice_get(session, "reconnect_delay"), 0);
    struct buffer address = {0};

    if (!url || !id || !feature || strpbrk(id, "\r\n"))
        return error_set(error, ERROR_BLOCKED, "stripe_refused",
                         "Stripe's answer for the WebSocket session has an unknown format");
    buffer_add_text(&address, url);
    path_add_parameter(&address, "websocket_feature", feature);
    websocket->url = buffer_take(&address);
    websocket->headers =
        xasprintf("Websocket-Id: %s\r\nSec-WebSocket-Protocol: stripecli-devproxy-v1\r\n"
                  "Accept-Encoding: identity\r\nUser-Agent: syncd/" PACKAGE_VERSION "\r\n"
                  "X-Stripe-Client-User-Agent: {\"name\":\"syncd\",\"publisher\":\"syncd\","
                  "\"os\":\"linux\",\"version\":\"" PACKAGE_VERSION "\"}\r\n",
                  id);
    websocket->lifetime = delay > 0 ? (double)delay : DEFAULT_LIFETIME;
    websocket->offers_api_version =
        slice_equals(slice_get(session, "default_version"), websocket->api_version) ||
        slice_equals(slice_get(session, "latest_version"), websocket->api_version);
    return true;
}

static bool open_session(struct websocket *websocket, struct error *error)
{
    const struct stripe_config *config = &websocket->config;
    struct client *client = client_new(config, NULL, SESSION_RETRY_SECONDS);
    struct call call = {.endpoint = {config->account_id, false, SESSIONS_PATH, ANSWER_ANY},
                        .path = SESSIONS_PATH,
                        .method = "POST",
                        .form = "device_name=syncd&websocket_features[]=webhooks"};
    bool opened =
        client_call(client, &call, NULL, error) && read_session(websocket, call.reply.body, error);

    if (!opened && call.reply.outcome == OUTCOME_DENIED)
        error_prefix(error, "the key needs the permission stripecli_session_write");
    buffer_free(&call.storage);
    client_free(client);
    return opened;
}

/* Pushes the held events that are due by `moment`, and returns when the next is due. */
static double release_held(struct websocket *websocket, double moment)
{
    struct held *held;

    while ((held = STAILQ_FIRST(&websocket->held)) &&
           (held->until <= moment || websocket->held_bytes > HOLD_BYTES)) {
        record_queue_push(websocket->request->queue, held->event, strlen(held->event), 0);
        websocket->held_bytes -= strlen(held->event);
        STAILQ_REMOVE_HEAD(&websocket->held, link);
        free(held);
    }
    return held ? held->until : INFINITY;
}

/*
 * An event may arrive in two API versions, and the read uses whichever comes first. Hold back the
 * copy that would cost a fetch, so that the other can overtake it.
 */
static void pass_on(struct websocket *websocket, struct slice event)
{
    if (!websocket->offers_api_version ||
        slice_equals(slice_get(event, "api_version"), websocket->api_version)) {
        record_queue_push(websocket->request->queue, event.data, event.size, 0);
        return;
    }
    struct held *held = xcalloc(1, sizeof *held + event.size + 1);

    held->until = clock_monotonic() + HOLD_SECONDS;
    memcpy(held->event, event.data, event.size);
    websocket->held_bytes += event.size;
    STAILQ_INSERT_TAIL(&websocket->held, held, link);
}

static void acknowledge(struct websocket *websocket, struct slice message, struct slice event)
{
    AUTO_FREE char *id = slice_text(slice_get(event, "id"));
    AUTO_FREE char *webhook = slice_text(slice_get(message, "webhook_id"));
    AUTO_FREE char *conversation = slice_text(slice_get(message, "webhook_conversation_id"));
    AUTO_JSON json_t *ack =
        json_pack("{ss ss* ss* ss*}", "type", "event_ack", "event_id", id, "webhook_id", webhook,
                  "webhook_conversation_id", conversation);
    AUTO_FREE char *text = json_compact(ack);

    websocket_connection_send(websocket->connection, text);
}

static void receive(void *owner, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer copy = {0};

    buffer_add(&copy, text, size);

    struct slice message = {copy.data, scan_minify(copy.data, &copy.size) ? copy.size : 0};
    AUTO_FREE char *payload = slice_text(slice_get(message, "event_payload"));
    size_t length = payload ? strlen(payload) : 0;

    if (!slice_equals(slice_get(message, "type"), "webhook_event") || !payload ||
        !scan_minify(payload, &length))
        return;
    acknowledge(owner, message, (struct slice){payload, length});
    pass_on(owner, (struct slice){payload, length});
}

static struct websocket_connection *dial(struct websocket *websocket, struct error *error)
{
    return websocket_connection_open(
        &(struct websocket_connection_options){websocket->url, websocket->headers, websocket->stop,
                                               receive, websocket},
        error);
}

static void ask_for_poll(const struct websocket *websocket)
{
    record_queue_push(websocket->request->queue, "", 0, 0);
}

/* The next connection opens before this one closes: that leaves no gap, and so costs no poll. */
static bool hand_over(struct websocket *websocket)
{
    struct error error;
    struct websocket_connection *next = dial(websocket, &error);

    if (!next)
        return false;
    if (!websocket_connection_drain(websocket->connection))
        ask_for_poll(websocket);
    websocket_connection_close(websocket->connection);
    websocket->connection = next;
    return true;
}

/* Receives for one connection's lifetime. False if the connection is lost. */
static bool listen_on(struct websocket *websocket, struct error *error)
{
    double began = clock_monotonic(), end = began + websocket->lifetime * LIFETIME_USED;
    bool alive = true;

    while (alive && clock_monotonic() < end && sleep_unless_stopped(websocket, 0))
        alive = websocket_connection_serve(
            websocket->connection, fmin(end, release_held(websocket, clock_monotonic())), error);
    if (alive || clock_monotonic() > began + STEADY_SECONDS)
        websocket->failures = 0;
    return alive;
}

/* Runs connections back to back, with no gap. True if the last one ended as planned. */
static bool run_connections(struct websocket *websocket, struct error *error)
{
    bool alive;

    if (!websocket->url && !open_session(websocket, error))
        return false;
    websocket->connection = dial(websocket, error);
    if (!websocket->connection) {
        if (text_equal(error->code, "websocket_refused")) /* the session has expired */
            forget_session(websocket);
        return false;
    }
    if (!websocket->announced)
        sink_log(websocket->request->sink, LOG_INFO, "the WebSocket is connected");
    websocket->announced = true;
    ask_for_poll(websocket);
    do
        alive = listen_on(websocket, error);
    while (alive && sleep_unless_stopped(websocket, 0) && hand_over(websocket));
    websocket_connection_close(websocket->connection);
    release_held(websocket, INFINITY);
    return alive;
}

static void *keep_connected(void *argument)
{
    struct websocket *websocket = argument;
    struct error error;

    for (double delay = 0; sleep_unless_stopped(websocket, delay);) {
        delay = REDIAL_SECONDS;
        if (run_connections(websocket, &error) || !sleep_unless_stopped(websocket, 0))
            continue;
        delay = error.kind == ERROR_TRANSIENT ? fmin(exp2(websocket->failures++), LONGEST_BACKOFF)
                                              : REFUSED_BACKOFF;
        delay *= 1 - arc4random_uniform(250) / 1000.0;
        sink_log(websocket->request->sink, LOG_WARN,
                 "no WebSocket: %s; changes come by polling until the next try, in %s",
                 error.message, duration_format(ceil(delay)).text);
        websocket->announced = false;
    }
    forget_session(websocket);
    return NULL;
}

struct websocket *websocket_start(const struct source_request *request)
{
    struct websocket *websocket = xmalloc(sizeof *websocket);

    *websocket = (struct websocket){
        .request = request,
        .config = stripe_config_parse(request->config),
        .stop = eventfd(0, EFD_CLOEXEC),
    };
    websocket->api_version = resources_api_version(&websocket->config);
    STAILQ_INIT(&websocket->held);
    if (websocket->stop >= 0) {
        errno = pthread_create(&websocket->thread, NULL, keep_connected, websocket);
        if (!errno)
            return websocket;
        close(websocket->stop);
    }
    sink_log(request->sink, LOG_WARN, "no WebSocket: %m; changes come by polling");
    free(websocket);
    return NULL;
}

void websocket_stop(struct websocket *websocket)
{
    if (!websocket)
        return;
    eventfd_write(websocket->stop, 1);
    pthread_join(websocket->thread, NULL);
    close(websocket->stop);
    free(websocket);
}
