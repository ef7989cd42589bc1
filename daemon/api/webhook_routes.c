/* Taking in webhooks. Anyone may call, so only the log and status say why a caller was refused. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"
#include "connectors/registry.h"
#include "engine/source.h"
#include "pipeline/webhooks.h"

#include <search.h>
#include <string.h>
#include <sys/param.h>

enum { SECONDS_BETWEEN_LOGS = 5, MOST_IN_A_TRANSACTION = 64, SECONDS_KEPT = 60 };

struct waiting_call {
    struct call *call;
    struct webhook webhook;
};

/*
 * One pipeline's unanswered webhooks. Those that arrive during a step of the store share the next
 * one. An empty batch is kept for a while, since its settings save the next webhook a step.
 */
struct webhook_batch {
    char *pipeline_id;
    struct api *api;
    json_t *settings; /* with which the waiting webhooks were examined; see pipeline/webhooks.h */
    struct event *expiry;
    struct waiting_call *waiting; /* oldest first */
    size_t count;
    size_t singles; /* so many of the first calls failed together, and now get a transaction each */

    /* The store's thread has these during a transaction. They are of the first calls. */
    struct webhook *storing;
    struct webhook *stored; /* the same with their final verdicts; the transaction owns these */
    size_t storing_count;
    struct webhook_intake intake;
};

static void refuse(struct call *call, const char *reason)
{
    struct api *api = api_of(call);
    struct error error;

    if (clock_monotonic() >= api->next_refusal_log) {
        log_write(LOG_WARN, NULL, "refused a webhook: %s", reason);
        api->next_refusal_log = clock_monotonic() + SECONDS_BETWEEN_LOGS;
    }
    error_set(&error, ERROR_INVALID, "bad_signature", "the signature is missing, wrong or too old");
    call_fail(call, &error);
}

/* `webhook` is NULL if the store failed. */
static void answer(struct call *call, const struct webhook *webhook)
{
    struct error error;

    if (!webhook) {
        error_set(&error, ERROR_TRANSIENT, "unavailable", "the event cannot be stored just now");
        call_fail(call, &error);
    } else if (webhook->verdict == WEBHOOK_KEPT) {
        /* A caller that can sign is no stranger, and may keep the connection. */
        call_remove_header(call, "Connection");
        call_answer_text(call, HTTP_OK, MEDIA_JSON, "{\"received\":true}\n");
    } else if (webhook->verdict == WEBHOOK_REFUSED) {
        refuse(call, webhook->error->message);
    } else {
        call_fail(call, webhook->error);
    }
}

static int compare_batches(const void *one, const void *other)
{
    return strcmp(((const struct webhook_batch *)one)->pipeline_id,
                  ((const struct webhook_batch *)other)->pipeline_id);
}

static void batch_free(void *context)
{
    struct webhook_batch *batch = context;

    event_free(batch->expiry);
    /* At an exit by force, the store's thread may still be using it. */
    if (batch->count)
        return;
    json_decref(batch->settings);
    free(batch->storing);
    free(batch->waiting);
    free(batch->pipeline_id);
    free(batch);
}

static void batch_remove(struct webhook_batch *batch)
{
    tdelete(batch, &batch->api->webhook_batches, compare_batches);
    batch_free(batch);
}

EVENT_CALLBACK(on_expired)
{
    batch_remove(context);
}

static struct webhook_batch *batch_for(struct api *api, const char *pipeline_id)
{
    struct webhook_batch **found =
        tfind(&(struct webhook_batch){.pipeline_id = (char *)pipeline_id}, &api->webhook_batches,
              compare_batches);

    if (found)
        return *found;

    struct webhook_batch *batch = xmalloc(sizeof *batch);

    *batch = (struct webhook_batch){
        .pipeline_id = xstrdup(pipeline_id),
        .api = api,
        .expiry = must_allocate(evtimer_new(api->server.loop, on_expired, batch))};
    must_allocate(tsearch(batch, &api->webhook_batches, compare_batches));
    return batch;
}

void webhook_routes_release(struct api *api)
{
    tdestroy(api->webhook_batches, batch_free);
}

