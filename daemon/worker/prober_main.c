#include "worker/prober_main.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "engine/probe.h"
#include "engine/resolve.h"
#include "engine/wire.h"
#include "worker/protocol.h"
#include "worker/transfers.h"
#include "worker/worker.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <sys/queue.h>

/* Results wait this long for others, so that the daemon wakes less often. */
static const double GATHERING = 0.01;
/* For the rate limit. After a longer wait, the daemon must confirm that the probe is still wanted.
 */
static const double LONGEST_WAIT = 1;

struct hosted_probe {
    TAILQ_ENTRY(hosted_probe) link;
    struct prober_process *process;
    int64_t number;
    json_t *request; /* which the probe borrows from */
    const struct probe_calls *calls;
    void *probe;
    CURL *transfer; /* NULL while it waits for the rate limit */
    struct event *timer;
    double waits_until;
};

struct prober_process {
    struct event_base *loop;
    struct rate_limiter *limiter;
    struct transfers *transfers;
    struct bufferevent *channel;
    struct event *sender;
    struct buffer unsent;
    TAILQ_HEAD(, hosted_probe) flights; /* the oldest first */
};

EVENT_CALLBACK(on_send_due)
{
    struct prober_process *process = context;

    bufferevent_write(process->channel, process->unsent.data, process->unsent.size);
    buffer_free(&process->unsent);
}

/* Consumes the payload. */
static void send_message(struct prober_process *process, const char *type, json_t *payload)
{
    if (!process->unsent.size)
        timer_start(process->sender, GATHERING);
    wire_add_message(&process->unsent, type, payload);
}

EVENT_CALLBACK(on_heartbeat_due)
{
    send_message(context, "heartbeat", json_object());
}

static void send_result(struct prober_process *process, int64_t number,
                        const struct probe_result *result)
{
    static const struct probe_result defaults;
    json_t *payload = mapping_render(probe_result_keys, result, &defaults);

    json_object_set_new(payload, "number", json_integer(number));
    send_message(process, "result", payload);
}

static void advance(void *owner, CURLcode ended)
{
    struct hosted_probe *flight = owner;
    struct prober_process *process = flight->process;
    struct probe_result result;

    if ((flight->transfer = flight->calls->step(flight->probe, ended, &result))) {
        transfers_add(process->transfers, flight->transfer, flight);
        return;
    }
    if (result.verdict == PROBE_DEFERRED &&
        clock_monotonic() + result.next_in < flight->waits_until) {
        timer_start(flight->timer, result.next_in);
        return;
    }
    send_result(process, flight->number, &result);
    event_free(flight->timer);
    flight->calls->close(flight->probe);
    TAILQ_REMOVE(&process->flights, flight, link);
    json_decref(flight->request);
    free(flight);
}

EVENT_CALLBACK(on_wait_over)
{
    advance(context, CURLE_OK);
}

static void start(struct prober_process *process, int64_t number, json_t *request)
{
    struct error error;
    const struct source *source = resolve_source(request, &error);

    if (!source || !source->probe) {
        send_result(process, number, &(struct probe_result){.verdict = PROBE_NEWS});
        return;
    }
    struct hosted_probe *flight = xmalloc(sizeof *flight);

    *flight = (struct hosted_probe){
        .process = process,
        .number = number,
        .request = json_incref(request),
        .timer = must_allocate(evtimer_new(process->loop, on_wait_over, flight)),
        .waits_until = clock_monotonic() + LONGEST_WAIT,
        .calls = source->probe,
        .probe = source->probe->open(pipeline_config(request, SIDE_SOURCE),
                                     json_object_get(request, "cursor"), process->limiter),
    };
    TAILQ_INSERT_TAIL(&process->flights, flight, link);
    advance(flight, CURLE_OK);
}

static void abort_flight(struct hosted_probe *flight)
{
    if (flight->transfer)
        transfers_remove(flight->process->transfers, flight->transfer);
    advance(flight, CURLE_OPERATION_TIMEDOUT);
}

/* The probe's result may have crossed this. */
static void cancel(struct prober_process *process, int64_t number)
{
    struct hosted_probe *flight;

    TAILQ_FOREACH (flight, &process->flights, link)
        if (flight->number == number)
            break;
    if (flight)
        abort_flight(flight);
}

static void on_readable(struct bufferevent *channel, void *context)
{
    struct evbuffer *input = bufferevent_get_input(channel);
    struct prober_process *process = context;

    for (char *line; (line = evbuffer_readln(input, NULL, EVBUFFER_EOL_LF)); free(line)) {
        struct worker_message message;

        if (!worker_message_parse(line, &message))
            event_base_loopbreak(process->loop);
        else if (text_equal(message.type, "probe"))
            start(process, json_int_or(message.payload, "number", 0), message.payload);
        else if (text_equal(message.type, "cancel"))
            cancel(process, json_int_or(message.payload, "number", 0));
        json_decref(message.json);
    }
}

static void on_hangup(struct bufferevent *channel, short what, void *context)
{
    (void)channel;
    (void)what;
    event_base_loopbreak(((struct prober_process *)context)->loop);
}

static void serve(struct prober_process *process)
{
    struct event *heart =
        must_allocate(event_new(process->loop, -1, EV_PERSIST, on_heartbeat_due, process));

    timer_start(heart, 1);
    evutil_make_socket_nonblocking(WORKER_SOCKET);
    bufferevent_setcb(process->channel, on_readable, NULL, on_hangup, process);
    bufferevent_enable(process->channel, EV_READ);
    event_base_dispatch(process->loop);
    for (struct hosted_probe *flight = TAILQ_FIRST(&process->flights), *next; flight;
         flight = next) {
        next = TAILQ_NEXT(flight, link);
        abort_flight(flight);
    }
    event_free(heart);
}

int prober_main(void)
{
    struct error error;
    struct prober_process process = {.limiter = worker_settle_in("syncd-prober", &error)};

    if (!process.limiter)
        return error_report(&error);
    TAILQ_INIT(&process.flights);
    process.loop = must_allocate(event_base_new());
    process.transfers = transfers_new(process.loop, PROBER_SOCKETS, advance);
    process.channel = must_allocate(bufferevent_socket_new(process.loop, WORKER_SOCKET, 0));
    process.sender = must_allocate(evtimer_new(process.loop, on_send_due, &process));
    serve(&process);
    buffer_free(&process.unsent);
    event_free(process.sender);
    bufferevent_free(process.channel);
    transfers_free(process.transfers);
    event_base_free(process.loop);
    rate_limiter_free(process.limiter);
    return 0;
}
