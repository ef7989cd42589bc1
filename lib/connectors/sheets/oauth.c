#include "connectors/sheets/oauth.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"

#include <curl/curl.h>
#include <openssl/pem.h>
#include <string.h>

#define SCOPE "https://www.googleapis.com/auth/spreadsheets"

static json_t *service_account(const json_t *config, json_error_t *problem)
{
    json_t *given = json_object_get(config, "service_account");
    const char *text = json_string_value(given);

    if (!text)
        return json_incref(given);
    return json_loads(text + strspn(text, "\xEF\xBB\xBF"), 0, problem);
}

static EVP_PKEY *private_key(const json_t *account, struct error *error)
{
    BIO *pem = must_allocate(BIO_new_mem_buf(json_text_or(account, "private_key", ""), -1));
    /* With no passphrase at all, OpenSSL would ask the terminal for one. */
    EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, NULL, (char[]){""});

    BIO_free(pem);
    if (key && EVP_PKEY_is_a(key, "RSA") && json_text(account, "client_email"))
        return key;
    EVP_PKEY_free(key);
    error_invalid(error, "service_account",
                  "must be JSON with a client_email and an RSA private_key");
    error_hint(error, "give the content of the key file, not its name");
    return NULL;
}

bool oauth_is_renewable(const json_t *config)
{
    return json_object_get(config, "service_account") || json_text(config, "refresh_token");
}

bool oauth_validate(const json_t *config, struct error *error)
{
    bool refreshes = json_text(config, "refresh_token");

    if (!oauth_is_renewable(config) && !json_text(config, "access_token"))
        return error_invalid(error, "refresh_token",
                             "is required, or else service_account or access_token");
    if (!json_object_get(config, "service_account"))
        return !refreshes ||
               (json_text(config, "client_id") && json_text(config, "client_secret")) ||
               error_invalid(error, "refresh_token", "needs client_id and client_secret");
    if (refreshes)
        return error_invalid(error, "refresh_token", "cannot be given with service_account");

    const char *text = json_text(config, "service_account");
    json_error_t problem = {0};
    AUTO_JSON json_t *account = service_account(config, &problem);

    if (!account && text && strchr(text, '{'))
        return error_invalid(error, "service_account", "is not valid JSON: line %d, column %d: %s",
                             problem.line, problem.column, json_problem(&problem));

    EVP_PKEY *key = private_key(account, error);
    bool usable = key;

    EVP_PKEY_free(key);
    return usable;
}

static void add_base64url(struct buffer *to, const void *bytes, size_t size)
{
    AUTO_FREE unsigned char *text = xmalloc(size * 4 / 3 + 4);

    EVP_EncodeBlock(text, bytes, (int)size);
    for (const char *at = (char *)text; *at && *at != '='; at++)
        buffer_add_char(to, (char)(*at == '+' ? '-' : *at == '/' ? '_' : *at));
}

static void add_part(struct buffer *token, json_t *part)
{
    AUTO_FREE char *text = json_compact(part);

    add_base64url(token, text, strlen(text));
    json_decref(part);
}

static bool add_signature(struct buffer *token, EVP_PKEY *key)
{
    EVP_MD_CTX *context = must_allocate(EVP_MD_CTX_new());
    size_t size = (size_t)EVP_PKEY_get_size(key);
    AUTO_FREE unsigned char *signature = xmalloc(size);
    bool made =
        EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
        EVP_DigestSign(context, signature, &size, (unsigned char *)token->data, token->size) == 1;

    EVP_MD_CTX_free(context);
    buffer_add_char(token, '.');
    add_base64url(token, signature, made ? size : 0);
    return made;
}

static char *assertion_form(const json_t *account, const char *token_url, struct error *error)
{
    EVP_PKEY *key = private_key(account, error);
    AUTO_BUFFER struct buffer token = {0};
    json_int_t now = clock_wall_ms() / 1000;

    if (!key)
        return NULL;
    add_part(&token, json_pack("{ss ss ss*}", "alg", "RS256", "typ", "JWT", "kid",
                               json_text(account, "private_key_id")));
    buffer_add_char(&token, '.');
    add_part(&token, json_pack("{ss ss ss sI sI}", "iss", json_text(account, "client_email"),
                               "scope", SCOPE, "aud", token_url, "iat", now, "exp", now + HOUR));

    bool made = add_signature(&token, key);

    EVP_PKEY_free(key);
    if (made)
        return xasprintf("grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion=%s",
                         token.data);
    error_set(error, ERROR_BLOCKED, "google_denied", "the service account's key cannot sign");
    return NULL;
}

char *oauth_token_request(const json_t *config, const char *token_url, struct error *error)
{
    static const char *const keys[] = {"client_id", "client_secret", "refresh_token"};
    AUTO_JSON json_t *account = service_account(config, NULL);
    struct buffer form = {0};

    if (account)
        return assertion_form(account, token_url, error);
    buffer_add_text(&form, "grant_type=refresh_token");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        char *value = must_allocate(curl_easy_escape(NULL, json_text_or(config, keys[i], ""), 0));

        buffer_printf(&form, "&%s=%s", keys[i], value);
        curl_free(value);
    }
    return buffer_take(&form);
}
