#include "pg/trust.h"

#include "common/text.h"
#include "pg/url.h"

#include <curl/curl.h>
#include <openssl/x509.h>
#include <unistd.h>

/* As libpq would take it: from the URL, or else from the environment. */
static char *setting(const char *url, const char *name, const char *variable)
{
    return pg_url_parameter(url, name) ?: xstrdup(getenv(variable));
}

static bool has_users_authorities(void)
{
    AUTO_FREE char *path = xasprintf("%s/.postgresql/root.crt", getenv("HOME") ?: "");

    return access(path, F_OK) == 0;
}

/* The bundle that calls over HTTPS use. */
static const char *system_authorities(void)
{
    const char *chosen = getenv("SSL_CERT_FILE");

    if (chosen && *chosen)
        return chosen;
    return curl_version_info(CURLVERSION_NOW)->cainfo ?: X509_get_default_cert_file();
}

bool pg_trust_validate(const char *url, const char *field, struct error *error)
{
    AUTO_FREE char *root = pg_url_parameter(url, "sslrootcert");
    AUTO_FREE char *mode = pg_url_parameter(url, "sslmode");

    return !text_equal(root, "system") || !mode || text_equal(mode, "verify-full") ||
           error_invalid(error, field, "has sslrootcert=system, which needs sslmode=verify-full");
}

struct pg_trust pg_trust_choose(const char *url, const char *ca_path)
{
    AUTO_FREE char *root = setting(url, "sslrootcert", "PGSSLROOTCERT");
    AUTO_FREE char *mode = setting(url, "sslmode", "PGSSLMODE");
    bool uses_system = root ? text_equal(root, "system")
                            : text_equal(mode, "verify-full") && !has_users_authorities();
    const char *authorities = !ca_path && uses_system ? system_authorities() : ca_path;

    return (struct pg_trust){authorities ? "verify-full" : NULL, authorities};
}
