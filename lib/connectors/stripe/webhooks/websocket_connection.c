#include "connectors/stripe/webhooks/websocket_connection.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/outbound.h"
#include "common/text.h"
#include "common/url.h"

#include <curl/curl.h>
#include <math.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <poll.h>
#include <string.h>
#include <wslay/wslay.h>

enum {
    HANDSHAKE_SECONDS = 10,
    PING_SECONDS = 2,
    SILENCE_SECONDS = 10,
    DRAIN_SECONDS = 2,
    HEAD_LIMIT = 16 << 10,
    MESSAGE_LIMIT = 4 << 20,
    UNSENT_LIMIT = 1 << 20,
    TURN_BYTES = 256 << 10, /* per turn, so that a flood cannot delay a stop or an ack */
};

struct websocket_connection {
    struct websocket_connection_options options;
    CURLM *multi;
    CURL *easy;
    curl_socket_t socket;
    wslay_event_context_ptr frames;
    double heard_at, pinged_at;
    size_t read_this_turn;
    bool drained; /* the drain ping, the only one with a payload, is answered */
};

static bool fail(struct error *error, const char *why)
{
    return error_set(error, ERROR_TRANSIENT, "websocket_lost", "%s", why);
}

/* False if the thread must stop. */
static bool await(const struct websocket_connection *connection, short events, double until)
{
    struct pollfd watched[] = {{connection->options.stop, POLLIN, 0},
                               {connection->socket, events, 0}};

    poll(watched, COUNT_OF(watched), (int)ceil(fmax(until - clock_monotonic(), 0) * 1000));
    return !watched[0].revents;
}

