/*
 * libcurl 7.88 signs the path and the query just as they are given, sends no x-amz-content-sha256,
 * and would sign an upload as if it were empty. So this file encodes, sorts and hashes by itself.
 */
#include "export/s3_request.h"

#include "aws/settings.h"
#include "aws/signing.h"
#include "common/crash.h"
#include "common/json.h"
#include "common/outbound.h"
#include "common/random.h"
#include "common/text.h"
#include "common/url.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { TRIES = 6, FIRST_PAUSE_MS = 200, NAP_MS = 20, CONNECT_SECONDS = 10, STALL_SECONDS = 60 };

struct s3_client {
    CURL *easy;
    json_t *settings;
    const char *bucket, *region;
    char *base_url; /* ends in a slash */
    struct stop_check stop;
};

/* One try. */
struct exchange {
    const struct s3_client *client;
    const struct buffer *body;
    size_t sent;
    struct buffer *answer;
    CURLcode result;
    long status;
};

static const struct refusal {
    const char *code, *hint;
} refusals[] = {
    {"NoSuchBucket", "make the bucket, or correct its name"},
    {"InvalidAccessKeyId", "check AWS_ACCESS_KEY_ID; a temporary key needs AWS_SESSION_TOKEN"},
    {"SignatureDoesNotMatch", "check AWS_SECRET_ACCESS_KEY"},
    {"ExpiredToken", "get new credentials; a daemon must be restarted to use them"},
    {"InvalidToken", "check AWS_SESSION_TOKEN"},
    {"RequestTimeTooSkewed", "set this machine's clock"},
    {"PermanentRedirect", "set AWS_REGION to the bucket's region"},
    {"TemporaryRedirect", "set AWS_REGION to the bucket's region"},
    {"AuthorizationHeaderMalformed", "set AWS_REGION to the bucket's region"},
    {"IllegalLocationConstraintException", "set AWS_REGION to the bucket's region"},
    {NULL, "the key needs s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject there"},
};

static bool check_settings(const json_t *settings, const char *region, struct error *error)
{
    if (!json_text(settings, "AWS_ACCESS_KEY_ID") ||
        !json_text(settings, "AWS_SECRET_ACCESS_KEY")) {
        error_set(error, ERROR_INVALID, "no_credentials",
                  "an export to S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
        return error_hint(error, "set them in syncd's environment; for a profile or a role, "
                                 "\"aws configure export-credentials --format env\" prints them");
    }
    if (!aws_check_key(settings, error))
        return false;
    return (strlen(region) < 64 && !region[strspn(region, AWS_NAME_CHARACTERS)]) ||
           error_usage(error, "AWS_REGION is not a region's name, such as eu-west-1");
}

static char *url_at_endpoint(const char *endpoint, const char *bucket, struct error *error)
{
    AUTO_FREE char *host = url_part(endpoint, CURLUPART_HOST);
    size_t size = strlen(endpoint);

    if (!host || strpbrk(endpoint, "@?#") ||
        !(text_starts_with(endpoint, "https://") || text_starts_with(endpoint, "http://"))) {
        error_usage(error,
                    "AWS_ENDPOINT_URL must be like https://host:port, with no user or query");
        return NULL;
    }
    return xasprintf("%.*s/%s/", (int)(size - (endpoint[size - 1] == '/')), endpoint, bucket);
}

/* AWS's certificate does not cover a host name that is made from a bucket with a dot. */
static char *url_at_aws(const char *region, const char *bucket)
{
    const char *domain = aws_domain(region);

    return bucket[strspn(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-")]
               ? xasprintf("https://s3.%s.%s/%s/", region, domain, bucket)
               : xasprintf("https://%s.s3.%s.%s/", bucket, region, domain);
}

struct s3_client *s3_client_new(const char *bucket, struct stop_check stop, struct error *error)
{
    AUTO_JSON json_t *settings = aws_settings();
    const char *region = json_text(settings, "AWS_REGION")
                             ?: json_text_or(settings, "AWS_DEFAULT_REGION", "us-east-1");
    const char *endpoint =
        json_text(settings, "AWS_ENDPOINT_URL_S3") ?: json_text(settings, "AWS_ENDPOINT_URL");

    if (!check_settings(settings, region, error))
        return NULL;

    char *url = endpoint ? url_at_endpoint(endpoint, bucket, error) : url_at_aws(region, bucket);
    struct s3_client *client = url ? xmalloc(sizeof *client) : NULL;

    if (client)
        *client = (struct s3_client){
            must_allocate(curl_easy_init()), json_incref(settings), bucket, region, url, stop};
    return client;
}

void s3_client_free(struct s3_client *client)
{
    if (!client)
        return;
    curl_easy_cleanup(client->easy);
    json_decref(client->settings);
    free(client->base_url);
    free(client);
}

static size_t on_read(char *to, size_t size, size_t count, void *context)
{
    struct exchange *exchange = context;
    size_t taken = MIN(size * count, exchange->body->size - exchange->sent);

    memcpy(to, buffer_text(exchange->body) + exchange->sent, taken);
    exchange->sent += taken;
    return taken;
}

/* libcurl starts again by itself when a kept connection turns out to be closed. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    (void)origin;
    ((struct exchange *)context)->sent = (size_t)offset;
    return CURL_SEEKFUNC_OK;
}

static size_t on_write(char *from, size_t size, size_t count, void *context)
{
    struct buffer *answer = ((struct exchange *)context)->answer;

    buffer_add(answer, from, size * count);
    return answer->size > TARGET_FILE_LIMIT ? 0 : size * count;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    struct stop_check stop = ((struct exchange *)context)->client->stop;

    (void)to_get, (void)got, (void)to_send, (void)sent;
    return stop.is_stopping(stop.context);
}

/* Returns the headers, which must outlive the transfer. */
static struct curl_slist *sign(const struct s3_client *client, const struct buffer *body)
{
    struct aws_signer signer = {json_text(client->settings, "AWS_ACCESS_KEY_ID"),
                                json_text(client->settings, "AWS_SECRET_ACCESS_KEY"),
                                json_text(client->settings, "AWS_SESSION_TOKEN"), client->region,
                                "s3"};
    AUTO_BUFFER struct buffer line = {0};

    buffer_add_text(&line, "x-amz-content-sha256: ");
    aws_add_digest(&line, body ? buffer_text(body) : "", body ? body->size : 0);
    return aws_sign_request(client->easy, &signer,
                            must_allocate(curl_slist_append(NULL, line.data)));
}

static void try_once(struct exchange *exchange, const char *method, const char *url)
{
    const struct s3_client *client = exchange->client;
    const char *authorities = json_text(client->settings, "AWS_CA_BUNDLE");
    CURL *easy = client->easy;

    curl_easy_reset(easy);

    struct curl_slist *headers = sign(client, exchange->body);

    outbound_set_url(easy, url);
    if (authorities)
        curl_easy_setopt(easy, CURLOPT_CAINFO, authorities);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(easy, CURLOPT_NOBODY, (long)text_equal(method, "HEAD"));
    if (exchange->body) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)exchange->body->size);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
        curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
        curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
        curl_easy_setopt(easy, CURLOPT_SEEKDATA, exchange);
    }
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(easy, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);

    __attribute__((unused)) bool writes = exchange->body || text_equal(method, "DELETE");
    CRASH_AROUND(writes ? "s3" : NULL);

    buffer_truncate(exchange->answer, 0);
    exchange->result = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &exchange->status);
    curl_slist_free_all(headers);
}

