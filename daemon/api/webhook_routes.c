/* Taking in webhooks. Anyone may call, so only the log and status say why a caller was refused. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/registry.h"
#include "engine/source.h"
#include "pipeline/webhooks.h"

#include <string.h>
#include <sys/param.h>

enum { SECONDS_BETWEEN_LOGS = 5, MOST_IN_A_TRANSACTION = 64 };

struct waiting_call {
    struct call *call;
    struct webhook webhook;
};

/*
 * One pipeline's unanswered webhooks. Those that arrive during a transaction share the next one,
 * and so share its commit and its reading of the secrets. No copy of the secrets is kept to go
 * stale.
 */
struct webhook_batch {
    LIST_ENTRY(webhook_batch) link;
    struct api *api;
    char *pipeline_id;
    struct waiting_call *waiting; /* oldest first */
    size_t count;
    size_t singles; /* so many of the first calls failed together, and now get a transaction each */

    /* The store's thread has these during a transaction. They are of the first calls. */
    struct webhook storing[MOST_IN_A_TRANSACTION];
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

static void receive_work(struct transaction *transaction, void *context)
{
    struct webhook_batch *batch = context;

    batch->intake =
        webhooks_receive(transaction, batch->pipeline_id, batch->storing, batch->storing_count);
}

static store_done on_received;

static void submit(struct webhook_batch *batch)
{
    batch->storing_count = batch->singles ? 1 : MIN(batch->count, MOST_IN_A_TRANSACTION);
    for (size_t i = 0; i < batch->storing_count; i++)
        batch->storing[i] = batch->waiting[i].webhook;
    store_submit(batch->api->store, receive_work, on_received, batch);
}

static void on_received(void *context, const struct error *error)
{
    struct webhook_batch *batch = context;
    struct waiting_call stored[MOST_IN_A_TRANSACTION];
    size_t count = batch->storing_count;

    /* A webhook that the store cannot hold must not take the others with it. */
    if (error && count > 1 && !store_failure_is_transient(error)) {
        batch->singles = count;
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
        stored[i] = (struct waiting_call){batch->waiting[i].call, batch->storing[i]};
    batch->count -= count;
    memmove(batch->waiting, batch->waiting + count, batch->count * sizeof *batch->waiting);
    /* The store goes on while the answers are sent. */
    if (batch->count)
        submit(batch);
    for (size_t i = 0; i < count; i++)
        answer(stored[i].call, error ? NULL : &stored[i].webhook);
    if (batch->count)
        return;
    LIST_REMOVE(batch, link);
    free(batch->waiting);
    free(batch->pipeline_id);
    free(batch);
}

static struct webhook_batch *batch_for(struct api *api, const char *pipeline_id)
{
    struct webhook_batch *batch;

    LIST_FOREACH (batch, &api->webhook_batches, link)
        if (text_equal(batch->pipeline_id, pipeline_id))
            return batch;
    batch = xmalloc(sizeof *batch);
    *batch = (struct webhook_batch){.api = api, .pipeline_id = xstrdup(pipeline_id)};
    LIST_INSERT_HEAD(&api->webhook_batches, batch, link);
    return batch;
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

    batch->waiting = xreallocarray(batch->waiting, batch->count + 1, sizeof *batch->waiting);
    batch->waiting[batch->count++] = (struct waiting_call){call, webhook};
    if (!batch->storing_count)
        submit(batch);
}

const struct route webhook_routes[] = {
    {"POST", "/webhooks/{id}", "Take in a signed event for a pipeline", handle_webhook,
     .role = ROLE_ADMIN, .signed_by_sender = true, .answer = "Receipt"},
    {0},
};
