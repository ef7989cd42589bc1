#include "connectors/sheets/google.h"

#include "common/clock.h"
#include "common/crash.h"
#include "common/json.h"
#include "common/json_scan.h"
#include "common/outbound.h"
#include "common/text.h"
#include "config.h"
#include "connectors/sheets/oauth.h"

#include <curl/curl.h>
#include <math.h>
#include <string.h>
#include <time.h>

#define GOOGLE_QUOTA "google_quota"

enum {
    REQUESTS_A_MINUTE = 55, /* of the 60 reads, and the 60 writes, that a user has */
    CONNECT_SECONDS = 10,
    ANSWER_SECONDS = 190, /* Google gives up after 180 */
    ANSWER_BYTES = 256 << 20,
    OVERTIME_SECONDS = 10, /* for requests, once the run is cut */
    RETRIES = 3,
    QUOTA_RETRIES = 9, /* their waits add up to more than the minute that refills a quota */
};

/* When each of the latest requests stops counting. */
struct quota {
    double free_at[REQUESTS_A_MINUTE];
    size_t next;
};

struct google {
    const json_t *config;
    struct record_queue *queue;
    CURL *easy;
    char *token;
    bool must_not_repeat; /* of the request in flight */
    struct quota reads, writes;
};

struct google *google_new(const json_t *config, struct record_queue *queue)
{
    struct google *google = xmalloc(sizeof *google);

    *google = (struct google){.config = config,
                              .queue = queue,
                              .easy = must_allocate(curl_easy_init()),
                              .token = xstrdup(json_text(config, "access_token"))};
    return google;
}

void google_free(struct google *google)
{
    if (!google)
        return;
    curl_easy_cleanup(google->easy);
    free(google->token);
    free(google);
}

/* False if the run is cut first. */
static bool sleep_until(const struct google *google, double until)
{
    for (double left; (left = until - clock_monotonic()) > 0;) {
        if (google->queue && record_queue_is_cut(google->queue))
            return false;
        nanosleep(&(struct timespec){0, (long)(fmin(left, 0.1) * 1e9)}, NULL);
    }
    return true;
}

static bool interrupted(struct error *error)
{
    return error_set(error, ERROR_TRANSIENT, "interrupted",
                     "the run was stopped while it waited for Google's quota");
}

static bool await_turn(const struct google *google, struct quota *quota, struct error *error)
{
    if (!sleep_until(google, quota->free_at[quota->next]))
        return interrupted(error);
    quota->free_at[quota->next] = clock_monotonic() + MINUTE;
    quota->next = (quota->next + 1) % REQUESTS_A_MINUTE;
    return true;
}

bool google_await_write(struct google *google, struct error *error)
{
    return await_turn(google, &google->writes, error);
}

bool google_back_off(struct google *google, int failures, struct error *error)
{
    bool over_quota = text_equal(error->code, GOOGLE_QUOTA);
    double seconds = ldexp(1 + arc4random_uniform(250) / 1000.0, failures - 4);

    if (error->kind != ERROR_TRANSIENT || failures > (over_quota ? QUOTA_RETRIES : RETRIES))
        return false;
    return sleep_until(google, clock_monotonic() + seconds) || (over_quota && interrupted(error));
}

static int is_out_of_time(void *queue, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                          curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return queue && record_queue_time_left(queue) < -OVERTIME_SECONDS;
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
    struct buffer *answer = context;

    buffer_add(answer, data, size * count);
    return answer->size > ANSWER_BYTES ? 0 : size * count;
}

/* Returns the HTTP status, or 0 and an error. With no token, `body` is sent as a form. */
static long send_request(struct google *google, const char *url, const char *token,
                         const char *body, struct buffer *answer, struct error *error)
{
    struct curl_slist *headers = must_allocate(curl_slist_append(NULL, "Expect:"));
    CURL *easy = google->easy;
    long status = 0, sent = 0;

    curl_easy_reset(easy);
    buffer_truncate(answer, 0);
    if (token) {
        headers = must_allocate(curl_slist_append(headers, "Content-Type: application/json"));
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, token);
    }
    if (body)
        curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body);
    /* libcurl sends a request again if a connection that it reused dies before the answer. */
    curl_easy_setopt(easy, CURLOPT_FRESH_CONNECT, (long)google->must_not_repeat);
    outbound_set_url(easy, url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    /* Google compresses only for an agent that says "gzip". */
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "syncd/" PACKAGE_VERSION " (gzip)");
    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)ANSWER_SECONDS);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, answer);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, is_out_of_time);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, google->queue);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);

    CURLcode result = curl_easy_perform(easy);

    curl_slist_free_all(headers);
    curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent);
    if (result == CURLE_OK)
        curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    else
        error_set(error, ERROR_TRANSIENT, sent && token ? GOOGLE_IN_DOUBT : "google_unreachable",
                  "no answer from Google: %s",
                  result == CURLE_ABORTED_BY_CALLBACK ? "the run ran out of time to wait"
                                                      : curl_easy_strerror(result));
    return status;
}