/* The work may run again, so it starts from the verdicts of the examination each time. */
static void receive_work(struct transaction *transaction, void *context)
{
    struct webhook_batch *batch = context;

    batch->stored = arena_copy(&transaction->arena, batch->storing,
                               batch->storing_count * sizeof *batch->storing);
    batch->intake = webhooks_receive(transaction, batch->pipeline_id, batch->settings,
                                     batch->stored, batch->storing_count);
}

static store_done on_received;

static void submit(struct webhook_batch *batch)
{
    batch->storing_count = batch->singles ? 1 : MIN(batch->count, MOST_IN_A_TRANSACTION);
    batch->storing = xreallocarray(batch->storing, batch->storing_count, sizeof *batch->storing);
    for (size_t i = 0; i < batch->storing_count; i++)
        batch->storing[i] = batch->waiting[i].webhook;
    store_submit_step(batch->api->store, batch->pipeline_id, webhook_lookups, receive_work,
                      on_received, batch);
}

static void adopt_settings(struct webhook_batch *batch)
{
    json_decref(batch->settings);
    batch->settings = json_deep_copy(batch->intake.settings);
    for (struct waiting_call *each = batch->waiting; each < batch->waiting + batch->count; each++)
        webhook_examine(&each->webhook, batch->settings, &each->call->arena);
}

static void on_received(void *context, const struct error *error)
{
    struct webhook_batch *batch = context;
    struct call *calls[MOST_IN_A_TRANSACTION];
    const struct webhook *stored = batch->stored;
    size_t count = batch->storing_count;

    /* A webhook that the store cannot hold must not take the others with it. */
    if (error && count > 1 && !store_failure_is_transient(error)) {
        batch->singles = count;
        submit(batch);
        return;
    }
    if (!error && batch->intake.is_outdated) {
        adopt_settings(batch);
        submit(batch);
        return;
    }
    batch->singles -= batch->singles > 0;
    if (error)
        log_write(LOG_ERROR, NULL, "cannot store a webhook: %s", error->message);
    if (!error && batch->intake.woke_sync)
        scheduler_wake(batch->api->scheduler);
    if (!error && batch->intake.has_events)
        scheduler_deliver(batch->api->scheduler, batch->pipeline_id);
    for (size_t i = 0; i < count; i++)
        calls[i] = batch->waiting[i].call;
    batch->count -= count;
    memmove(batch->waiting, batch->waiting + count, batch->count * sizeof *batch->waiting);
    /* The store goes on while the answers are sent. */
    if (batch->count)
        submit(batch);
    else if (batch->settings)
        timer_start(batch->expiry, SECONDS_KEPT);
    else
        batch_remove(batch);
    for (size_t i = 0; i < count; i++)
        answer(calls[i], error ? NULL : &stored[i]);
}

/* Only the store knows the pipeline's source, so the header of every source is passed on. */
static const json_t *signatures_of(struct call *call)
{
    json_t *signatures = arena_own(&call->arena, json_object());

    for (const struct source *const *source = builtin_registry.sources; *source; source++) {
        const char *name = (*source)->signature_header;
        const char *value = name ? call_header(call, name) : NULL;

        if (value)
            json_object_set_new(signatures, name, json_string(value));
    }
    return json_object_size(signatures) ? signatures : NULL;
}

static void handle_webhook(struct call *call)
{
    struct webhook_batch *batch = batch_for(api_of(call), call->id);
    struct webhook webhook = {.body = json_string_value(call->body),
                              .size = json_string_length(call->body),
                              .signatures = signatures_of(call)};

    event_del(batch->expiry);
    webhook_examine(&webhook, batch->settings, &call->arena);
    batch->waiting = xreallocarray(batch->waiting, batch->count + 1, sizeof *batch->waiting);
    batch->waiting[batch->count++] = (struct waiting_call){call, webhook};
    if (batch->count == 1)
        submit(batch);
}

const struct route webhook_routes[] = {
    {"POST", "/webhooks/{id}", "Receive a signed event for a pipeline", handle_webhook,
     .role = ROLE_ADMIN, .signed_by_sender = true, .answer = "Receipt"},
    {0},
};
