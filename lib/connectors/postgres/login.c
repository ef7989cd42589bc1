#include "connectors/postgres/login.h"

#include "aws/rds.h"
#include "common/json.h"
#include "common/text.h"

static struct pg_settings settings_with(const struct postgres_login *login, const char *url)
{
    struct pg_settings settings = login->settings;

    settings.url = url;
    settings.url_name = "aws";
    return settings;
}

bool postgres_login_validate(const struct postgres_login *login, struct error *error)
{
    if (!login->rds)
        return pg_validate(&login->settings, error);
    if (login->settings.url)
        return error_invalid(error, "aws", "takes the place of %s; give only one",
                             login->settings.url_name);
    if (json_text(login->rds, "external_id") && !json_text(login->rds, "role_arn"))
        return error_invalid(error, "aws.external_id", "needs role_arn");

    AUTO_FREE char *url = rds_url(login->rds);
    struct pg_settings settings = settings_with(login, url);

    return pg_validate(&settings, error);
}

/* The usual hints speak of a URL. */
static bool hint_at_rds(struct error *error)
{
    if (text_equal(error->code, "login_refused"))
        return error_hint(error, "check the keys of aws, that the user has the role rds_iam, that "
                                 "IAM allows it rds-db:connect, and this machine's clock");
    if (text_equal(error->code, "tls_refused"))
        return error_hint(error, "give AWS's certificate bundle for RDS as ssl_ca_pem, and the "
                                 "database's own endpoint as aws.host");
    return text_equal(error->code, "unreachable") &&
           error_hint(error, "check aws.host and aws.port, and the database's security group");
}

bool postgres_log_in(struct pg_connection *connection, const struct postgres_login *login,
                     struct error *error)
{
    if (!login->rds)
        return pg_open(connection, &login->settings, error);

    AUTO_FREE char *url = rds_signed_url(login->rds, error);
    struct pg_settings settings = settings_with(login, url);

    return url && (pg_open(connection, &settings, error) || hint_at_rds(error));
}
