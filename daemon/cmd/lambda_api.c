#include "cmd/lambda_api.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"

#include <curl/curl.h>
#include <string.h>

enum { PAYLOAD_LIMIT = 8 << 20, POST_SECONDS = 30 };

struct lambda_api {
    CURL *easy;
    char *base_url;
};

struct lambda_api *lambda_api_new(struct error *error)
{
    const char *address = getenv("AWS_LAMBDA_RUNTIME_API");

    if (!address || !*address) {
        error_usage(error, "AWS_LAMBDA_RUNTIME_API is not set, so this is not AWS Lambda");
        error_hint(error, "elsewhere, use: syncd sync --time-limit SECONDS");
        return NULL;
    }
    struct lambda_api *api = xmalloc(sizeof *api);

    *api = (struct lambda_api){must_allocate(curl_easy_init()),
                               xasprintf("http://%s/2018-06-01/runtime", address)};
    return api;
}

void lambda_api_free(struct lambda_api *api)
{
    if (!api)
        return;
    curl_easy_cleanup(api->easy);
    free(api->base_url);
    free(api);
}

static size_t on_write(char *from, size_t size, size_t count, void *context)
{
    struct buffer *answer = context;

    buffer_add(answer, from, size * count);
    return answer->size > PAYLOAD_LIMIT ? 0 : size * count;
}

/* Returns the status, or 0 if there is no answer. */
static long perform(struct lambda_api *api, const char *path, struct buffer *answer,
                    struct error *error)
{
    AUTO_FREE char *url = xasprintf("%s/%s", api->base_url, path);
    long status = 0;

    curl_easy_setopt(api->easy, CURLOPT_URL, url);
    curl_easy_setopt(api->easy, CURLOPT_PROXY, "");
    curl_easy_setopt(api->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(api->easy, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(api->easy, CURLOPT_WRITEDATA, answer);

    CURLcode result = curl_easy_perform(api->easy);

    if (result != CURLE_OK)
        return error_set(error, ERROR_TRANSIENT, "lambda_api",
                         "cannot reach Lambda's Runtime API: %s", curl_easy_strerror(result));
    curl_easy_getinfo(api->easy, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 != 2)
        error_set(error, ERROR_TRANSIENT, "lambda_api", "Lambda's Runtime API answered %ld to %s",
                  status, path);
    return status;
}

static const char *header_of(struct lambda_api *api, const char *name)
{
    struct curl_header *header;

    return curl_easy_header(api->easy, name, 0, CURLH_HEADER, -1, &header) == CURLHE_OK
               ? header->value
               : "";
}

bool lambda_api_next(struct lambda_api *api, struct lambda_call *call, struct error *error)
{
    curl_easy_reset(api->easy);
    buffer_truncate(&call->payload, 0);
    if (perform(api, "invocation/next", &call->payload, error) / 100 != 2)
        return false;
    text_copy(call->id, sizeof call->id, header_of(api, "Lambda-Runtime-Aws-Request-Id"));

    double deadline_ms = strtod(header_of(api, "Lambda-Runtime-Deadline-Ms"), NULL);

    call->deadline = clock_monotonic() + (deadline_ms - (double)clock_wall_ms()) / 1000;
    return (*call->id && deadline_ms > 0) ||
           error_set(error, ERROR_TRANSIENT, "lambda_api",
                     "Lambda's Runtime API gave a call with no id or no deadline");
}

/* Only a 500 means that the process is of no more use. A 4xx is about one call. */
static bool post(struct lambda_api *api, const char *path, const json_t *body, const char *header,
                 struct error *error)
{
    AUTO_FREE char *text = json_compact(body);
    AUTO_BUFFER struct buffer answer = {0};
    struct curl_slist *headers =
        must_allocate(curl_slist_append(NULL, "Content-Type: application/json"));

    if (header)
        headers = must_allocate(curl_slist_append(headers, header));
    curl_easy_reset(api->easy);
    curl_easy_setopt(api->easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(api->easy, CURLOPT_POSTFIELDS, text);
    curl_easy_setopt(api->easy, CURLOPT_TIMEOUT, (long)POST_SECONDS);

    long status = perform(api, path, &answer, error);

    curl_slist_free_all(headers);
    if (status / 100 == 4)
        log_error(LOG_WARN, NULL, NULL, error);
    return status / 100 == 2 || status / 100 == 4;
}

bool lambda_api_respond(struct lambda_api *api, const struct lambda_call *call,
                        const json_t *response, struct error *error)
{
    AUTO_FREE char *path = xasprintf("invocation/%s/response", call->id);

    return post(api, path, response, NULL, error);
}

bool lambda_api_fail(struct lambda_api *api, const struct lambda_call *call,
                     const struct error *failure, struct error *error)
{
    AUTO_FREE char *path =
        call ? xasprintf("invocation/%s/error", call->id) : xstrdup("init/error");
    AUTO_FREE char *header = xasprintf("Lambda-Runtime-Function-Error-Type: Runtime.%s",
                                       call ? "UnknownReason" : "ConfigInvalid");
    AUTO_FREE char *message =
        xasprintf("%s%s%s", failure->message, *failure->hint ? "; hint: " : "", failure->hint);
    AUTO_JSON json_t *body = json_pack("{so so s[]}", "errorMessage", json_lossy_string(message),
                                       "errorType", json_lossy_string(failure->code), "stackTrace");

    return post(api, path, body, header, error);
}
