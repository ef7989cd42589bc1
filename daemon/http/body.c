#include "http/body.h"

#include "common/json.h"
#include "common/json_scan.h"
#include "common/text.h"

#include <event2/buffer.h>
#include <string.h>

enum { MOST_BODY_VALUES = 200000 };

/*
 * Moves the elements of the route's verbatim array into `texts`, and leaves the array empty. Events
 * and records hold text that jansson would refuse. A body that is no JSON is left to the parser.
 */
static bool lift_texts(struct call *call, struct buffer *body, struct error *error)
{
    AUTO_BUFFER struct buffer copy = {0};

    buffer_add(&copy, body->data, body->size);
    if (!scan_minify(copy.data, &copy.size))
        return true;

    struct slice list = slice_get((struct slice){copy.data, copy.size}, call->route->verbatim),
                 each;

    if (!slice_is_array(list))
        return true;

    json_t *texts = call->texts = arena_own(&call->arena, json_array());

    for (struct slice rest = slice_inside(list); slice_next(&rest, &each);) {
        if (json_array_size(texts) == MOST_BODY_VALUES)
            return error_set(error, ERROR_INVALID, "body_too_large",
                             "\"%s\" has more than the limit of %s items", call->route->verbatim,
                             count_format(MOST_BODY_VALUES).text);
        json_array_append_new(texts, json_stringn_nocheck(each.data, each.size));
    }
    buffer_truncate(body, 0);
    buffer_printf(body, "%.*s[]%s", (int)(list.data - copy.data), copy.data, list.data + list.size);
    return true;
}

/* Ignoring a body such as {"repair": true} would do something else than was asked. */
static bool require_no_body(const struct call *call, struct evbuffer *input, struct error *error)
{
    size_t size = evbuffer_get_length(input);

    if (!size || text_equal(call->route->method, "GET"))
        return true;

    AUTO_FREE char *text = xstrndup((const char *)evbuffer_pullup(input, -1), size);

    if (strspn(text, "{} \t\r\n") == size)
        return true;
    error_invalid(error, "body", "pass this route's options in the query string");
    if (call->route->body_hint)
        error_hint(error, "%s", call->route->body_hint);
    return false;
}

bool body_read(struct call *call, struct error *error)
{
    struct evbuffer *input = evhttp_request_get_input_buffer(call->request);
    size_t size = evbuffer_get_length(input);
    size_t limit = call->route->verbatim ? LARGEST_RUN_BODY : LARGEST_BODY;

    if (size > limit)
        return error_set(error, ERROR_INVALID, "body_too_large",
                         "the body is larger than the limit of %zu MiB", limit >> 20);
    /* A signature is of the bytes as they came, whatever they are. */
    if (call->route->signed_by_sender) {
        const char *bytes = size ? (const char *)evbuffer_pullup(input, -1) : "";

        call->body = arena_own(&call->arena, json_stringn_nocheck(bytes, size));
        return true;
    }
    if (!call->route->body)
        return require_no_body(call, input, error);

    const char *text = (const char *)evbuffer_pullup(input, -1);
    size_t byte_order_mark = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    AUTO_BUFFER struct buffer content = {0};

    buffer_add(&content, size ? text + byte_order_mark : "", size - byte_order_mark);
    evbuffer_drain(input, size);
    if ((call->route->verbatim && !lift_texts(call, &content, error)) ||
        !json_check_size(content.data, content.size, MOST_BODY_VALUES, "the body", error))
        return false;

    call->body = arena_own(&call->arena, json_parse(content.data, content.size, "the body", error));
    if (!call->body)
        return false;
    return json_is_object(call->body) ||
           error_set(error, ERROR_INVALID, "invalid_json", "the body must be a JSON object");
}