static bool is_token(const char *text)
{
    for (const char *at = text; *at; at++)
        if (*at < '!' || *at > '~')
            return false;
    return *text;
}

/* The token endpoint reports some transient errors as a 400 or 401, under either of two keys. */
static bool is_transient_refusal(long status, const json_t *answer)
{
    static const char *const faults[] = {"internal_failure", "server_error",
                                         "temporarily_unavailable"};

    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (text_equal(json_text(answer, "error"), faults[i]) ||
            text_equal(json_text(answer, "error_description"), faults[i]))
            return true;
    return status < 400 || status == 408 || status == 429 || status >= 500;
}

bool google_sign_in(struct google *google, struct error *error)
{
    if (google->token)
        return true;

    const char *url =
        json_text_or(google->config, "token_url", "https://oauth2.googleapis.com/token");
    AUTO_FREE char *form = oauth_token_request(google->config, url, error);
    AUTO_BUFFER struct buffer text = {0};
    long status = form ? send_request(google, url, NULL, form, &text, error) : 0;
    AUTO_JSON json_t *answer = json_loads(buffer_text(&text), 0, NULL);

    if (!status)
        return false;
    if (status == 200 && is_token(json_text_or(answer, "access_token", ""))) {
        google->token = xstrdup(json_text(answer, "access_token"));
        return true;
    }
    if (is_transient_refusal(status, answer))
        return error_set(error, ERROR_TRANSIENT, "google_unreachable",
                         "Google gave no access token (%ld)", status);
    error_set(error, ERROR_BLOCKED, "google_denied", "Google refused the credentials (%ld, %s): %s",
              status, json_text_or(answer, "error", "no code"),
              json_text_or(answer, "error_description", "no reason given"));
    return error_hint(error, "give a new refresh_token or service_account; the latter also needs "
                             "this machine's clock to be right");
}

static bool explain(long status, const struct buffer *text, struct error *error)
{
    static const struct {
        long status;
        enum error_kind kind;
        const char *code, *hint;
    } meanings[] = {
        {400, ERROR_BLOCKED, GOOGLE_REFUSED, ""},
        {401, ERROR_BLOCKED, "google_denied", "give a refresh_token or a service_account"},
        {403, ERROR_BLOCKED, "google_denied",
         "share the spreadsheet with the account as an editor, and enable the Sheets API in its "
         "project"},
        {404, ERROR_BLOCKED, GOOGLE_NOT_FOUND, "check spreadsheet_id"},
        {429, ERROR_TRANSIENT, GOOGLE_QUOTA, "pipelines that sign in as one user share its quota"},
        {0, ERROR_TRANSIENT, GOOGLE_IN_DOUBT, ""},
    };
    AUTO_JSON json_t *answer = json_loads(buffer_text(text), 0, NULL);
    size_t i = 0;

    while (meanings[i].status && meanings[i].status != status)
        i++;
    error_set(error, meanings[i].kind, meanings[i].code, "Google Sheets answered %ld: %s", status,
              json_text_or(json_object_get(answer, "error"), "message", "not the API's JSON"));
    return error_hint(error, "%s", meanings[i].hint);
}

bool google_call(struct google *google, const char *path, const char *body, struct buffer *answer,
                 struct error *error)
{
    CRASH_AROUND(body ? "sheets" : NULL);
    const char *base = json_text_or(google->config, "base_url", "https://sheets.googleapis.com");
    int size = (int)strlen(base);
    AUTO_FREE char *url =
        xasprintf("%.*s/v4/spreadsheets%s", size - (base[size - 1] == '/'), base, path);

    for (bool renewed = false;; renewed = true) {
        if (!google_sign_in(google, error))
            return false;

        long status = send_request(google, url, google->token, body, answer, error);

        if (status == 200 && answer->size && scan_minify(answer->data, &answer->size))
            return true;
        if (status != 401 || renewed || !oauth_is_renewable(google->config))
            return status && explain(status, answer, error);
        free(google->token);
        google->token = NULL;
    }
}

bool google_get(struct google *google, const char *path, struct buffer *answer, struct error *error)
{
    for (int failures = 1;; failures++) {
        if (!await_turn(google, &google->reads, error))
            return false;
        if (google_call(google, path, NULL, answer, error))
            return true;
        if (!google_back_off(google, failures, error))
            return false;
    }
}

bool google_post_once(struct google *google, const char *path, const char *body,
                      struct buffer *answer, struct error *error)
{
    google->must_not_repeat = true;

    bool answered = google_call(google, path, body, answer, error);

    google->must_not_repeat = false;
    return answered;
}
