#include "api/call.h"

#include "api/routes.h"
#include "api/view.h"
#include "common/json.h"
#include "common/text.h"

#include <event2/buffer.h>
#include <string.h>

static const int status_of_kind[] = {
    [ERROR_TRANSIENT] = 503, [ERROR_INVALID] = 400,  [ERROR_BLOCKED] = 500,
    [ERROR_NOT_FOUND] = 404, [ERROR_CONFLICT] = 409, [ERROR_FENCED] = 409,
};

static const struct {
    const char *code;
    int status;
} status_of_code[] = {
    {"bad_signature", 401},  {"unauthorized", 401},       {"forbidden", 403},
    {"not_allowed", 403},    {"method_not_allowed", 405}, {"generation_differs", 412},
    {"body_too_large", 413},
};

struct call *call_new(const struct server *server, struct evhttp_request *request)
{
    struct call *call = xmalloc(sizeof *call);

    *call = (struct call){
        .api = server->api,
        .request = request,
        .client = client_begin(server->clients, request),
        .role = ROLE_ANYONE,
        .arguments = json_object(),
    };
    call->api->open_calls++;
    return call;
}

void call_end(struct call *call, int status)
{
    AUTO_FREE char *key = xasprintf("%d", status);
    struct api *api = call->api;
    bool by_token = call->role == ROLE_ADMIN || call->role == ROLE_READ;
    bool audited = by_token && call->route && !text_equal(call->route->method, "GET");

    log_write(audited ? LOG_INFO : LOG_DEBUG,
              json_pack("{si ss* ss*}", "status", status, "id", json_text(call->arguments, "id"),
                        "actor", json_text(call->arguments, "actor")),
              "%s %s", call->route ? call->route->method : "request with",
              call->route ? call->route->path : "no route");
    json_object_set_new(api->answers, key, json_integer(json_int_or(api->answers, key, 0) + 1));
    api->open_calls--;
    client_end(call->client);
    json_decref(call->arguments);
    free(call);
}

void call_add_header(struct call *call, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(call->request), name, value);
}

void call_answer_text(struct call *call, int status, const char *content_type, const char *text)
{
    call_add_header(call, "Content-Type", content_type);
    if (evhttp_request_get_command(call->request) != EVHTTP_REQ_HEAD)
        evbuffer_add(evhttp_request_get_output_buffer(call->request), text, strlen(text));
    evhttp_send_reply(call->request, status, NULL, NULL);
    call_end(call, status);
}

void call_answer(struct call *call, int status, const json_t *body)
{
    AUTO_FREE char *text = json_compact(body);
    AUTO_FREE char *line = xasprintf("%s\n", text);

    call_answer_text(call, status, MEDIA_JSON, line);
}

void call_succeed(struct call *call, const json_t *answer, int status)
{
    AUTO_FREE char *version = call->route->versioned ? view_version(answer) : NULL;
    AUTO_FREE char *tag = version ? xasprintf("\"%s\"", version) : NULL;

    if (tag)
        call_add_header(call, "ETag", tag);
    if (!text_equal(call->route->method, "GET"))
        scheduler_wake(call->api->scheduler);
    call_answer(call, status ? status : HTTP_OK, answer);
}

void call_fail(struct call *call, const struct error *error)
{
    AUTO_JSON json_t *body = json_pack("{so}", "error", error_show(error));
    int status = status_of_kind[error->kind];

    for (size_t i = 0; i < COUNT_OF(status_of_code); i++)
        if (text_equal(status_of_code[i].code, error->code))
            status = status_of_code[i].status;
    if (status >= 500 && !call->api->draining)
        log_write(LOG_ERROR, NULL, "cannot answer a request: %s", error->message);
    call_answer(call, status, body);
}

void call_submit(struct call *call, store_work *work, store_done *done)
{
    store_submit(call->api->store, work, json_incref(call->arguments), done, call);
}
