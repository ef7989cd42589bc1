#include "worker/transfers.h"

#include "common/alloc.h"
#include "common/timer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

enum { UNACKNOWLEDGED_MS = 15000, CONNECTION_SECONDS = 1800 };

struct transfers {
    struct event_base *loop;
    CURLM *multi;
    CURLSH *sessions;
    struct event *timer;
    transfer_done *done;
};

static void advance(struct transfers *transfers, curl_socket_t socket, int ready)
{
    int count;

    curl_multi_socket_action(transfers->multi, socket, ready, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(transfers->multi, &count));) {
        CURLcode result = message->data.result;
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        transfers_remove(transfers, message->easy_handle);
        transfers->done(owner, result);
    }
}

static void on_ready(evutil_socket_t socket, short what, void *context)
{
    advance(context, socket,
            (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

EVENT_CALLBACK(on_timeout)
{
    advance(context, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(CURL *easy, curl_socket_t socket, int wanted, void *context, void *former)
{
    struct transfers *transfers = context;
    struct event *event = NULL;

    (void)easy;
    if (former)
        event_free(former);
    if (wanted != CURL_POLL_REMOVE) {
        int what = (wanted & CURL_POLL_IN ? EV_READ : 0) | (wanted & CURL_POLL_OUT ? EV_WRITE : 0);

        event = must_allocate(
            event_new(transfers->loop, socket, (short)(what | EV_PERSIST), on_ready, transfers));
        event_add(event, NULL);
    }
    curl_multi_assign(transfers->multi, socket, event);
    return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    struct transfers *transfers = context;

    (void)multi;
    if (milliseconds < 0)
        event_del(transfers->timer);
    else
        timer_start(transfers->timer, (double)milliseconds / 1000);
    return 0;
}

/* In HTTP/2 a request that times out leaves its connection open, even if the peer is gone. */
static int prepare_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){UNACKNOWLEDGED_MS}, sizeof(int));
    return CURL_SOCKOPT_OK;
}

struct transfers *transfers_new(struct event_base *loop, long most_kept, transfer_done *done)
{
    struct transfers *transfers = xmalloc(sizeof *transfers);
    CURLM *multi = must_allocate(curl_multi_init());

    *transfers = (struct transfers){loop, multi, must_allocate(curl_share_init()),
                                    must_allocate(evtimer_new(loop, on_timeout, transfers)), done};
    curl_share_setopt(transfers->sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi, CURLMOPT_TIMERDATA, transfers);
    curl_multi_setopt(multi, CURLMOPT_MAXCONNECTS, most_kept);
    return transfers;
}

void transfers_free(struct transfers *transfers)
{
    if (!transfers)
        return;
    curl_multi_cleanup(transfers->multi);
    curl_share_cleanup(transfers->sessions);
    event_free(transfers->timer);
    free(transfers);
}

void transfers_add(struct transfers *transfers, CURL *easy, void *owner)
{
    curl_easy_setopt(easy, CURLOPT_PRIVATE, owner);
    curl_easy_setopt(easy, CURLOPT_SHARE, transfers->sessions);
    curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, prepare_socket);
    /* A connection that is always in use would never follow a change of address. */
    curl_easy_setopt(easy, CURLOPT_MAXLIFETIME_CONN, (long)CONNECTION_SECONDS);
    curl_multi_add_handle(transfers->multi, easy);
}

void transfers_remove(struct transfers *transfers, CURL *easy)
{
    curl_multi_remove_handle(transfers->multi, easy);
}
