#include "pg/parameters.h"

#include "common/json.h"
#include "common/text.h"

#include <libpq-fe.h>
#include <pthread.h>
#include <string.h>

/* The first row that fits is taken. Names and values are compared without regard to case. */
static const struct translation {
    const char *name, *value;         /* a NULL value fits any */
    const char *own_name, *own_value; /* no name: it is left out; no value: the same */
} translations[] = {
    /* clang-format off */
    /* Prisma */
    {"schema", NULL, "schema", NULL},
    {.name = "sslaccept"}, {.name = "pgbouncer"}, {.name = "connection_limit"},
    {.name = "pool_timeout"}, {.name = "socket_timeout"}, {.name = "statement_cache_size"},
    {.name = "max_connection_lifetime"}, {.name = "max_idle_connection_lifetime"},
    /* JDBC */
    {"currentSchema", NULL, "schema", NULL},
    {"ApplicationName", NULL, "application_name", NULL},
    {"channelBinding", NULL, "channel_binding", NULL},
    {"connectTimeout", NULL, "connect_timeout", NULL},
    {"targetServerType", "primary", "target_session_attrs", "read-write"},
    {"targetServerType", "master", "target_session_attrs", "read-write"},
    {.name = "targetServerType"}, {.name = "sslfactory"}, {.name = "loginTimeout"},
    {.name = "socketTimeout"}, {.name = "tcpKeepAlive"}, {.name = "prepareThreshold"},
    {.name = "preferQueryMode"}, {.name = "reWriteBatchedInserts"}, {.name = "stringtype"},
    {.name = "defaultRowFetchSize"}, {.name = "assumeMinServerVersion"},
    /* node-postgres, and asyncpg under SQLAlchemy */
    {"ssl", "true", "sslmode", "require"},
    {"ssl", "1", "sslmode", "require"},
    {"ssl", "false", "sslmode", "disable"},
    {"ssl", "0", "sslmode", "disable"},
    {"ssl", NULL, "sslmode", NULL},
    {"sslmode", "no-verify", "sslmode", "require"},
    {"username", NULL, "user", NULL},
    {"database", NULL, "dbname", NULL},
    {.name = "uselibpqcompat"}, {.name = "prepared_statement_cache_size"},
    {.name = "async_fallback"},
    /* .NET */
    {"Server", NULL, "host", NULL},
    {"User Id", NULL, "user", NULL},
    {"Channel Binding", "Require", "channel_binding", "require"},
    {"SSL Mode", "Disable", "sslmode", "disable"},
    {"SSL Mode", "Prefer", "sslmode", "prefer"},
    {"SSL Mode", "Require", "sslmode", "require"},
    {"SSL Mode", "VerifyFull", "sslmode", "verify-full"},
    {.name = "Trust Server Certificate"}, {.name = "Pooling"},
    /* Supabase */
    {.name = "supa"}, {.name = "workaround"}, {.name = "pool_mode"},
    /* clang-format on */
};

static const char *const choices[][2] = {
    {"sslmode", "disable, allow, prefer, require, verify-ca, verify-full"},
    {"channel_binding", "disable, prefer, require"},
    {"gssencmode", "disable, prefer, require"},
};

static PQconninfoOption *own_options;

static void list_own_options(void)
{
    own_options = must_allocate(PQconninfoParse("", NULL));
}

/* libpq's parameters; the list ends with one that has no keyword. */
static const PQconninfoOption *libpq_options(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, list_own_options);
    return own_options;
}

/* Also finds a parameter by its environment variable, such as PGPASSWORD. */
static const char *libpq_name(const char *name)
{
    const PQconninfoOption *option = libpq_options();

    while (option->keyword && strcasecmp(option->keyword, name) != 0 &&
           !text_equal(option->envvar, name))
        option++;
    return option->keyword;
}

/* A NULL value fits any row of that name. */
static const struct translation *find_translation(const char *name, const char *value)
{
    for (const struct translation *row = translations; row < translations + COUNT_OF(translations);
         row++)
        if (strcasecmp(row->name, name) == 0 &&
            (!row->value || !value || strcasecmp(row->value, value) == 0))
            return row;
    return NULL;
}

bool parameters_know(const char *name)
{
    return libpq_name(name) || find_translation(name, NULL);
}

/* What follows a password may be the rest of it, so it is named only if it looks like a typo. */
static json_t *refuse_name(const char *name, bool follows_password, const char *field,
                           struct error *error)
{
    struct nearest nearest = {.typed = name};

    for (const PQconninfoOption *option = libpq_options(); option->keyword; option++)
        nearest_offer(&nearest, option->keyword);

    const char *meant = nearest_match(&nearest);

