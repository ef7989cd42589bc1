#include "http/refusal.h"

#include "common/json.h"

#include <event2/http.h>
#include <string.h>

int refusal_status(struct evbuffer *output)
{
    struct evbuffer_iovec first;
    char start[sizeof "HTTP/1.1 400"] = "";

    if (evbuffer_peek(output, -1, NULL, &first, 1) < 1 || first.iov_len < sizeof start)
        return 0;
    memcpy(start, first.iov_base, sizeof start - 1);

    long status = strtol(start + strcspn(start, " "), NULL, 10);

    return status >= HTTP_BADREQUEST ? (int)status : 0;
}

static bool explain(int status, size_t largest_body, struct error *error)
{
    switch (status) {
    case HTTP_ENTITYTOOLARGE:
        return error_set(error, ERROR_INVALID, "body_too_large",
                         "the body is larger than the limit of %zu MiB", largest_body >> 20);
    case HTTP_HEADERS_TOO_LARGE:
        return error_set(error, ERROR_INVALID, "headers_too_large",
                         "the URL and headers are past the limit of %d KiB or %d lines",
                         LARGEST_HEADERS >> 10, MOST_HEADER_LINES);
    case HTTP_SERVUNAVAIL:
        error_set(error, ERROR_TRANSIENT, "too_many_bodies",
                  "the requests under way hold more than the limit of %d MiB", MOST_HELD >> 20);
        return error_hint(error, "try again, with fewer large ones at a time");
    case HTTP_NOTIMPLEMENTED:
        return error_set(error, ERROR_INVALID, "method_not_allowed", "no route takes this method");
    default:
        return error_set(error, ERROR_INVALID, "invalid_request",
                         "the request's first line, a header or a chunk is not understood");
    }
}

void refusal_write(struct evbuffer *output, int status, size_t largest_body)
{
    struct error error;

    explain(status, largest_body, &error);

    AUTO_JSON json_t *body = json_pack("{so}", "error", error_show(&error));
    AUTO_FREE char *text = json_compact(body);

    evbuffer_unfreeze(output, true);
    evbuffer_drain(output, evbuffer_get_length(output));
    evbuffer_add_printf(output,
                        "HTTP/1.1 %d Refused\r\nContent-Type: application/json\r\n"
                        "Content-Length: %zu\r\nConnection: close\r\n%s\r\n%s\n",
                        status, strlen(text) + 1,
                        error.kind == ERROR_TRANSIENT ? "Retry-After: 1\r\n" : "", text);
}
