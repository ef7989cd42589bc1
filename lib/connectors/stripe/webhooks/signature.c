#include "connectors/stripe/webhooks/signature.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/json_scan.h"
#include "common/text.h"
#include "connectors/stripe/config/stripe_config.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <pthread.h>
#include <string.h>

enum { SIGNATURE_LIMIT = 16, TIME_DIGITS = 12, EVENT_ID_LIMIT = 255 };

struct claim {
    int64_t time; /* 0 if the header has none */
    unsigned char digests[SIGNATURE_LIMIT][SHA256_DIGEST_LENGTH];
    size_t count;
};

static void claim_add(struct claim *claim, const char *key, const char *value)
{
    size_t length = strlen(value);

    if (text_equal(key, "t") && length <= TIME_DIGITS && !value[strspn(value, "0123456789")]) {
        claim->time = strtoll(value, NULL, 10);
    } else if (text_equal(key, "v1") && claim->count < SIGNATURE_LIMIT &&
               length == 2 * sizeof *claim->digests && !value[strspn(value, "0123456789abcdef")]) {
        OPENSSL_hexstr2buf_ex(claim->digests[claim->count++], sizeof *claim->digests, NULL, value,
                              '\0');
    }
}

static void claim_read(struct claim *claim, const char *header)
{
    AUTO_FREE char *copy = xstrdup(header);

    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        char *key = strsep(&value, "=");

        if (value)
            claim_add(claim, text_trim(key), text_trim(value));
    }
}

static EVP_MAC_CTX *blank_hmac;

/* Looking up the algorithms for each webhook would cost as much as running them. */
static void make_blank_hmac(void)
{
    EVP_MAC *hmac = must_allocate(EVP_MAC_fetch(NULL, "HMAC", NULL));
    OSSL_PARAM digest[] = {OSSL_PARAM_construct_utf8_string("digest", "SHA256", 0), OSSL_PARAM_END};

    blank_hmac = must_allocate(EVP_MAC_CTX_new(hmac));
    EVP_MAC_CTX_set_params(blank_hmac, digest);
    EVP_MAC_free(hmac);
}

static bool sign(const json_t *secret, int64_t time, const char *body, size_t size,
                 unsigned char digest[SHA256_DIGEST_LENGTH])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, make_blank_hmac);

    EVP_MAC_CTX *hmac = must_allocate(EVP_MAC_CTX_dup(blank_hmac));
    AUTO_FREE char *prefix = xasprintf("%lld.", (long long)time);
    bool done = EVP_MAC_init(hmac, (const unsigned char *)json_string_value(secret),
                             json_string_length(secret), NULL) &&
                EVP_MAC_update(hmac, (const unsigned char *)prefix, strlen(prefix)) &&
                EVP_MAC_update(hmac, (const unsigned char *)body, size) &&
                EVP_MAC_final(hmac, digest, &size, SHA256_DIGEST_LENGTH);

    EVP_MAC_CTX_free(hmac);
    return done;
}

static bool is_signed(const struct claim *claim, const json_t *secrets, const char *body,
                      size_t size)
{
    bool matched = false;
    json_t *secret;
    size_t i;

    json_array_foreach (secrets, i, secret) {
        unsigned char digest[SHA256_DIGEST_LENGTH];

        if (!json_string_length(secret) || !sign(secret, claim->time, body, size, digest))
            continue;
        for (size_t each = 0; each < claim->count; each++)
            matched |= CRYPTO_memcmp(digest, claim->digests[each], sizeof digest) == 0;
    }
    return matched;
}

static bool verify(const struct stripe_config *config, const char *header, const char *body,
                   size_t size, int64_t now, struct error *error)
{
    AUTO_JSON json_t *secrets = stripe_config_list(config->webhook_secret);
    AUTO_JSON json_t *of_endpoints = stripe_config_list(config->webhook_endpoint_secret);
    struct claim claim = {0};

    json_array_extend(secrets, of_endpoints);
    claim_read(&claim, header);
    if (!json_array_size(secrets)) {
        error_set(error, ERROR_BLOCKED, "bad_signature", "the pipeline has no signing secret");
        return error_hint(error, "set the source's webhook_secret or webhook_url");
    }
    if (!claim.time || !claim.count)
        return error_set(error, ERROR_BLOCKED, "bad_signature",
                         "the Stripe-Signature header is missing, or lacks t or v1");
    if (!is_signed(&claim, secrets, body, size)) {
        error_set(error, ERROR_BLOCKED, "bad_signature", "the signature does not match the body");
        return error_hint(error, "check webhook_secret, and that no proxy changes the body");
    }
    if (llabs(now - claim.time) > SIGNATURE_TOLERANCE_SECONDS) {
        error_set(error, ERROR_BLOCKED, "bad_signature",
                  "the signature's time is %lld seconds from now, and the limit is %d",
                  llabs(now - claim.time), SIGNATURE_TOLERANCE_SECONDS);
        return error_hint(error, "unless it is a replay, set this machine's clock");
    }
    return true;
}

char *signature_authenticate(const json_t *json, const char *header, const char *body, size_t size,
                             int64_t now, struct error *error)
{
    struct stripe_config config = stripe_config_parse(json);

    if (!verify(&config, header, body, size, now, error))
        return NULL;

    AUTO_BUFFER struct buffer text = {0};

    buffer_add(&text, body, size);

    struct slice event = {text.data, scan_minify(text.data, &text.size) ? text.size : 0};
    static const char *const keys[] = {"id", "type"};
    struct slice values[COUNT_OF(keys)];

    slice_pick(event, keys, values, COUNT_OF(keys));

    AUTO_FREE char *id = slice_text(values[0]);
    AUTO_FREE char *type = slice_text(values[1]);

    if (id && *id && strlen(id) <= EVENT_ID_LIMIT && type)
        return xstrdup(id);
    error_set(error, ERROR_INVALID, "not_an_event",
              "the body is not an event: a JSON object with an id and a type");
    return NULL;
}
