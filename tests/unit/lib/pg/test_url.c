/* Connection strings as consoles and other drivers write them. */
#include "tests/unit/unit.h"

#include "common/json.h"
#include "common/text.h"
#include "pg/url.h"

#include <string.h>

#define PLAIN "postgresql://me:hunter2@db:5432/app"
#define SHORT "postgres://me:hunter2@db:5432/app"

/* What is typed, its clean form, and the schema that it names. */
static const char *const forms[][3] = {
    {PLAIN "?options=endpoint%3dep-1&ssl=true", PLAIN "?options=endpoint%3dep-1&ssl=true"},
    {"postgres://me:a#b?c!@db/app?user=me@corp", "postgres://me:a#b?c!@db/app?user=me@corp"},
    {"\u00A0\u201C" PLAIN "\u201D\r\n", PLAIN},
    {"DATABASE_URL=\"" PLAIN "?schema=public\"", PLAIN},
    {"export POSTGRES_URL='" PLAIN "';", PLAIN},
    {"url = \"" PLAIN "\"", PLAIN},
    {"# Through the pooler\nDATABASE_URL=\"" PLAIN "?pgbouncer=true\"\n", PLAIN},
    {PLAIN "?sslmode=require&supa=base-pooler.x", PLAIN "?sslmode=require"},
    {PLAIN "?schema=my%20app&connection_limit=1&pool_timeout=0", PLAIN, "my app"},
    {PLAIN "?sslmode=require&sslaccept=strict", PLAIN "?sslmode=verify-full"},
    {PLAIN "?sslaccept=strict&ssl=true", PLAIN "?sslmode=verify-full"},
    {PLAIN "?sslmode=require&sslaccept=Strict", PLAIN "?sslmode=verify-full"},
    {"jdbc:postgresql://db/app?ssl=TRUE", "postgresql://db/app?sslmode=verify-full"},
    {"URL=" PLAIN "?sslmode=require\nPGSSLMODE=disable\nPGHOST=other", PLAIN "?sslmode=require"},
    {"PGPASSWORD=hunter2 psql -h db -p 5432 -d app me", SHORT},
    {"psql -d " PLAIN " -p 10", PLAIN},
    {PLAIN "?sslmode=no-verify", PLAIN "?sslmode=require"},
    {"postgresql+asyncpg://me:hunter2@db:5432/app?ssl=require", PLAIN "?sslmode=require"},
    {"POSTGRESQL://me:hunter2@db:5432/app", PLAIN},
    {"jdbc:postgresql://db:5432/app?user=me&password=hunter2&currentSchema=a,b", PLAIN, "a"},
    {"jdbc:postgresql://db:5432/app?user=me&password=hunter2&ssl=true",
     PLAIN "?sslmode=verify-full"},
    {"jdbc:postgresql://db/app?ssl=true&sslmode=require&channelBinding=require",
     "postgresql://db/app?sslmode=require&channel_binding=require"},
    {"jdbc:postgresql://db/app?user=me@corp&password=a@b", "postgresql://me%40corp:a%40b@db/app"},
    {"psql '" PLAIN "?sslmode=require&channel_binding=require'",
     PLAIN "?sslmode=require&channel_binding=require"},
    {"PGPASSWORD=hunter2 psql -h db -p5432 \\\n --username=me -d app", SHORT},
    {"PGPASSWORD='hunter2' psql -h db -p 5432 app me", SHORT},
    {"psql \"host=db port=5432 dbname=app user=me password=hunter2\"", SHORT},
    {"host = db port=5432 dbname=app user=me password='hunter2'", SHORT},
    {"PGHOST='db'\nPGPORT=5432\nPGDATABASE='app'\nPGUSER='me'\nPGPASSWORD='hunter2'", SHORT},
    {"User Id=me;Password=hunter2;Server=db;Port=5432;Database=app;SSL Mode=Require;",
     SHORT "?sslmode=require"},
    {"password=a://b host=db", "postgres://:a%3A%2F%2Fb@db"},
    {"host=/run/postgresql dbname=app", "postgres://%2Frun%2Fpostgresql/app"},
    {"host=::1,b port=1,2", "postgres://[::1]:1,b:2"},
    {"host=a,b port=1", "postgres://a,b?port=1"},
    {"postgres://me:p@s/s?w#d@db/app", "postgres://me:p%40s%2Fs%3Fw%23d@db/app"},
    {"postgres://me:100%@db/app", "postgres://me:100%25@db/app"},
    {"postgres://me@corp:a%2Fb@db/app", "postgres://me%40corp:a%2Fb@db/app"},
};

