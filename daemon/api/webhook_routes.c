/* Taking in webhooks. Anyone may call, so only the log says why a caller was refused. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "queue/configs.h"
#include "store/inbox.h"
#include "store/jobs.h"
#include "store/pipelines.h"

#include <event2/buffer.h>
#include <string.h>

enum { SECONDS_BETWEEN_COMPLAINTS = 5 };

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

static json_t *refusal(const char *reason)
{
    return json_pack("{so}", "refused", json_lossy_string(reason));
}

json_t *webhook_receive(struct transaction *transaction, json_t *arguments)
{
    const char *id = json_text(arguments, "id"), *body = json_text(arguments, "body");
    const json_t *pipeline = pipelines_find(transaction, id);
    const json_t *filled = pipeline ? configs_of(transaction, pipeline) : NULL;
    struct error error;

    if (!filled)
        return refusal("there is no such pipeline");

    AUTO_FREE char *event_id = authenticate(filled, arguments, &error);
    AUTO_JSON json_t *text = event_id ? json_string(body) : NULL;

    if (!event_id && error.kind != ERROR_INVALID) {
        error_prefix(&error, "pipeline \"%s\"", id);
        return refusal(error.message);
    }
    if (!json_equal(text, json_object_get(arguments, "body"))) {
        error_set(&transaction->error, ERROR_INVALID, "invalid_event",
                  "the body is not an event: a JSON object, in UTF-8, with an id");
        return NULL;
    }
    inbox_add(transaction, pipeline, event_id, text);
    return json_pack("{sb}", "woken", jobs_wake(transaction, id));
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

static void on_received(void *context, json_t *result, const struct error *error)
{
    AUTO_JSON json_t *answer = json_pack("{sb}", "received", true);
    struct call *call = context;
    struct error vague;

    if (json_text(result, "refused")) {
        refuse(call, json_text(result, "refused"));
    } else if (!error) {
        if (json_flag_or(result, "woken", false))
            queue_wake(call->api->queue);
        queue_deliver(call->api->queue, json_text(call->arguments, "id"));
        /* Whoever can sign is no stranger, and may keep the connection. */
        evhttp_remove_header(evhttp_request_get_output_headers(call->request), "Connection");
        call_answer(call, HTTP_OK, answer);
    } else if (error->kind == ERROR_INVALID || text_equal(error->code, "inbox_full")) {
        call_fail(call, error);
    } else {
        log_write(LOG_ERROR, NULL, "cannot store a webhook: %s", error->message);
        error_set(&vague, ERROR_PASSING, "unavailable", "the event cannot be stored just now");
        call_fail(call, &vague);
    }
}

void handle_webhook(struct call *call)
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
    call_submit(call, call->route->work, on_received);
}
