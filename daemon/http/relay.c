#include "http/relay.h"

#include "common/mistakes.h"
#include "common/timer.h"
#include "http/call.h"

#include <semaphore.h>

enum { MOST_AT_ONCE = 16 };

struct relay {
    struct server *server;
    const char *actor;
    struct event *progress;
    sem_t finished;

    const struct relay_batch *batch;
    size_t begun, under_way;
    bool is_cut_off;
};

struct relayed {
    struct relay *relay;
    size_t index;
    const json_t *mistakes; /* the call's */
};

static bool finish(const struct relayed *relayed, const json_t *answer, const struct error *error)
{
    const struct relay_batch *batch = relayed->relay->batch;
    AUTO_MISTAKES struct mistakes mistakes = {0};
    bool goes_on = true;

    if (error && error->kind == ERROR_INVALID)
        mistakes_add_shown(&mistakes, relayed->mistakes);
    if (!mistakes_count(&mistakes))
        return batch->finish(batch->context, relayed->index, answer, error);
    for (size_t i = 0; i < mistakes_count(&mistakes); i++) {
        struct error each = mistakes_get(&mistakes, i);

        goes_on &= batch->finish(batch->context, relayed->index, NULL, &each);
    }
    return goes_on;
}

static void on_reply(void *context, const json_t *answer, const struct error *error)
{
    const struct relayed *relayed = context;
    struct relay *relay = relayed->relay;

    /* A shutdown fails the calls that it interrupts, and that is no fault of theirs. */
    if ((error && relay->server->is_draining) || !finish(relayed, answer, error))
        relay->is_cut_off = true;
    relay->under_way--;
    timer_start(relay->progress, 0);
}

static void begin(struct relay *relay)
{
    struct relayed relayed = {relay, relay->begun++, NULL};
    struct relay_request request = relay->batch->prepare(relay->batch->context, relayed.index);
    struct call *call = call_new_inner(relay->server, relay->actor, on_reply);
    struct error error;

    relay->under_way++;
    relayed.mistakes = call->mistakes;
    call->reply_context = arena_copy(&call->arena, &relayed, sizeof relayed);
    call->body = arena_own(&call->arena, json_deep_copy(request.body));
    if (route_find(relay->server->routes, call, LISTENER_SOCKET, request.method, request.path,
                   &error) &&
        query_parse(call->route->parameters, request.query, call->query, &error))
        call->route->handle(call);
    else
        call_fail(call, &error);
    free(request.path);
}

EVENT_CALLBACK(on_progress)
{
    struct relay *relay = context;

    relay->is_cut_off |= relay->server->is_draining;
    while (!relay->is_cut_off && relay->begun < relay->batch->count &&
           relay->under_way < MOST_AT_ONCE)
        begin(relay);
    if (relay->under_way)
        return;
    event_del(relay->progress);
    sem_post(&relay->finished);
}

struct relay *relay_new(struct server *server, const char *actor)
{
    struct relay *relay = xmalloc(sizeof *relay);

    *relay = (struct relay){
        .server = server,
        .actor = actor,
        .progress = must_allocate(evtimer_new(server->loop, on_progress, relay)),
    };
    sem_init(&relay->finished, 0, 0);
    return relay;
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    event_free(relay->progress);
    sem_destroy(&relay->finished);
    free(relay);
}

bool relay_send(struct relay *relay, const struct relay_batch *batch)
{
    relay->batch = batch;
    relay->begun = 0;
    relay->is_cut_off = false;
    event_active(relay->progress, EV_TIMEOUT, 0);
    while (sem_wait(&relay->finished) != 0)
        continue;
    return !relay->is_cut_off;
}
