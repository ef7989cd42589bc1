#include "http/call.h"

#include "common/json.h"
#include "common/log.h"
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
    {"body_too_large", 413}, {"out_of_scope", 403},       {"too_many_refreshes", 429},
    {"source_refused", 502}, {"row_refused", 502},        {"erase_failed", 502},
    {"timed_out", 504},
};

static struct call *call_open(struct call filled)
{
    struct call *call = xmalloc(sizeof *call);

    *call = filled;
    call->query = arena_own(&call->arena, json_object());
    call->mistakes = arena_own(&call->arena, json_array());
    call->server->open_calls++;
    return call;
}

struct call *call_new(const struct server_listener *listener, struct evhttp_request *request)
{
    return call_open((struct call){
        .server = listener->server,
        .request = request,
        .client = client_begin(listener->clients, request),
        .role = ROLE_ANYONE,
        .is_probe = listener->kind == LISTENER_PROBES,
    });
}

struct call *call_new_inner(struct server *server, const char *actor, call_reply *reply)
{
    return call_open((struct call){
        .server = server,
        .reply = reply,
        .role = ROLE_LOCAL,
        .caller_name = actor,
        .actor = actor,
    });
}

static void call_free(struct call *call)
{
    call->server->open_calls--;
    arena_release(&call->arena);
    free(call);
}

static void reply_within(struct call *call, const json_t *answer, const struct error *error)
{
    call->reply(call->reply_context, answer, error);
    call_free(call);
}

void call_end(struct call *call, int status)
{
    AUTO_FREE char *key = xasprintf("%d", status);
    json_t *answers = call->server->answers;
    bool by_token = call->role != ROLE_LOCAL && call->role != ROLE_ANYONE;
    bool audited = by_token && call->route && !text_equal(call->route->method, "GET");

    log_write(audited ? LOG_INFO : LOG_DEBUG,
              json_pack("{si ss* ss*}", "status", status, "id", call->id, "actor", call->actor),
              "%s %s", call->route ? call->route->method : "request with",
              call->route ? call->route->path : "no route");
    json_object_set_new(answers, key, json_integer(json_int_or(answers, key, 0) + 1));
    client_end(call->client);
    call_free(call);
}

const char *call_keep_text(struct call *call, const char *text)
{
    return text ? json_string_value(arena_own(&call->arena, json_lossy_string(text))) : NULL;
}

const char *call_header(struct call *call, const char *name)
{
    return call_keep_text(
        call, evhttp_find_header(evhttp_request_get_input_headers(call->request), name));
}

bool call_has_client(const struct call *call)
{
    return evhttp_request_get_connection(call->request);
}

void call_remove_header(struct call *call, const char *name)
{
    evhttp_remove_header(evhttp_request_get_output_headers(call->request), name);
}

void call_add_header(struct call *call, const char *name, const char *value)
{
    if (call->request)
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
    if (call->reply) {
        reply_within(call, body, NULL);
        return;
    }
    AUTO_FREE char *text = json_compact(body);
    AUTO_FREE char *line = xasprintf("%s\n", text);

    call_answer_text(call, status, MEDIA_JSON, line);
}

void call_fail(struct call *call, const struct error *error)
{
    if (call->reply) {
        reply_within(call, NULL, error);
        return;
    }
    int status = status_of_kind[error->kind];

    for (size_t i = 0; i < COUNT_OF(status_of_code); i++)
        if (text_equal(status_of_code[i].code, error->code))
            status = status_of_code[i].status;
    if (status >= 500 && !call->server->is_draining)
        log_write(LOG_ERROR, NULL, "cannot answer a request: %s", error->message);

    /* The daemon's own faults name its hosts, its files and its pipelines. */
    AUTO_JSON json_t *body = call->is_probe && status >= 500
                                 ? json_pack("{s{ss ss}}", "error", "code", "not_ready", "message",
                                             "the daemon is not ready; its log says why")
                                 : json_pack("{so}", "error", error_show(error));

    if (error->kind == ERROR_INVALID && json_array_size(call->mistakes))
        json_object_set(json_object_get(body, "error"), "mistakes", call->mistakes);
    call_answer(call, status, body);
}