static bool dial(struct websocket_connection *connection, const char *url, struct error *error)
{
    struct curl_waitfd stop = {.fd = connection->options.stop, .events = CURL_WAIT_POLLIN};
    CURLMsg *message = NULL;
    int count;

    outbound_set_url(connection->easy, url);
    curl_easy_setopt(connection->easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(connection->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(connection->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(connection->easy, CURLOPT_CONNECTTIMEOUT, (long)HANDSHAKE_SECONDS);
    curl_multi_add_handle(connection->multi, connection->easy);
    while (!stop.revents && curl_multi_perform(connection->multi, &count) == CURLM_OK &&
           !(message = curl_multi_info_read(connection->multi, &count)))
        curl_multi_poll(connection->multi, &stop, 1, 1000, NULL);
    if (!message || message->data.result != CURLE_OK)
        return fail(error, message ? curl_easy_strerror(message->data.result) : "interrupted");
    curl_easy_getinfo(connection->easy, CURLINFO_ACTIVESOCKET, &connection->socket);
    return true;
}

/* Reads the answer a byte at a time, since the first frame may follow it at once. */
static bool exchange(struct websocket_connection *connection, const char *request,
                     struct buffer *head)
{
    double deadline = clock_monotonic() + HANDSHAKE_SECONDS;

    while (head->size < 4 || strcmp(head->data + head->size - 4, "\r\n\r\n") != 0) {
        bool sending = *request != '\0';
        size_t count = 0;
        char byte;
        CURLcode result = sending
                              ? curl_easy_send(connection->easy, request, strlen(request), &count)
                              : curl_easy_recv(connection->easy, &byte, 1, &count);

        if (head->size > HEAD_LIMIT || clock_monotonic() > deadline ||
            (result == CURLE_AGAIN ? !await(connection, sending ? POLLOUT : POLLIN, deadline)
                                   : !count))
            return false;
        if (sending)
            request += count;
        else
            buffer_add(head, &byte, count);
    }
    return true;
}

static bool accepts(const char *head, const char *key)
{
    static const char name[] = "\r\nSec-WebSocket-Accept:";
    AUTO_FREE char *salted = xasprintf("%s258EAFA5-E914-47DA-95CA-C5AB0DC85B11", key);
    const char *line = strcasestr(head, name), *value = line ? line + strlen(name) : "";
    unsigned char digest[SHA_DIGEST_LENGTH], expected[32];

    SHA1((unsigned char *)salted, strlen(salted), digest);
    EVP_EncodeBlock(expected, digest, sizeof digest);
    return text_starts_with(value + strspn(value, " \t"), (char *)expected);
}

static bool shake_hands(struct websocket_connection *connection, const char *url,
                        struct error *error)
{
    AUTO_FREE char *host = url_part(url, CURLUPART_HOST);
    AUTO_FREE char *port = url_part(url, CURLUPART_PORT);
    AUTO_FREE char *path = url_part(url, CURLUPART_PATH);
    AUTO_FREE char *query = url_part(url, CURLUPART_QUERY);
    AUTO_BUFFER struct buffer head = {0};
    unsigned char nonce[16], key[32];

    arc4random_buf(nonce, sizeof nonce);
    EVP_EncodeBlock(key, nonce, sizeof nonce);

    AUTO_FREE char *request =
        xasprintf("GET %s%s%s HTTP/1.1\r\nHost: %s%s%s\r\nUpgrade: websocket\r\n"
                  "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
                  "Sec-WebSocket-Key: %s\r\n%s\r\n",
                  path, query ? "?" : "", query ? query : "", host, port ? ":" : "",
                  port ? port : "", key, connection->options.headers);

    if (!exchange(connection, request, &head))
        return fail(error, "the handshake got no answer");

    long status = strtol(head.data + strcspn(head.data, " "), NULL, 10);

    if (status != 101)
        return error_set(error, ERROR_TRANSIENT,
                         status / 100 == 4 ? "websocket_refused" : "websocket_lost",
                         "the handshake was answered with status %ld", status);
    return accepts(head.data, (char *)key) || fail(error, "the server is no WebSocket server");
}

static ssize_t as_wslay_result(wslay_event_context_ptr frames, CURLcode result, size_t count)
{
    if (result == CURLE_OK && count)
        return (ssize_t)count;
    wslay_event_set_error(frames, result == CURLE_AGAIN ? WSLAY_ERR_WOULDBLOCK
                                                        : WSLAY_ERR_CALLBACK_FAILURE);
    return -1;
}

static ssize_t read_bytes(wslay_event_context_ptr frames, uint8_t *data, size_t size, int flags,
                          void *argument)
{
    struct websocket_connection *connection = argument;
    size_t count = 0;
    CURLcode result = connection->read_this_turn < TURN_BYTES
                          ? curl_easy_recv(connection->easy, data, size, &count)
                          : CURLE_AGAIN;

    (void)flags;
    connection->read_this_turn += count;
    return as_wslay_result(frames, result, count);
}

static ssize_t write_bytes(wslay_event_context_ptr frames, const uint8_t *data, size_t size,
                           int flags, void *argument)
{
    struct websocket_connection *connection = argument;
    size_t count = 0;
    CURLcode result = curl_easy_send(connection->easy, data, size, &count);

    (void)flags;
    return as_wslay_result(frames, result, count);
}

static int make_mask(wslay_event_context_ptr frames, uint8_t *mask, size_t size, void *argument)
{
    (void)frames;
    (void)argument;
    arc4random_buf(mask, size);
    return 0;
}

static void take_message(wslay_event_context_ptr frames,
                         const struct wslay_event_on_msg_recv_arg *message, void *argument)
{
    struct websocket_connection *connection = argument;

    (void)frames;
    connection->drained |= message->opcode == WSLAY_PONG && message->msg_length;
    if (message->opcode == WSLAY_TEXT_FRAME && message->msg_length)
        connection->options.receive(connection->options.owner, (const char *)message->msg,
                                    message->msg_length);
}

static bool establish(struct websocket_connection *connection, struct error *error)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = read_bytes,
                                                           .send_callback = write_bytes,
                                                           .genmask_callback = make_mask,
                                                           .on_msg_recv_callback = take_message};
    const char *given = connection->options.url;
    /* libcurl connects to ws and wss addresses as http and https. */
    AUTO_FREE char *url = xasprintf("http%s", text_starts_with(given, "ws") ? given + 2 : "");

    if (!text_starts_with(url, "https://") &&
        !(text_starts_with(url, "http://") && url_is_loopback(url)))
        return fail(error,
                    "its address is not wss, so events would cross the network in the clear");
    if (!dial(connection, url, error) || !shake_hands(connection, url, error))
        return false;
    wslay_event_context_client_init(&connection->frames, &callbacks, connection);
    wslay_event_config_set_max_recv_msg_length(must_allocate(connection->frames), MESSAGE_LIMIT);
    connection->heard_at = connection->pinged_at = clock_monotonic();
    connection->read_this_turn = TURN_BYTES; /* TLS may hold frames that came with the handshake */
    return true;
}

struct websocket_connection *
websocket_connection_open(const struct websocket_connection_options *options, struct error *error)
{
    struct websocket_connection *connection = xmalloc(sizeof *connection);

    *connection = (struct websocket_connection){.options = *options,
                                                .multi = must_allocate(curl_multi_init()),
                                                .easy = must_allocate(curl_easy_init())};
    if (establish(connection, error))
        return connection;
    websocket_connection_close(connection);
    return NULL;
}

void websocket_connection_close(struct websocket_connection *connection)
{
    if (!connection)
        return;
    if (connection->frames) {
        wslay_event_queue_close(connection->frames, WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
        wslay_event_send(connection->frames);
        wslay_event_context_free(connection->frames);
    }
    curl_multi_remove_handle(connection->multi, connection->easy);
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    free(connection);
}

void websocket_connection_send(struct websocket_connection *connection, const char *text)
{
    wslay_event_queue_msg(
        connection->frames,
        &(struct wslay_event_msg){WSLAY_TEXT_FRAME, (const uint8_t *)text, strlen(text)});
}

bool websocket_connection_serve(struct websocket_connection *connection, double until,
                                struct error *error)
{
    if (connection->read_this_turn < TURN_BYTES)
        await(connection, wslay_event_want_write(connection->frames) ? POLLIN | POLLOUT : POLLIN,
              fmin(until, connection->pinged_at + PING_SECONDS));
    connection->read_this_turn = 0;

    double now = clock_monotonic();

    if (now >= connection->pinged_at + PING_SECONDS) {
        wslay_event_queue_msg(connection->frames, &(struct wslay_event_msg){.opcode = WSLAY_PING});
        connection->pinged_at = now;
    }
    bool broken =
        wslay_event_recv(connection->frames) != 0 || wslay_event_send(connection->frames) != 0;

    if (connection->read_this_turn)
        connection->heard_at = now;
    if (wslay_event_get_status_code_sent(connection->frames) == WSLAY_CODE_MESSAGE_TOO_BIG)
        return fail(error, "a message is larger than the limit of 4 MiB");
    if (broken || !wslay_event_want_read(connection->frames))
        return fail(error, "the connection was closed");
    if (now > connection->heard_at + SILENCE_SECONDS ||
        wslay_event_get_queued_msg_length(connection->frames) > UNSENT_LIMIT)
        return fail(error, "the server has stopped answering");
    return true;
}

bool websocket_connection_drain(struct websocket_connection *connection)
{
    double deadline = clock_monotonic() + DRAIN_SECONDS;
    struct error error;

    wslay_event_queue_msg(connection->frames,
                          &(struct wslay_event_msg){WSLAY_PING, (const uint8_t *)".", 1});
    while (!connection->drained && clock_monotonic() < deadline && await(connection, 0, 0) &&
           websocket_connection_serve(connection, deadline, &error))
        continue;
    return connection->drained ||
           wslay_event_get_status_code_received(connection->frames) == WSLAY_CODE_NORMAL_CLOSURE;
}
