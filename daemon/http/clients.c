#include "http/clients.h"

#include "common/clock.h"
#include "common/timer.h"
#include "http/acceptor.h"
#include "http/framing.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <fcntl.h>
#include <math.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

/* A request that holds less memory is never refused to make room for others. */
enum { ALWAYS_ROOM_FOR = 128 << 10 };

/*
 * Seconds for which a connection is safe from eviction: time enough to send a request. The grace
 * halves each time that a full listener's worth is evicted in a row, so a long backlog clears soon.
 */
static const double GRACE = 2, LEAST_GRACE = 0.25, LULL = 5;

struct client {
    TAILQ_ENTRY(client) link;
    struct clients *clients;
    struct evhttp_connection *connection; /* NULL once it is closed */
    struct event *lingering;              /* after a refusal, in the connection's place */
    struct framing framing;
    size_t largest_body;
    size_t received, held; /* for its current request: bytes read, and memory taken */
    int refusal;           /* the status, once one is decided */
    bool must_close;       /* no refusal can be sent, since an earlier answer is unfinished */
    double idle_since;
    unsigned calls;
    void (*on_hang_up)(void *context);
    void *context;
};

struct clients {
    TAILQ_HEAD(, client) all; /* by idle_since */
    size_t count, limit, largest_body, held;
    size_t evicted, evicted_in_a_row;
    double evicted_at;
    const struct access *access;
    struct acceptor *acceptor;
    struct event *refusals;
};

static void set_held(struct client *client, size_t held)
{
    client->clients->held += held - client->held;
    client->held = held;
}

static void forget_if_over(struct client *client)
{
    if (client->connection || client->lingering || client->calls)
        return;
    set_held(client, 0);
    TAILQ_REMOVE(&client->clients->all, client, link);
    client->clients->count--;
    free(client);
}

static void hang_up(struct client *client)
{
    if (client->connection) {
        evhttp_connection_free(client->connection);
        return;
    }
    int socket = event_get_fd(client->lingering);

    event_free(client->lingering);
    close(socket);
    client->lingering = NULL;
    forget_if_over(client);
}

static struct evbuffer *output_of(struct evhttp_connection *connection)
{
    return bufferevent_get_output(evhttp_connection_get_bufferevent(connection));
}

static struct evbuffer *input_of(struct evhttp_connection *connection)
{
    return bufferevent_get_input(evhttp_connection_get_bufferevent(connection));
}

static void discard_input(evutil_socket_t socket, short what, void *context)
{
    struct client *client = context;
    char unwanted[64 << 10];

    if (what & EV_TIMEOUT || clock_monotonic() - client->idle_since > CLIENT_TIMEOUT ||
        read(socket, unwanted, sizeof unwanted) <= 0)
        hang_up(client);
}

/* Most clients read nothing until they have sent all, and closing would reset the connection. */
static void linger(struct bufferevent *channel, void *context)
{
    struct client *client = context;
    struct timeval patience = timeval_of(CLIENT_TIMEOUT);
    int socket = fcntl(bufferevent_getfd(channel), F_DUPFD_CLOEXEC, 0);

    if (socket >= 0) {
        shutdown(socket, SHUT_WR);
        client->lingering = must_allocate(event_new(bufferevent_get_base(channel), socket,
                                                    EV_READ | EV_PERSIST, discard_input, client));
        event_add(client->lingering, &patience);
    }
    evhttp_connection_free(client->connection);
}

static void on_refusal_failed(struct bufferevent *channel, short what, void *client)
{
    (void)channel;
    (void)what;
    hang_up(client);
}

/* This callback runs before the loop next polls, and so before libevent has sent an answer of its
 * own. */
EVENT_CALLBACK(send_refusals)
{
    struct clients *clients = context;

    for (struct client *client = TAILQ_FIRST(&clients->all), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (!client->refusal || !client->connection || client->calls)
            continue;

        struct bufferevent *channel = evhttp_connection_get_bufferevent(client->connection);
        bufferevent_data_cb on_written;

        bufferevent_getcb(channel, NULL, &on_written, NULL, NULL);
        if (client->must_close) {
            hang_up(client);
        } else if (on_written != linger) {
            bufferevent_disable(channel, EV_READ);
            bufferevent_setcb(channel, NULL, linger, on_refusal_failed, client);
            refusal_write(output_of(client->connection), client->refusal, client->largest_body);
            bufferevent_enable(channel, EV_WRITE);
        }
    }
}

static void refuse(struct client *client, int status, bool must_close)
{
    client->refusal = status;
    client->must_close = must_close;
    set_held(client, 0);
    event_active(client->clients->refusals, EV_TIMEOUT, 0);
}

static void cut_short(struct client *client, int status)
{
    refuse(client, status, evbuffer_get_length(output_of(client->connection)) > 0);
}

static void watch_output(struct evbuffer *output, const struct evbuffer_cb_info *change,
                         void *context)
{
    struct client *client = context;
    int status = client->calls || client->refusal || change->orig_size ? 0 : refusal_status(output);

    if (status == HTTP_BADREQUEST && client->received > LARGEST_HEADERS)
        status = HTTP_HEADERS_TOO_LARGE;
    if (status)
        refuse(client, status, false);
}

static void refuse_largest(struct clients *clients)
{
    struct client *largest = NULL, *each;

    TAILQ_FOREACH (each, &clients->all, link)
        if (!each->calls && each->held > (largest ? largest->held : ALWAYS_ROOM_FOR))
            largest = each;
    if (largest)
        cut_short(largest, HTTP_SERVUNAVAIL);
}

