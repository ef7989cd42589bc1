/* Taking in webhooks. Anyone may call, so only the log and status say why a caller was refused. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "scheduler/configs.h"
#include "scheduler/copy_status.h"
#include "store/inbox.h"
#include "store/jobs.h"
#include "store/pipelines.h"

#include <event2/buffer.h>
#include <string.h>
#include <sys/param.h>

enum { SECONDS_BETWEEN_COMPLAINTS = 5, MOST_IN_A_TRANSACTION = 64 };

/*
 * One pipeline's unanswered webhooks. Those that arrive during a transaction share the next, and so
 * its commit and its reading of the secrets, of which no copy is kept that could go stale.
 */
struct mailbag {
    LIST_ENTRY(mailbag) link;
    struct api *api;
    char *id;
    struct call **calls; /* oldest first */
    size_t count, storing;
    size_t suspects; /* the first calls, which failed together and now get a transaction each */
};

/* The event's id, which the caller frees, or NULL. */
static char *authenticate(const json_t *filled, const json_t *arguments, struct error *error)
{
    const struct source *source = resolve_source(filled, error);
    const json_t *body = json_object_get(arguments, "body");

    if (!source || !source->authenticate) {
        error_set(error, ERROR_BLOCKED, "no_webhooks", "its source takes no webhooks");
        return NULL;
    }
    return source->authenticate(
        pipeline_config(filled, SIDE_SOURCE),
        json_text_or(json_object_get(arguments, "signatures"), source->signature_header, ""),
        json_string_value(body), json_string_length(body), clock_wall_ms() / 1000, error);
}

/* `warning` is for the pipeline's status, or NULL. */
static json_t *refusal(const char *reason, json_t *warning)
{
    return json_pack("{so so*}", "refused", json_lossy_string(reason), "warning", warning);
}

static json_t *warning_of(struct error cause)
{
    error_prefix(&cause, "a webhook was refused");
    return error_show(&cause);
}

static bool report_full_inbox(const char *id, struct error *error)
{
    error_set(error, ERROR_TRANSIENT, "inbox_full", "the inbox of the pipeline \"%s\" is full", id);
    return error_hint(error, "start the pipeline, mend what makes it fail, or give the store more "
                             "disk space");
}

static bool report_no_event(struct error *error)
{
    return error_set(error, ERROR_INVALID, "invalid_event",
                     "the body is not an event: a JSON object, in UTF-8, with an id");
}

/* An event for the inbox, or else why it is "refused", or neither if it is no event. */
static json_t *examine(const json_t *filled, const json_t *arguments)
{
    json_t *body = json_object_get(arguments, "body");
    struct error error;

    if (!filled)
        return refusal("there is no such pipeline", NULL);

    AUTO_FREE char *event_id = authenticate(filled, arguments, &error);

    if (!event_id && error.kind != ERROR_INVALID) {
        /* What has no signature at all is not from the source. */
        json_t *warning = json_object_get(arguments, "signatures") ? warning_of(error) : NULL;

        error_prefix(&error, "pipeline \"%s\"", json_text(arguments, "id"));
        return refusal(error.message, warning);
    }
    if (event_id && strlen(json_string_value(body)) == json_string_length(body) &&
        utf8_is_valid(json_string_value(body), json_string_length(body)))
        return json_pack("{so sO}", "id", json_lossy_string(event_id), "text", body);
    report_no_event(&error);
    return json_pack("{so}", "warning", warning_of(error));
}

/* The pipeline has a warning from a refusal until a webhook is kept again. */
static void note_verdicts(struct transaction *transaction, json_t *pipeline, json_t *verdicts)
{
    json_t *verdict, *warning = NULL;
    bool any_kept = false;
    struct error error;
    size_t i;

    json_array_foreach (verdicts, i, verdict) {
        if (json_is_false(json_object_get(verdict, "kept"))) {
            report_full_inbox(json_text(pipeline, "id"), &error);
            json_object_set_new(verdict, "warning", warning_of(error));
        }
        any_kept |= json_flag_or(verdict, "kept", false);
        if (json_object_get(verdict, "warning"))
            warning = json_object_get(verdict, "warning");
    }
    if ((warning || any_kept) && health_note_webhook(pipeline, warning, transaction->now))
        pipelines_save(transaction, pipeline);
}

/* `calls` has the arguments of each, and the result a verdict on each. */
static json_t *receive(struct transaction *transaction, json_t *calls)
{
    const char *id = json_text(json_array_get(calls, 0), "id");
    json_t *pipeline = pipelines_find(transaction, id);
    bool is_live = pipeline && pipelines_status(pipeline) != STATUS_TEARDOWN;
    const json_t *filled = is_live ? configs_of(transaction, pipeline) : NULL;
    AUTO_JSON json_t *events = json_array();
    json_t *verdicts = json_array();

    for (size_t i = 0; i < json_array_size(calls); i++) {
        json_t *verdict = examine(filled, json_array_get(calls, i));

        json_array_append_new(verdicts, verdict);
        if (json_object_get(verdict, "text"))
            json_array_append(events, verdict);
    }
    inbox_add(transaction, pipeline, events);
    note_verdicts(transaction, pipeline, verdicts);

    bool any = json_array_size(events);

    return json_pack("{so sb sb}", "verdicts", verdicts, "any", any, "woken",
                     any && jobs_wake(transaction, id));
}

