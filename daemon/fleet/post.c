#include "fleet/post.h"

#include "common/crash.h"
#include "common/outbound.h"
#include "common/text.h"
#include "common/url.h"
#include "config.h"

#include <pthread.h>

#define UNDELIVERED "notification_undelivered"

struct post {
    const char *url;
    char *body;
    struct event *done;
    pthread_t thread;
    bool has_thread;
    _Atomic bool is_aborted;

    CURLcode result;
    long status;
};

bool post_check_url(const char *url, const char *source, struct error *error)
{
    AUTO_FREE char *scheme = url_part(url, CURLUPART_SCHEME);

    return text_equal(scheme, "https") || text_equal(scheme, "http") ||
           error_usage(error, "%s must be one URL that starts with https:// or http://", source);
}

/* The status says all that is needed, and an endless body must not hold up the next message. */
// NOLINTNEXTLINE(readability-non-const-parameter): libcurl's signature
static size_t skip_body(char *data, size_t size, size_t count, void *context)
{
    size_t *received = context;

    (void)data;
    *received += size * count;
    return *received < 1 << 16 ? size * count : 0;
}

static int check_abort(void *context, curl_off_t to_receive, curl_off_t received,
                       curl_off_t to_send, curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return ((const struct post *)context)->is_aborted;
}

static void perform(struct post *post, CURL *easy)
{
    CRASH_AROUND("notify.post");

    post->result = curl_easy_perform(easy);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &post->status);
}

static void *send_post(void *context)
{
    struct post *post = context;
    CURL *easy = must_allocate(curl_easy_init());
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");
    size_t received = 0;

    headers = curl_slist_append(headers, "Expect:");
    outbound_set_url(easy, post->url);
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "syncd/" PACKAGE_VERSION);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, post->body);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT, (long)NOTIFICATION_TIME_LIMIT);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, skip_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, &received);
    curl_easy_setopt(easy, CURLOPT_XFERINFOFUNCTION, check_abort);
    curl_easy_setopt(easy, CURLOPT_XFERINFODATA, post);
    curl_easy_setopt(easy, CURLOPT_NOPROGRESS, 0L);
    perform(post, easy);
    curl_easy_cleanup(easy);
    curl_slist_free_all(headers);
    event_active(post->done, 0, 0);
    return NULL;
}

struct post *post_start(const char *url, const char *body, struct event *done)
{
    struct post *post = xmalloc(sizeof *post);

    *post =
        (struct post){.url = url, .body = xstrdup(body), .done = done, .result = CURLE_FAILED_INIT};
    post->has_thread = pthread_create(&post->thread, NULL, send_post, post) == 0;
    if (!post->has_thread)
        event_active(done, 0, 0);
    return post;
}

void post_abort(struct post *post)
{
    post->is_aborted = true;
}

/* libcurl's detailed messages name the host, and a receiver's answer may quote the path. */
static enum delivery_result judge(const struct post *post, struct error *error)
{
    long status = post->status;

    if (status >= 200 && status < 300)
        return DELIVERY_ACCEPTED;
    if (status >= 300)
        error_set(error, ERROR_TRANSIENT, UNDELIVERED,
                  "a notification was not delivered: the receiver answered %ld%s", status,
                  status < 400 ? ", and redirects are not followed" : "");
    else
        error_set(error, ERROR_TRANSIENT, UNDELIVERED, "a notification was not delivered: %s",
                  curl_easy_strerror(post->result));
    error_hint(error, "it is tried again; check --notify-url and its receiver");
    return status == 400 || status == 413 || status == 422 ? DELIVERY_REJECTED : DELIVERY_FAILED;
}

enum delivery_result post_finish(struct post *post, struct error *error)
{
    if (post->has_thread)
        pthread_join(post->thread, NULL);

    enum delivery_result result = judge(post, error);

    free(post->body);
    free(post);
    return result;
}
