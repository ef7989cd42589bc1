#include "http/ndjson.h"

#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>

enum { MOST_UNREAD = 4096 };

static void on_all_sent(struct evhttp_connection *connection, void *context)
{
    struct ndjson *answer = context;

    (void)connection;
    if (answer->on_change)
        answer->on_change(answer);
}

static void on_hang_up(void *context)
{
    struct ndjson *answer = context;

    answer->connection = NULL;
    on_all_sent(NULL, answer);
}

void ndjson_begin(struct ndjson *answer, struct call *call)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(call->request);
    struct bufferevent *stream = evhttp_connection_get_bufferevent(connection);
    struct timeval timeout = timeval_of(CLIENT_TIMEOUT);

    answer->call = call;
    answer->connection = connection;
    call_add_header(call, "Content-Type", answer->eof_alone ? MEDIA_JSON : MEDIA_NDJSON);
    call_add_header(call, "Connection", "close");
    evhttp_send_reply_start(call->request, HTTP_OK, NULL);
    client_on_hang_up(call->client, on_hang_up, answer);
    /* Only a read finds out at once that the client has gone. So reads have no timeout. */
    bufferevent_set_timeouts(stream, NULL, &timeout);
    bufferevent_setwatermark(stream, EV_READ, 0, MOST_UNREAD);
    bufferevent_enable(stream, EV_READ);
}

static void write_message(struct buffer *text, const struct ndjson *answer, const char *type,
                          json_t *payload)
{
    if (answer->eof_alone) {
        buffer_add_json(text, json_incref(payload));
    } else if (text_equal(type, "lines")) {
        buffer_add_text(text, json_string_value(payload));
    } else {
        buffer_add_json(text, json_pack("{ss sO}", "type", type, type, payload));
        buffer_add_char(text, '\n');
    }
}

size_t ndjson_send(struct ndjson *answer, const char *type, json_t *payload)
{
    if (!answer->connection || (answer->eof_alone && !text_equal(type, "eof")))
        return 0;

    AUTO_BUFFER struct buffer text = {0};
    struct evbuffer *chunk = must_allocate(evbuffer_new());
    struct bufferevent *stream = evhttp_connection_get_bufferevent(answer->connection);

    write_message(&text, answer, type, payload);
    evbuffer_add(chunk, text.data, text.size);
    evhttp_send_reply_chunk_with_cb(answer->call->request, chunk, on_all_sent, answer);
    evbuffer_free(chunk);
    return evbuffer_get_length(bufferevent_get_output(stream));
}

void ndjson_end(struct ndjson *answer, json_t *eof)
{
    ndjson_send(answer, "eof", eof);
    client_on_hang_up(answer->call->client, NULL, NULL);
    evhttp_send_reply_end(answer->call->request);
    call_end(answer->call, HTTP_OK);
}
