#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "common/json.h"
#include "connectors/stripe/webhooks/signature.h"

#include <string.h>

/* The digests are from: printf %s "$TIME.$BODY" | openssl dgst -sha256 -hmac whsec_first */
#define BODY "{\"id\": \"evt_9\", \"type\": \"customer.updated\"}"
#define GOOD "f6293987970ed810c02281b8454efa0d422e4754ef99c04906fe96a361a4967d"
#define OF_EMPTY_LIST "29bac4c2265e04b0602d8f83b176c4e8cf89d3c39bfdddd43135ca3d78b41bc3"
#define WRONG "00000000000000000000000000000000000000000000000000000000000000ff"
#define SECRET "{\"webhook_secret\": \"whsec_first\"}"
#define HEADER "t=1767225600,v1=" GOOD

enum { SIGNED_AT = 1767225600 };

static void only_a_fresh_event_that_a_secret_signed_is_taken(void **state)
{
    static const struct {
        const char *config, *header, *body;
        int age;
        const char *refusal; /* part of the message; NULL if it is taken */
    } cases[] = {
        {SECRET, HEADER, BODY, 0, NULL},
        {SECRET, HEADER, BODY, 300, NULL},
        {SECRET, HEADER, BODY, -300, NULL},
        {SECRET, "v0=1, v1=" WRONG ", v1=" GOOD ",junk,t=1767225600", BODY, 0, NULL},
        {"{\"webhook_secret\": [\"whsec_other\", \"whsec_first\"]}", HEADER, BODY, 0, NULL},
        {"{\"webhook_endpoint_secret\": \"whsec_first\"}", HEADER, BODY, 0, NULL},
        {SECRET, HEADER, BODY, 301, "301 seconds"},
        {SECRET, HEADER, BODY, -301, "301 seconds"},
        {SECRET, HEADER, BODY " ", 0, "does not match"},
        {SECRET, "t=1767225601,v1=" GOOD, BODY, 0, "does not match"},
        {SECRET, "t=1767225600,v1=" WRONG, BODY, 0, "does not match"},
        {"{\"webhook_secret\": \"whsec_other\"}", HEADER, BODY, 0, "does not match"},
        {"{}", HEADER, BODY, 0, "no signing secret"},
        {SECRET, NULL, BODY, 0, "missing"},
        {SECRET, HEADER "00", BODY, 0, "missing"},
        {SECRET, "t=1767225600,v0=" GOOD, BODY, 0, "missing"},
        {SECRET, "t=99999999999999999999,v1=" GOOD, BODY, 0, "missing"},
        {SECRET, "t=1767225600,v1=" OF_EMPTY_LIST, "[]", 0, "not an event"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        AUTO_JSON json_t *config = json_loads(cases[i].config, 0, NULL);
        AUTO_FREE char *id =
            signature_authenticate(config, cases[i].header, cases[i].body, strlen(cases[i].body),
                                   SIGNED_AT + cases[i].age, &error);

        if (!cases[i].refusal) {
            assert_string_equal(id ? id : error.message, "evt_9");
            continue;
        }
        assert_null(id);
        assert_non_null(strstr(error.message, cases[i].refusal));
        assert_int_equal(error.kind, cases[i].body[0] == '{' ? ERROR_BLOCKED : ERROR_INVALID);
    }
}

int test_signatures(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_fresh_event_that_a_secret_signed_is_taken),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
