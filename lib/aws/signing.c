#include "aws/signing.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"

struct curl_slist *aws_sign_request(CURL *easy, const struct aws_signer *signer,
                                    struct curl_slist *headers)
{
    AUTO_FREE char *provider = xasprintf("aws:amz:%s:%s", signer->region, signer->service);
    AUTO_FREE char *session =
        signer->session_token ? xasprintf("x-amz-security-token: %s", signer->session_token) : NULL;

    curl_easy_setopt(easy, CURLOPT_AWS_SIGV4, provider);
    curl_easy_setopt(easy, CURLOPT_USERNAME, signer->key_id);
    curl_easy_setopt(easy, CURLOPT_PASSWORD, signer->secret);
    return session ? must_allocate(curl_slist_append(headers, session)) : headers;
}

void aws_add_encoded(struct buffer *url, const char *text, const char *kept)
{
    for (; *text; text++)
        if (strchr(AWS_NAME_CHARACTERS ".~", *text) || strchr(kept, *text))
            buffer_add_char(url, *text);
        else
            buffer_printf(url, "%%%02X", (unsigned char)*text);
}

static void add_hex(struct buffer *text, const unsigned char digest[SHA256_DIGEST_LENGTH])
{
    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        buffer_printf(text, "%02x", digest[i]);
}

void aws_add_digest(struct buffer *text, const char *bytes, size_t size)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    SHA256((const unsigned char *)bytes, size, digest);
    add_hex(text, digest);
}

/* Each part of the scope keys the next, and the last keys the text. */
static void add_signature(struct buffer *url, const struct aws_signer *signer, const char *day,
                          const char *text)
{
    const char *const steps[] = {day, signer->region, signer->service, "aws4_request", text};
    AUTO_BUFFER struct buffer key = {0};
    unsigned char digest[SHA256_DIGEST_LENGTH];

    buffer_printf(&key, "AWS4%s", signer->secret);
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        must_allocate(HMAC(EVP_sha256(), key.data, (int)key.size, (const unsigned char *)steps[i],
                           strlen(steps[i]), digest, NULL));
        buffer_truncate(&key, 0);
        buffer_add(&key, digest, sizeof digest);
    }
    add_hex(url, digest);
}

/* libcurl can only sign in headers. */
char *aws_presign(const struct aws_signer *signer, const char *host, const char *query, int64_t now,
                  int seconds)
{
    AUTO_BUFFER struct buffer parameters = {0};
    AUTO_BUFFER struct buffer request = {0};
    AUTO_BUFFER struct buffer signed_text = {0};
    struct buffer url = {0};
    char day[16], time[24];
    struct tm parts;

    gmtime_r(&(time_t){now}, &parts);
    strftime(day, sizeof day, "%Y%m%d", &parts);
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", &parts);

    AUTO_FREE char *scope =
        xasprintf("%s/%s/%s/aws4_request", day, signer->region, signer->service);
    AUTO_FREE char *credential = xasprintf("%s/%s", signer->key_id, scope);

    buffer_printf(&parameters, "%s&X-Amz-Algorithm=" ALGORITHM "&X-Amz-Credential=", query);
    aws_add_encoded(&parameters, credential, "");
    buffer_printf(&parameters, "&X-Amz-Date=%s&X-Amz-Expires=%d", time, seconds);
    if (signer->session_token) {
        buffer_add_text(&parameters, "&X-Amz-Security-Token=");
        aws_add_encoded(&parameters, signer->session_token, "");
    }
    buffer_printf(&request, "GET\n/\n%s&X-Amz-SignedHeaders=host\nhost:%s\n\nhost\n",
                  parameters.data, host);
    aws_add_digest(&request, "", 0);
    buffer_printf(&signed_text, ALGORITHM "\n%s\n%s\n", time, scope);
    aws_add_digest(&signed_text, request.data, request.size);

    buffer_printf(&url, "%s/?%s&X-Amz-Signature=", host, parameters.data);
    add_signature(&url, signer, day, signed_text.data);
    buffer_add_text(&url, "&X-Amz-SignedHeaders=host");
    return buffer_take(&url);
}

char *aws_next_element(const char **rest, const char *name)
{
    AUTO_FREE char *tag = xasprintf("<%s>", name);
    const char *start = strstr(*rest, tag);

    if (!start)
        return NULL;
    start += strlen(tag);
    *rest = start + strcspn(start, "<");
    return xstrndup(start, (size_t)(*rest - start));
}

char *aws_error_code(const char *body)
{
    char *code = aws_next_element(&body, "Code") ?: xstrdup("");

    code[MIN(strspn(code, AWS_NAME_CHARACTERS), 40)] = 0;
    return code;
}
