#include "http/acceptor.h"

#include "common/health.h"
#include "common/log.h"
#include "common/timer.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/listener.h>
#include <openssl/ssl.h>

static const double RETRY_WHEN_FULL = 0.02, RETRY_AFTER_FAILURE = 1;

struct acceptor {
    struct admission admission;
    const struct access *access;
    struct evconnlistener *listener;
    struct bufferevent *newcomer;
    struct event *timer; /* calls admit */
};

/* libevent 2.1 has no hook for a new connection, but passes it to its bufferevent's callbacks. */
static void hand_over_newcomer(struct acceptor *acceptor)
{
    void *connection = NULL;

    bufferevent_getcb(acceptor->newcomer, NULL, NULL, NULL, &connection);
    bufferevent_decref(acceptor->newcomer);
    acceptor->newcomer = NULL;
    if (connection)
        acceptor->admission.adopt(acceptor->admission.context, connection);
}

EVENT_CALLBACK(admit)
{
    struct acceptor *acceptor = context;

    if (acceptor->newcomer)
        hand_over_newcomer(acceptor);
    if (acceptor->admission.make_room(acceptor->admission.context))
        evconnlistener_enable(acceptor->listener);
    else
        timer_start(acceptor->timer, RETRY_WHEN_FULL);
}

static struct bufferevent *on_accepted(struct event_base *loop, void *context)
{
    struct acceptor *acceptor = context;
    SSL_CTX *tls = acceptor->access ? acceptor->access->tls : NULL;

    acceptor->newcomer = must_allocate(
        tls ? bufferevent_openssl_socket_new(loop, -1, must_allocate(SSL_new(tls)),
                                             BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
            : bufferevent_socket_new(loop, -1, BEV_OPT_CLOSE_ON_FREE));
    bufferevent_incref(acceptor->newcomer);
    /* One at a time: `admit` runs before the loop next polls, and so before anything is read. */
    evconnlistener_disable(acceptor->listener);
    event_active(acceptor->timer, EV_TIMEOUT, 0);
    return acceptor->newcomer;
}

EVENT_CALLBACK(accept_again)
{
    evconnlistener_enable(context);
}

/* With no descriptor left, the socket stays readable, and the loop would spin. */
static void on_accept_failed(struct evconnlistener *listener, void *unused)
{
    struct timeval delay = timeval_of(RETRY_AFTER_FAILURE);
    int problem = errno;

    (void)unused;
    log_write(LOG_ERROR, NULL, "cannot accept a connection: %m");
    health_note_errno(problem);
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, accept_again, listener,
                    &delay);
}

struct acceptor *acceptor_new(struct event_base *loop, struct evhttp *http, int socket,
                              const struct access *access, const struct admission *admission)
{
    struct acceptor *acceptor = xmalloc(sizeof *acceptor);

    *acceptor = (struct acceptor){
        .admission = *admission,
        .access = access,
        .listener = must_allocate(evconnlistener_new(
            loop, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, socket)),
        .timer = must_allocate(evtimer_new(loop, admit, acceptor)),
    };
    evhttp_set_bevcb(http, on_accepted, acceptor);
    must_allocate(evhttp_bind_listener(http, acceptor->listener));
    evconnlistener_set_error_cb(acceptor->listener, on_accept_failed);
    return acceptor;
}

void acceptor_free(struct acceptor *acceptor)
{
    if (!acceptor)
        return;
    if (acceptor->newcomer)
        bufferevent_decref(acceptor->newcomer);
    event_free(acceptor->timer);
    free(acceptor);
}