/* The token only decides how large a body may be. Routes are authorized later. */
static void look_for_admin(void *context, const char *authorization)
{
    struct client *client = context;
    const struct access *access = client->clients->access;
    const struct token *token = access ? tokens_find(&access->tokens, authorization) : NULL;

    if (token && token->role == ROLE_ADMIN) {
        client->largest_body = LARGEST_RUN_BODY;
        evhttp_connection_set_max_body_size(client->connection, LARGEST_RUN_BODY);
    }
}

static bool check_framing(struct client *client)
{
    struct evbuffer *input = input_of(client->connection);
    int status = framing_follow(&client->framing, input, look_for_admin, client);

    if (status) {
        cut_short(client, status);
        /* Otherwise libevent would go on to serve the request, if all of it is there. */
        evbuffer_drain(input, evbuffer_get_length(input));
    }
    return !status;
}

static void watch_input(struct evbuffer *input, const struct evbuffer_cb_info *change,
                        void *context)
{
    struct client *client = context;
    struct clients *clients = client->clients;

    if (client->refusal || client->calls)
        return;
    framing_taken(&client->framing, change->n_deleted);
    client->received += change->n_added;
    set_held(client, client->held + change->n_added);
    if (!change->n_added || !check_framing(client))
        return;
    /* libevent does not limit the requests that wait behind an unread answer. */
    if (evbuffer_get_length(input) > LARGEST_HEADERS + client->largest_body)
        cut_short(client, HTTP_ENTITYTOOLARGE);
    else if (clients->held > MOST_HELD)
        refuse_largest(clients);
}

static void on_closed(struct evhttp_connection *connection, void *context)
{
    struct client *client = context;

    evbuffer_remove_cb(input_of(connection), watch_input, client);
    evbuffer_remove_cb(output_of(connection), watch_output, client);
    client->connection = NULL;
    if (client->on_hang_up)
        client->on_hang_up(client->context);
    else
        forget_if_over(client);
}

static void adopt(void *context, struct evhttp_connection *connection)
{
    struct clients *clients = context;
    struct client *client = xmalloc(sizeof *client);

    *client = (struct client){
        .clients = clients,
        .connection = connection,
        .largest_body = clients->largest_body,
        .idle_since = clock_monotonic(),
    };
    TAILQ_INSERT_TAIL(&clients->all, client, link);
    clients->count++;
    evhttp_connection_set_closecb(connection, on_closed, client);
    must_allocate(evbuffer_add_cb(input_of(connection), watch_input, client));
    must_allocate(evbuffer_add_cb(output_of(connection), watch_output, client));
}

static void evict_one(struct clients *clients)
{
    struct client *oldest = TAILQ_FIRST(&clients->all);
    double now = clock_monotonic();

    if (now - clients->evicted_at > LULL)
        clients->evicted_in_a_row = 0;

    size_t rounds = clients->evicted_in_a_row / clients->limit;
    double grace = fmax(GRACE / exp2((double)rounds), LEAST_GRACE);

    while (oldest && oldest->calls)
        oldest = TAILQ_NEXT(oldest, link);
    if (oldest && now - oldest->idle_since >= grace) {
        clients->evicted++;
        clients->evicted_in_a_row++;
        clients->evicted_at = now;
        hang_up(oldest);
    }
}

static bool make_room(void *context)
{
    struct clients *clients = context;

    if (clients->count >= clients->limit)
        evict_one(clients);
    return clients->count < clients->limit;
}

struct clients *clients_new(struct event_base *loop, struct evhttp *http, int socket, size_t limit,
                            size_t largest_body, const struct access *access)
{
    struct clients *clients = xmalloc(sizeof *clients);

    *clients = (struct clients){
        .limit = limit,
        .largest_body = largest_body,
        .access = access,
        .acceptor = acceptor_new(loop, http, socket, access,
                                 &(struct admission){adopt, make_room, clients}),
        .refusals = must_allocate(evtimer_new(loop, send_refusals, clients)),
    };
    TAILQ_INIT(&clients->all);
    evhttp_set_max_headers_size(http, LARGEST_HEADERS);
    evhttp_set_max_body_size(http, (ev_ssize_t)largest_body);
    evhttp_set_timeout(http, CLIENT_TIMEOUT);
    return clients;
}

void clients_free(struct clients *clients)
{
    if (!clients)
        return;
    acceptor_free(clients->acceptor);
    for (struct client *client = TAILQ_FIRST(&clients->all), *next; client; client = next) {
        next = TAILQ_NEXT(client, link);
        if (client->lingering)
            hang_up(client);
    }
    event_free(clients->refusals);
    free(clients);
}

size_t clients_count(const struct clients *clients)
{
    return clients->count;
}

size_t clients_evicted(const struct clients *clients)
{
    return clients->evicted;
}

struct client *client_begin(struct clients *clients, struct evhttp_request *request)
{
    struct client *client = TAILQ_FIRST(&clients->all);

    while (client->connection != evhttp_request_get_connection(request))
        client = TAILQ_NEXT(client, link);
    client->calls++;
    /* The read that made this request the largest may also have completed it. */
    client->refusal = 0;
    set_held(client, MAX(client->held, client->received));
    return client;
}

void client_on_hang_up(struct client *client, void (*callback)(void *context), void *context)
{
    client->on_hang_up = callback;
    client->context = context;
}

void client_end(struct client *client)
{
    client->calls--;
    client->on_hang_up = NULL;
    client->received = 0;
    set_held(client, client->connection ? evbuffer_get_length(input_of(client->connection)) : 0);
    client->framing = (struct framing){0};
    if (client->connection)
        check_framing(client);
    client->idle_since = clock_monotonic();
    TAILQ_REMOVE(&client->clients->all, client, link);
    TAILQ_INSERT_TAIL(&client->clients->all, client, link);
    forget_if_over(client);
}
