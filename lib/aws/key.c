#include "aws/key.h"

#include "common/json.h"

void aws_key_release(struct aws_key *key)
{
    free(key->id);
    free(key->secret);
    free(key->session_token);
    *key = (struct aws_key){0};
}

struct aws_key aws_key_copy(const struct aws_key *key)
{
    return (struct aws_key){xstrdup(key->id), xstrdup(key->secret), xstrdup(key->session_token),
                            key->expires_at};
}

struct aws_signer aws_key_signer(const struct aws_key *key, const char *region, const char *service)
{
    return (struct aws_signer){key->id, key->secret, key->session_token, region, service};
}

bool aws_fits_header(const char *text)
{
    for (const char *at = text; at && *at; at++)
        if ((unsigned char)*at < ' ' || (unsigned char)*at > '~')
            return false;
    return text && *text;
}

/* The same members as an agent's JSON has. */
static json_t *members_of_xml(const char *answer)
{
    static const char *const names[][2] = {{"AccessKeyId", "AccessKeyId"},
                                           {"SecretAccessKey", "SecretAccessKey"},
                                           {"SessionToken", "Token"},
                                           {"Expiration", "Expiration"}};
    json_t *members = json_object();

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *rest = answer;
        AUTO_FREE char *text = aws_next_element(&rest, names[i][0]);

        if (text)
            json_object_set_new(members, names[i][1], json_string(text));
    }
    return members;
}

bool aws_key_parse(const char *answer, struct aws_key *key)
{
    AUTO_JSON json_t *members = json_loads(answer, 0, NULL) ?: members_of_xml(answer);

    *key = (struct aws_key){
        .id = xstrdup(json_text(members, "AccessKeyId")),
        .secret = xstrdup(json_text(members, "SecretAccessKey")),
        .session_token = xstrdup(json_text(members, "Token")),
        .expires_at = json_time_or(members, "Expiration", 0),
    };
    if (aws_fits_header(key->id) && aws_fits_header(key->secret) &&
        (!key->session_token || aws_fits_header(key->session_token)))
        return true;
    aws_key_release(key);
    return false;
}
