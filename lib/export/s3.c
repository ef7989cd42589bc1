#include "export/s3.h"

#include "aws/signing.h"
#include "common/text.h"
#include "export/s3_request.h"

#include <ctype.h>
#include <string.h>

/* Most listings are over within their first few names. */
enum { FIRST_PAGE_KEYS = 10, PAGE_KEYS = 1000, ADDRESS_LIMIT = 700 };

struct bucket {
    struct target target;
    struct s3_client *client;
    char *name;
    char *prefix; /* empty, or ending in a slash */
};

static bool is_bucket_name(const char *name)
{
    if (!isalnum((unsigned char)*name))
        return false;
    while (isalnum((unsigned char)*name) || (*name && strchr("-._", *name)))
        name++;
    return !*name;
}

static bool is_plain_segment(const char *segment)
{
    for (const char *at = segment; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '\\')
            return false;
    return *segment && !text_equal(segment, ".") && !text_equal(segment, "..");
}

char *s3_normal_address(const char *address)
{
    size_t size = strlen(address);

    if (!text_starts_with(address, S3_SCHEME) || size > ADDRESS_LIMIT ||
        !utf8_is_valid(address, size))
        return NULL;
    size -= size > strlen(S3_SCHEME) && address[size - 1] == '/';

    AUTO_FREE char *copy = xstrndup(address, size);
    char *rest = copy + strlen(S3_SCHEME);
    bool is_sound = is_bucket_name(strsep(&rest, "/"));

    while (is_sound && rest)
        is_sound = is_plain_segment(strsep(&rest, "/"));
    return is_sound ? xstrndup(address, size) : NULL;
}

static bool send_for(struct target *target, const char *path, struct s3_request request,
                     struct error *error)
{
    struct bucket *bucket = (struct bucket *)target;
    AUTO_FREE char *key = xasprintf("%s%s", bucket->prefix, path);

    request.key = key;
    return s3_send(bucket->client, &request, error);
}

static bool put(struct target *target, const char *path, const struct buffer *content,
                struct error *error)
{
    return send_for(target, path, (struct s3_request){.method = "PUT", .body = content}, error);
}

static bool get(struct target *target, const char *path, struct buffer *content, bool *is_found,
                struct error *error)
{
    struct s3_request request = {.method = content ? "GET" : "HEAD", .answer = content};

    request.is_found = is_found;
    return send_for(target, path, request, error);
}

static bool remove_object(struct target *target, const char *path, struct error *error)
{
    bool is_found;

    return send_for(target, path, (struct s3_request){.method = "DELETE", .is_found = &is_found},
                    error);
}

static bool read_page(struct bucket *bucket, const char *prefix, const char *token,
                      struct buffer *page, struct error *error)
{
    AUTO_BUFFER struct buffer query = {0};

    if (token) {
        buffer_add_text(&query, "continuation-token=");
        aws_add_encoded(&query, token, "");
        buffer_add_char(&query, '&');
    }
    buffer_printf(&query, "delimiter=%%2F&list-type=2&max-keys=%d&prefix=",
                  token ? PAGE_KEYS : FIRST_PAGE_KEYS);
    aws_add_encoded(&query, prefix, "");

    struct s3_request request = {.method = "GET", .key = "", .query = query.data, .answer = page};

    return s3_send(bucket->client, &request, error) &&
           (strstr(buffer_text(page), "</ListBucketResult>") ||
            error_set(error, ERROR_BLOCKED, "s3_refused",
                      "the answer to a listing of %s is not in S3's format",
                      bucket->target.address));
}

/* A token may quote a key, and so hold XML's entities. */
static char *next_token(const char *page)
{
    static const char *const entities[][2] = {{"&amp;", "&"},   {"&lt;", "<"},   {"&gt;", ">"},
                                              {"&quot;", "\""}, {"&#34;", "\""}, {"&apos;", "'"},
                                              {"&#39;", "'"}};
    AUTO_FREE char *escaped = aws_next_element(&page, "NextContinuationToken");
    struct buffer token = {0};

    for (const char *at = escaped ?: ""; *at;) {
        size_t i = 0;

        while (i < COUNT_OF(entities) && !text_starts_with(at, entities[i][0]))
            i++;
        buffer_add(&token, i < COUNT_OF(entities) ? entities[i][1] : at, 1);
        at += i < COUNT_OF(entities) ? strlen(entities[i][0]) : 1;
    }
    return token.data;
}

/* S3 lists in order, so the first name that is too late ends the listing. */
static bool list(struct target *target, const char *folder, const char *before, name_visitor *visit,
                 void *context, struct error *error)
{
    struct bucket *bucket = (struct bucket *)target;
    AUTO_FREE char *prefix = xasprintf("%s%s/", bucket->prefix, folder);
    AUTO_BUFFER struct buffer page = {0};
    AUTO_FREE char *token = NULL;

    for (;;) {
        if (!read_page(bucket, prefix, token, &page, error))
            return false;
        for (const char *rest = page.data;;) {
            AUTO_FREE char *key = aws_next_element(&rest, "Key");
            const char *slash = key ? strrchr(key, '/') : NULL;

            if (!slash)
                break;
            if (strcmp(slash + 1, before) >= 0)
                return true;
            if (slash[1] && !visit(context, slash + 1, error))
                return false;
        }
        if (!strstr(page.data, "<IsTruncated>true"))
            return true;
        free(token);
        token = next_token(page.data);
        if (!token)
            return error_set(error, ERROR_BLOCKED, "s3_refused",
                             "the server of %s lacks ListObjectsV2", target->address);
    }
}

static void close_bucket(struct target *target)
{
    struct bucket *bucket = (struct bucket *)target;

    s3_client_free(bucket->client);
    free(bucket->name);
    free(bucket->prefix);
    free(bucket);
}

struct target *s3_open(const char *address, struct stop_check stop, struct error *error)
{
    AUTO_FREE char *normal = s3_normal_address(address);

    if (!normal) {
        error_usage(error, "the target is not like s3://bucket/prefix");
        return NULL;
    }

    struct bucket *bucket = xmalloc(sizeof *bucket);
    char *rest = normal + strlen(S3_SCHEME);

    bucket->target = (struct target){address, put, get, list, remove_object, close_bucket};
    bucket->name = xstrdup(strsep(&rest, "/"));
    bucket->prefix = rest ? xasprintf("%s/", rest) : xstrdup("");
    bucket->client = s3_client_new(bucket->name, stop, error);
    if (bucket->client)
        return &bucket->target;
    close_bucket(&bucket->target);
    return NULL;
}
