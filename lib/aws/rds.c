#include "aws/rds.h"

#include "aws/providers.h"
#include "aws/settings.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <pthread.h>

enum {
    DEFAULT_PORT = 5432,
    TOKEN_SECONDS = 15 * MINUTE,
    RENEWAL_SECONDS = 5 * MINUTE, /* before a key expires */
    CACHED_KEYS = 32,
};

/* Temporary keys, so that a connection seldom costs a request. The oldest entry gives way. */
static struct {
    pthread_mutex_t lock;
    struct cached_key {
        char *name;
        struct aws_key key;
    } entries[CACHED_KEYS];
    size_t next;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct cached_key *find_entry(const char *name)
{
    for (size_t i = 0; i < CACHED_KEYS; i++)
        if (text_equal(cache.entries[i].name, name))
            return &cache.entries[i];
    return NULL;
}

static bool recall(const char *name, struct aws_key *key)
{
    pthread_mutex_lock(&cache.lock);

    const struct cached_key *entry = find_entry(name);
    bool is_fresh = entry && entry->key.expires_at > clock_wall_ms() / 1000 + RENEWAL_SECONDS;

    if (is_fresh)
        *key = aws_key_copy(&entry->key);
    pthread_mutex_unlock(&cache.lock);
    return is_fresh;
}

static void remember(const char *name, const struct aws_key *key)
{
    pthread_mutex_lock(&cache.lock);

    struct cached_key *entry = find_entry(name) ?: &cache.entries[cache.next++ % CACHED_KEYS];

    free(entry->name);
    aws_key_release(&entry->key);
    *entry = (struct cached_key){xstrdup(name), aws_key_copy(key)};
    pthread_mutex_unlock(&cache.lock);
}

static bool own_key(const json_t *settings, const char *region, struct aws_key *key,
                    struct error *error)
{
    if (recall("", key))
        return true;
    if (!aws_fetch_own_key(settings, region, key, error))
        return false;
    remember("", key);
    return true;
}

static bool key_of(const struct aws_role *role, struct aws_key *key, struct error *error)
{
    AUTO_JSON json_t *settings = aws_settings();

    if (!role->arn)
        return own_key(settings, role->region, key, error);

    /* The external id is in the name, so that one pipeline cannot ride on another's. */
    AUTO_JSON json_t *parts = json_pack("[s s s?]", role->region, role->arn, role->external_id);
    AUTO_FREE char *name = json_compact(parts);
    AUTO_AWS_KEY struct aws_key own = {0};

    if (recall(name, key))
        return true;
    if (!own_key(settings, role->region, &own, error) ||
        !aws_assume_role(settings, &own, role, key, error))
        return false;
    remember(name, key);
    return true;
}

static char *url_with(const json_t *login, const char *password)
{
    struct buffer url = {0};

    buffer_add_text(&url, "postgres://");
    aws_add_encoded(&url, json_text_or(login, "user", ""), "");
    if (password) {
        buffer_add_char(&url, ':');
        aws_add_encoded(&url, password, "");
    }
    buffer_add_char(&url, '@');
    aws_add_encoded(&url, json_text_or(login, "host", ""), "");
    buffer_printf(&url, ":%" PRId64 "/", json_int_or(login, "port", DEFAULT_PORT));
    aws_add_encoded(&url, json_text_or(login, "database", ""), "");
    /* libpq would prefer GSSAPI to TLS, and then check no certificate. */
    buffer_add_text(&url, "?sslmode=verify-full&gssencmode=disable");
    return buffer_take(&url);
}

char *rds_url(const json_t *login)
{
    return url_with(login, NULL);
}

char *rds_signed_url(const json_t *login, struct error *error)
{
    struct aws_role role = {json_text(login, "role_arn"), json_text(login, "external_id"),
                            json_text_or(login, "region", "")};
    AUTO_AWS_KEY struct aws_key key = {0};
    AUTO_BUFFER struct buffer query = {0};

    if (!key_of(&role, &key, error))
        return NULL;
    buffer_add_text(&query, "Action=connect&DBUser=");
    aws_add_encoded(&query, json_text_or(login, "user", ""), "");

    struct aws_signer signer = aws_key_signer(&key, role.region, "rds-db");
    AUTO_FREE char *server = xasprintf("%s:%" PRId64, json_text_or(login, "host", ""),
                                       json_int_or(login, "port", DEFAULT_PORT));
    AUTO_FREE char *token =
        aws_presign(&signer, server, query.data, clock_wall_ms() / 1000, TOKEN_SECONDS);

    return url_with(login, token);
}