static void refuse(struct call *call, const char *reason)
{
    struct error error;

    if (clock_monotonic() >= call->api->next_complaint) {
        log_write(LOG_WARN, NULL, "refused a webhook: %s", reason);
        call->api->next_complaint = clock_monotonic() + SECONDS_BETWEEN_COMPLAINTS;
    }
    error_set(&error, ERROR_INVALID, "bad_signature", "the signature is missing, wrong or too old");
    call_fail(call, &error);
}

/* `verdict` is NULL if the store failed. */
static void answer(struct call *call, const json_t *verdict)
{
    struct error error;

    if (json_text(verdict, "refused")) {
        refuse(call, json_text(verdict, "refused"));
        return;
    }
    if (json_flag_or(verdict, "kept", false)) {
        AUTO_JSON json_t *receipt = json_pack("{sb}", "received", true);

        /* Whoever can sign is no stranger, and may keep the connection. */
        evhttp_remove_header(evhttp_request_get_output_headers(call->request), "Connection");
        call_answer(call, HTTP_OK, receipt);
        return;
    }
    if (!verdict)
        error_set(&error, ERROR_TRANSIENT, "unavailable", "the event cannot be stored just now");
    else if (json_object_get(verdict, "text"))
        report_full_inbox(json_text(call->arguments, "id"), &error);
    else
        report_no_event(&error);
    call_fail(call, &error);
}

static store_done on_received;

static void submit(struct mailbag *mailbag)
{
    json_t *calls = json_array();

    mailbag->storing = mailbag->suspects ? 1 : MIN(mailbag->count, MOST_IN_A_TRANSACTION);
    for (size_t i = 0; i < mailbag->storing; i++)
        json_array_append(calls, mailbag->calls[i]->arguments);
    store_submit(mailbag->api->store, receive, calls, on_received, mailbag);
}

static void on_received(void *context, json_t *result, const struct error *error)
{
    struct mailbag *mailbag = context;
    struct call *stored[MOST_IN_A_TRANSACTION];
    size_t count = mailbag->storing;

    /* One that the store cannot hold must not take the others with it. */
    if (error && count > 1 && !store_failure_is_transient(error)) {
        mailbag->suspects = count;
        submit(mailbag);
        return;
    }
    mailbag->suspects -= mailbag->suspects > 0;
    if (error)
        log_write(LOG_ERROR, NULL, "cannot store a webhook: %s", error->message);
    if (json_flag_or(result, "woken", false))
        scheduler_wake(mailbag->api->scheduler);
    if (json_flag_or(result, "any", false))
        scheduler_deliver(mailbag->api->scheduler, mailbag->id);
    memcpy(stored, mailbag->calls, count * sizeof(struct call *));
    mailbag->count -= count;
    memmove(mailbag->calls, mailbag->calls + count, mailbag->count * sizeof(struct call *));
    /* The store goes on while the answers are sent. */
    if (mailbag->count)
        submit(mailbag);
    for (size_t i = 0; i < count; i++)
        answer(stored[i], json_array_get(json_object_get(result, "verdicts"), i));
    if (mailbag->count)
        return;
    LIST_REMOVE(mailbag, link);
    free(mailbag->calls);
    free(mailbag->id);
    free(mailbag);
}

static void take_in(struct call *call)
{
    const char *id = json_text(call->arguments, "id");
    struct mailbag *mailbag;

    LIST_FOREACH (mailbag, &call->api->mailbags, link)
        if (text_equal(mailbag->id, id))
            break;
    if (!mailbag) {
        mailbag = xmalloc(sizeof *mailbag);
        *mailbag = (struct mailbag){.api = call->api, .id = xstrdup(id)};
        LIST_INSERT_HEAD(&call->api->mailbags, mailbag, link);
    }
    mailbag->calls = xreallocarray(mailbag->calls, mailbag->count + 1, sizeof(struct call *));
    mailbag->calls[mailbag->count++] = call;
    if (!mailbag->storing)
        submit(mailbag);
}

static void handle_webhook(struct call *call)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(call->request);
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(call->request);
    size_t size = evbuffer_get_length(input);

    /* The signature is of the bytes as they came, whatever they are. */
    json_object_set_new(
        call->arguments, "body",
        json_stringn_nocheck(size ? (const char *)evbuffer_pullup(input, -1) : "", size));
    for (const struct source *const *source = builtin_sources; *source; source++) {
        const char *name = (*source)->signature_header;
        const char *value = name ? evhttp_find_header(headers, name) : NULL;

        if (value)
            json_object_set_new(json_child(call->arguments, "signatures"), name,
                                json_lossy_string(value));
    }
    take_in(call);
}

const struct route webhook_routes[] = {
    {"POST", "/webhooks/{id}", "Take in a signed event for a pipeline", handle_webhook,
     .role = ROLE_ADMIN, .signed_by_sender = true, .answer = "Receipt"},
    {0},
};
