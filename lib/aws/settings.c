#include "aws/settings.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <pthread.h>

enum { KEY_PARTS = 3 };

static const char *const names[] = {
    /* The parts of a key come first. */
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL_STS",
    "AWS_CA_BUNDLE",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_EC2_METADATA_DISABLED",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *adopted;

static json_t *from_environment(void)
{
    json_t *settings = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *value = xstrdup(getenv(names[i]) ?: "");
        const char *trimmed = text_trim(value);

        if (*trimmed)
            json_object_set_new(settings, names[i], json_lossy_string(trimmed));
    }
    return settings;
}

json_t *aws_settings(void)
{
    pthread_mutex_lock(&lock);

    json_t *settings = json_deep_copy(adopted);

    pthread_mutex_unlock(&lock);
    return settings ?: from_environment();
}

void aws_settings_adopt(const json_t *settings)
{
    pthread_mutex_lock(&lock);
    json_decref(adopted);
    adopted = json_deep_copy(settings);
    pthread_mutex_unlock(&lock);
}

bool aws_check_key(const json_t *settings, struct error *error)
{
    for (size_t i = 0; i < KEY_PARTS; i++)
        for (const char *at = json_text_or(settings, names[i], ""); *at; at++)
            if (iscntrl((unsigned char)*at))
                return error_usage(error, "%s has a control character", names[i]);
    return true;
}

const char *aws_domain(const char *region)
{
    return text_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
}