/* What is typed, and the part of the message that names the fault. */
static const char *const faults[][2] = {
    {PLAIN "?sslmod=require", "\"sslmod\""},
    {PLAIN "?sslmode=requir", "invalid sslmode"},
    {PLAIN "?sslidentity=a.p12", "\"sslidentity\""},
    {PLAIN "?hunter2", "no value"},
    {"host=db pasword=hunter2", "\"pasword\""},
    {"host=db password=a hunter2=b", "after its password"},
    {"host=db password=a hunter2", "not a Postgres URL"},
    {"jdbc:postgresql://db/app?password=a&hunter2=b", "after its password"},
    {"postgres://me:[YOUR-PASSWORD]@db/app", "password belongs"},
    {"postgres://me:${DB_PASS}@db/app", "password belongs"},
    {"postgres://postgres.[YOUR-PROJECT-REF]:hunter2@db/app", "user belongs"},
    {"postgres://me:hunter2@aws-0-<region>.example/app", "host belongs"},
    {"postgres://me:hunter2/app", "port"},
    {"postgres://me:hunter2@db/my@app", "password ends"},
    {"postgres://me:hunter2@db/app?owner=me@corp/x", "password ends"},
    {"mysql://me:hunter2@db/app", "\"mysql\""},
    {"prisma+postgres://accelerate.example/?api_key=hunter2", "\"prisma\""},
    {"A=" PLAIN "\nB=" PLAIN, "more than one"},
    {"jdbc:postgresql://db/app&user=me&password=hunter2", "inside its dbname"},
    {"psql me:hunter2@db/app", "inside its dbname"},
    {"host=db,password=hunter2", "inside its host"},
    {"psql -h db -U me -d app -W hunter2", "more words"},
    {"psql -c hunter2", "option"},
    {"hunter2", "not a Postgres URL"},
    {"", "not a Postgres URL"},
};

static void each_form_gives_the_clean_url(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct error error = {0};
        AUTO_FREE char *schema = NULL;
        AUTO_FREE char *none = NULL;
        AUTO_FREE char *url = pg_url_clean(forms[i][0], &schema, "url", &error);

        assert_string_equal(url ?: error.message, forms[i][1]);
        assert_true(text_equal(schema, forms[i][2]));

        AUTO_FREE char *again = pg_url_clean(url, &none, "url", &error);

        assert_string_equal(again, url);
    }
}

static void a_fault_is_named_and_no_password_is(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        struct error error = {0};
        char *schema, *url = pg_url_clean(faults[i][0], &schema, "url", &error);

        if (url || !strstr(error.message, faults[i][1]))
            fail_msg("%s gave %s", faults[i][0], url ?: error.message);
        assert_null(strstr(error.message, "hunter2"));
        assert_null(strstr(error.hint, "hunter2"));
    }
}

/* Whatever a bare password holds, it is read whole or refused, and never taken for a host. */
static void a_bare_password_never_moves_the_host(void **state)
{
    static const char alphabet[] = "az19@/:?#&=[] '\"\\$,+";
    unsigned seed = 1;

    (void)state;
    for (int round = 0; round < 3000; round++) {
        char password[9] = "";
        struct error error;

        for (size_t i = 0; i + 1 < sizeof password; i++)
            password[i] = alphabet[(size_t)rand_r(&seed) % strlen(alphabet)];

        AUTO_FREE char *typed = xasprintf("postgres://me:%s@db:5432/app", password);
        AUTO_FREE char *schema = NULL;
        AUTO_FREE char *url = pg_url_clean(typed, &schema, "url", &error);
        AUTO_FREE char *host = url ? pg_url_parameter(url, "host") : NULL;
        AUTO_FREE char *read = url ? pg_url_parameter(url, "password") : NULL;

        if (url ? !text_equal(host, "db") || !text_equal(read, password)
                : !strstr(error.message, "password ends"))
            fail_msg("%s gave %s", typed, url ?: error.message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_gives_the_clean_url),
        cmocka_unit_test(a_fault_is_named_and_no_password_is),
        cmocka_unit_test(a_bare_password_never_moves_the_host),
    };

    json_init();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