    if (follows_password && !meant) {
        error_invalid(error, field, "has an unknown parameter after its password");
        error_hint(error, "leave it out; if it is part of the password, percent-encode that");
        return NULL;
    }
    error_invalid(error, field, "has the unknown parameter \"%.60s\"", name);
    if (meant)
        error_hint(error, "did you mean \"%s\"?", meant);
    else
        error_hint(error, "leave it out, or use one of libpq's");
    return NULL;
}

static bool has_value(const json_t *given, const char *name, const char *value)
{
    const char *key;
    json_t *each;

    json_object_foreach ((json_t *)given, key, each)
        if (strcasecmp(key, name) == 0 && strcasecmp(json_string_value(each), value) == 0)
            return true;
    return false;
}

/* In JDBC, ssl=true also verifies the server, unless a factory turns that off. */
static bool jdbc_verifies(const json_t *given)
{
    return has_value(given, "ssl", "true") &&
           !strstr(json_text_or(given, "sslfactory", ""), "NonValidating");
}

json_t *parameters_translate(const json_t *given, bool is_jdbc, const char *field,
                             struct error *error)
{
    AUTO_JSON json_t *own = json_object(), *implied = json_object(), *variables = json_object();
    bool follows_password = false;
    const char *name;
    json_t *value;

    json_object_foreach ((json_t *)given, name, value) {
        const struct translation *row = find_translation(name, json_string_value(value));
        const char *own_name = row ? row->own_name : libpq_name(name);

        if (!row && !own_name)
            return refuse_name(name, follows_password, field, error);
        follows_password = text_equal(own_name, "password");
        /* As in libpq, a parameter wins over its variable. It also wins over what one implies. */
        json_t *rank = !libpq_name(name) ? implied : text_starts_with(name, "PG") ? variables : own;

        if (own_name)
            json_object_set_new(rank, own_name,
                                row && row->own_value ? json_string(row->own_value)
                                                      : json_incref(value));
    }
    if (is_jdbc && jdbc_verifies(given))
        json_object_set_new(implied, "sslmode", json_string("verify-full"));
    json_object_update_missing(own, implied);
    json_object_update_missing(own, variables);
    /* Prisma's sslmode says whether to use TLS, and its sslaccept whether to verify. */
    if (has_value(given, "sslaccept", "strict") &&
        !text_equal(json_text(own, "sslmode"), "disable"))
        json_object_set_new(own, "sslmode", json_string("verify-full"));
    return json_incref(own);
}

static bool is_placeholder(const char *name, const char *value)
{
    size_t size = strlen(value);

    if (text_equal(name, "host"))
        return *value != '/' && strpbrk(value, "[]<>{}$");
    if (!text_equal(name, "password"))
        return (text_equal(name, "user") || text_equal(name, "dbname")) &&
               strcasestr(value, "[your");
    if (size < 3)
        return false;
    return (strchr("[<{", *value) && strchr("]>}", value[size - 1]) &&
            strcasestr(value, "password")) ||
           (text_starts_with(value, "${") && value[size - 1] == '}') || strspn(value, "*") == size;
}

/* A host, a user and a database are shown, so none may hold the rest of a mistyped string. */
static bool has_run_on(const char *name, const char *value)
{
    const char *colon = strchr(value, ':');

    if (text_equal(name, "host") && *value && *value != '/' && strpbrk(value + 1, "=;&@ "))
        return true;
    return (text_equal(name, "host") || text_equal(name, "user") || text_equal(name, "dbname")) &&
           (strcasestr(value, "password=") || (colon && strchr(colon, '@')));
}

bool parameter_check(const char *name, const char *value, const char *field, struct error *error)
{
    if (is_placeholder(name, value)) {
        error_invalid(error, field, "has a placeholder where its %s belongs", name);
        return error_hint(error, "replace text such as [YOUR-PASSWORD], with its brackets");
    }
    if (has_run_on(name, value)) {
        error_invalid(error, field, "has other settings inside its %s", name);
        return error_hint(error, "write postgres://user:password@host:5432/database?name=value");
    }
    if (text_equal(name, "port") && value[strspn(value, "0123456789,")]) {
        error_invalid(error, field, "has a port that is not a number");
        return error_hint(error, "write postgres://user:password@host:5432/database");
    }
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        AUTO_FREE char *list = xasprintf(" %s,", choices[i][1]);
        AUTO_FREE char *word = xasprintf(" %s,", value);

        if (text_equal(name, choices[i][0]) && !strstr(list, word))
            return error_invalid(error, field, "has an invalid %s; it must be one of %s", name,
                                 choices[i][1]);
    }
    return true;
}
