#include "connectors/stripe/stripe_config.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/resource.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

bool stripe_key_is_live(const json_t *config)
{
    return !strstr(json_text_or(config, "api_key", ""), "_test_");
}

bool stripe_key_is_of_organization(const json_t *config)
{
    return text_starts_with(json_text_or(config, "api_key", ""), "sk_org");
}

bool stripe_is_account_id(const char *id)
{
    static const char allowed[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

    return id && text_starts_with(id, "acct_") && !id[strspn(id, allowed)];
}

struct key_digest stripe_key_digest(const json_t *config)
{
    const char *key = json_text_or(config, "api_key", "");
    unsigned char hash[SHA256_DIGEST_LENGTH];
    struct key_digest digest;

    SHA256((const unsigned char *)key, strlen(key), hash);
    for (size_t i = 0; i < sizeof digest.text / 2; i++)
        snprintf(digest.text + 2 * i, 3, "%02x", hash[i]);
    return digest;
}

const char *stripe_api_version(const json_t *config)
{
    return json_text_or(config, "api_version", resources_builtin()->api_version);
}

json_t *stripe_config_list(const json_t *config, const char *key)
{
    json_t *value = json_object_get(config, key);

    return json_is_array(value) ? json_copy(value) : json_pack("[O*]", value);
}
