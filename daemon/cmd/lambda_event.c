#include "cmd/lambda_event.h"

#include "common/json.h"
#include "common/text.h"

#include <openssl/evp.h>
#include <string.h>

/* Version 2.0 of the payload has names in lower case, and version 1.0 as they were sent. */
static const char *find_header(json_t *headers, const char *wanted)
{
    const char *name;
    json_t *value;

    json_object_foreach (headers, name, value)
        if (wanted && strcasecmp(name, wanted) == 0)
            return json_string_value(value);
    return NULL;
}

static bool add_decoded(struct buffer *body, const char *digits, size_t size)
{
    size_t plain =
        strspn(digits, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    size_t padding = strspn(digits + plain, "=");

    if (plain + padding != size || size % 4 || padding > 2)
        return false;

    AUTO_FREE unsigned char *bytes = xmalloc(size + 1);
    int padded = EVP_DecodeBlock(bytes, (const unsigned char *)digits, (int)size);

    if (padded > 0)
        buffer_add(body, bytes, (size_t)padded - padding);
    return padded >= 0;
}

bool lambda_event_parse(const char *payload, size_t size, const char *signature_header,
                        struct lambda_event *event, struct error *error)
{
    *event = (struct lambda_event){0};
    if (!size)
        return true;
    if (!json_check_size(payload, size, JSON_VALUE_LIMIT, "the call's payload", error))
        return false;

    /* What cannot be read may be a stranger's request, so it must not start a sync. */
    AUTO_JSON json_t *json = json_loadb(payload, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

    if (!json)
        return error_set(error, ERROR_INVALID, "bad_payload", "the call's payload is not JSON");
    event->is_http = json_object_get(json, "requestContext");
    if (!event->is_http)
        return true;

    const char *method =
        json_text(json_at(json, "requestContext.http"), "method") ?: json_text(json, "httpMethod");
    const json_t *body = json_object_get(json, "body");
    const char *text = json_string_value(body) ?: "";

    event->is_post = text_equal(method, "POST");
    event->signature = xstrdup(find_header(json_object_get(json, "headers"), signature_header));
    if (json_flag_or(json, "isBase64Encoded", false))
        return add_decoded(&event->body, text, json_string_length(body)) ||
               error_set(error, ERROR_INVALID, "bad_payload", "the request's body is not base64");
    buffer_add(&event->body, text, json_string_length(body));
    return true;
}

void lambda_event_release(struct lambda_event *event)
{
    free(event->signature);
    buffer_free(&event->body);
}