static bool fail_to_reach(const struct exchange *exchange, struct error *error)
{
    AUTO_FREE char *host = url_part(exchange->client->base_url, CURLUPART_HOST);
    bool is_untrusted = exchange->result == CURLE_PEER_FAILED_VERIFICATION ||
                        exchange->result == CURLE_SSL_CACERT_BADFILE;

    error_set(error, is_untrusted ? ERROR_BLOCKED : ERROR_TRANSIENT, "s3_unreachable",
              "cannot reach S3 at %s: %s", host, curl_easy_strerror(exchange->result));
    return is_untrusted && error_hint(error, "name its authority's certificate in AWS_CA_BUNDLE");
}

/* Of an error's body only the code is shown, since the rest can quote the session token. */
static bool judge(const struct exchange *exchange, const struct s3_request *request,
                  struct error *error)
{
    long status = exchange->status;

    if (exchange->result != CURLE_OK)
        return fail_to_reach(exchange, error);
    if (request->is_found)
        *request->is_found = status != 404;
    if (status / 100 == 2)
        return true;

    AUTO_FREE char *code = aws_error_code(buffer_text(exchange->answer));
    const struct refusal *refusal = refusals;

    if (status == 404 && request->is_found && !text_equal(code, "NoSuchBucket")) {
        buffer_truncate(exchange->answer, 0);
        return true;
    }

    bool may_pass = (status >= 500 && status != 501) || status == 408 || status == 409 ||
                    status == 429 || text_equal(code, "RequestTimeout");

    while (refusal->code && !text_equal(refusal->code, code))
        refusal++;
    error_set(error, may_pass ? ERROR_TRANSIENT : ERROR_BLOCKED,
              may_pass ? "s3_unavailable" : "s3_refused",
              "S3 answered %ld%s%s to %s " S3_SCHEME "%s/%s", status, *code ? " " : "", code,
              request->method, exchange->client->bucket, request->key);
    return !may_pass && error_hint(error, "%s", refusal->hint);
}

static bool back_off(const struct s3_client *client, int failures, struct error *error)
{
    int pause = (int)((FIRST_PAUSE_MS << (failures - 1)) * (0.5 + random_chance() / 2));

    for (; pause > 0 && may_go_on(client->stop, error); pause -= NAP_MS)
        usleep(NAP_MS * 1000);
    return pause <= 0;
}

bool s3_send(struct s3_client *client, const struct s3_request *request, struct error *error)
{
    AUTO_BUFFER struct buffer url = {0};
    AUTO_BUFFER struct buffer unwanted = {0};
    bool done;

    buffer_add_text(&url, client->base_url);
    aws_add_encoded(&url, request->key, "/");
    if (request->query)
        buffer_printf(&url, "?%s", request->query);
    for (int tries = 1;; tries++) {
        struct exchange exchange = {
            .client = client, .body = request->body, .answer = request->answer ?: &unwanted};

        try_once(&exchange, request->method, url.data);
        done = judge(&exchange, request, error);
        if (done || !may_go_on(client->stop, error) || error->kind != ERROR_TRANSIENT ||
            tries == TRIES || !back_off(client, tries, error))
            break;
    }
    return done;
}
