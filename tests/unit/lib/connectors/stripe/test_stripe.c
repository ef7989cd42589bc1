/* Replies, paths and event dedup. */
#include "tests/unit/lib/connectors/stripe/test_stripe.h"

#include "connectors/stripe/events/event_dedup.h"
#include "connectors/stripe/http/path.h"
#include "connectors/stripe/http/reply.h"

static struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static struct reply classified(long status, const char *body, const char *should_retry)
{
    struct reply reply = {status, slice_of(body), "req_1", should_retry, .stamp = 0};

    reply_classify(&reply);
    return reply;
}

static struct reply refusal(long status, const char *code, const char *message)
{
    AUTO_JSON json_t *body = json_pack("{s{ss* ss}}", "error", "code", code, "message", message);
    AUTO_FREE char *text = json_compact(body);

    return classified(status, text, NULL);
}

static void each_refusal_has_its_outcome(void **state)
{
    static const struct {
        long status;
        const char *code, *message;
        enum outcome outcome;
    } cases[] = {
        {400, "parameter_unknown", "Received unknown parameter: x", OUTCOME_REFUSED},
        {400, "rate_limit", "", OUTCOME_THROTTLED},
        {400, "resource_missing", "No such customer", OUTCOME_GONE},
        {400, NULL, "Your account is not set up to use Issuing", OUTCOME_DENIED},
        {400, NULL, "Unrecognized request URL", OUTCOME_DENIED},
        {400, NULL, "Have you onboarded to Treasury?", OUTCOME_DENIED},
        {400, NULL, "not authorized to send Forwarding requests", OUTCOME_DENIED},
        {400, NULL, "only available in testmode", OUTCOME_DENIED},
        {400, NULL, "API surface is not enabled", OUTCOME_DENIED},
        {400, NULL, "Accounts v2 isn't available in test mode", OUTCOME_DENIED},
        {401, "api_key_expired", "Expired API Key provided", OUTCOME_UNAUTHORIZED},
        {401, NULL, "Invalid API Key provided", OUTCOME_UNAUTHORIZED},
        {402, NULL, "", OUTCOME_REFUSED},
        {403, NULL, "does not have the required permissions", OUTCOME_DENIED},
        {403, NULL, "not available for use by restricted keys", OUTCOME_DENIED},
        {403, "account_invalid", "", OUTCOME_NO_ACCOUNT},
        {404, "resource_missing", "No such charge", OUTCOME_GONE},
        {404, NULL, "Unrecognized request URL", OUTCOME_DENIED},
        {404, NULL, "", OUTCOME_REFUSED},
        {409, NULL, "", OUTCOME_TRANSIENT},
        {424, NULL, "", OUTCOME_TRANSIENT},
        {429, NULL, "", OUTCOME_THROTTLED},
        {429, "lock_timeout", "", OUTCOME_TRANSIENT},
        {500, "resource_missing", "not enabled", OUTCOME_TRANSIENT},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reply reply = refusal(cases[i].status, cases[i].code, cases[i].message);
        bool passes = reply.outcome == OUTCOME_TRANSIENT || reply.outcome == OUTCOME_THROTTLED;

        if (reply.outcome != cases[i].outcome)
            fail_msg("case %zu has the outcome %d", i, reply.outcome);
        assert_int_equal(reply.error.kind, passes ? ERROR_TRANSIENT : ERROR_BLOCKED);
        assert_holds(reply.error.message, "req_1");
        assert_holds(reply.error.message, cases[i].message);
    }
}

static void only_an_answer_from_stripe_is_believed(void **state)
{
    static const char missing[] = "{\"error\":{\"code\":\"resource_missing\"}}";
    static const char cursor[] =
        "{\"error\":{\"code\":\"resource_missing\",\"param\":\"starting_after\"}}";

    (void)state;
    assert_int_equal(classified(200, missing, NULL).outcome, OUTCOME_OK);
    assert_int_equal(classified(200, "", NULL).outcome, OUTCOME_TRANSIENT);
    assert_int_equal(classified(404, "", NULL).outcome, OUTCOME_TRANSIENT);
    assert_int_equal(classified(403, "{\"error\":\"proxy\"}", NULL).outcome, OUTCOME_TRANSIENT);
    assert_int_equal(classified(404, missing, "true").outcome, OUTCOME_TRANSIENT);
    assert_int_equal(classified(500, missing, "false").outcome, OUTCOME_TRANSIENT);
    assert_int_equal(classified(400, cursor, NULL).outcome, OUTCOME_BAD_CURSOR);
    assert_int_equal(classified(404, cursor, NULL).outcome, OUTCOME_BAD_CURSOR);
}

static void a_quoted_key_is_masked(void **state)
{
    struct reply reply =
        refusal(403, NULL, "sk_live_abc, 'rk_test_abc' or sk_org_abc lacks rak_charge_read");

    (void)state;
    assert_holds(reply.error.message,
                 "sk_live_***, 'rk_test_***' or sk_org_*** lacks rak_charge_read");
}

static void a_page_that_cannot_be_continued_is_refused(void **state)
{
    static const struct {
        const char *list, *cursor;
        bool valid;
    } cases[] = {
        {"{\"data\":[],\"has_more\":false}", NULL, true},
        {"{\"data\":[{\"id\":\"a\"},{\"id\":\"b\"}],\"has_more\":true}", "b", true},
        {"{\"data\":[{\"id\":\"a\"},{\"id\":1}],\"has_more\":true}", NULL, false},
        {"{\"data\":[],\"next_page_url\":null}", NULL, true},
        {"{\"data\":[],\"next_page_url\":\"/v2/a?page=b\"}", "/v2/a?page=b", true},
        {"{\"data\":[],\"next_page_url\":\"https://example.com/v2/\"}", NULL, false},
        {"{\"data\":[],\"has_more\":true}", NULL, false},
        {"{\"data\":{}}", NULL, false},
        {"{}", NULL, false},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct page page;

        assert_int_equal(page_read(slice_of(cases[i].list), &page), cases[i].valid);
        if (!cases[i].valid)
            continue;

        AUTO_FREE char *cursor = slice_text(page.cursor);

        assert_int_equal(page.has_more, cases[i].cursor != NULL);
        assert_true(text_equal(cursor, cases[i].cursor));
    }
}

static void times_and_references_are_read_in_both_forms(void **state)
{
    AUTO_FREE char *plain = stripe_reference(slice_of("\"cus_1\""));
    AUTO_FREE char *expanded = stripe_reference(slice_of("{\"id\":\"cus_1\"}"));

    (void)state;
    assert_string_equal(plain, "cus_1");
    assert_string_equal(expanded, "cus_1");
    assert_int_equal(stripe_time_or(slice_of("1700000000"), 1), 1700000000);
    assert_int_equal(stripe_time_or(slice_of("\"2023-11-14T22:13:20.999Z\""), 1), 1700000000);
    assert_int_equal(stripe_time_or(slice_of("null"), 1), 1);
    assert_int_equal(stripe_time_or(slice_of("9223372036854775807"), 1), 1);
}

static void assert_path(struct buffer *path, const char *expected)
{
    assert_string_equal(buffer_text(path), expected);
    buffer_truncate(path, 0);
}

static void all_values_in_a_path_are_escaped(void **state)
{
    AUTO_JSON json_t *passes = parsed("[{}, {\"scope[type]\": \"a&b\"}]");
    AUTO_JSON json_t *fields = parsed("[\"a.b\", \"c d\"]");
    struct resource nested = {.path = "/v1/a/{id}/b", .paginated = true, .passes = passes};
    struct resource queried = {.path = "/v1/b", .parent_query = "a"};
    AUTO_BUFFER struct buffer path = {0};

    (void)state;
    path_of_list(&path, &nested, "x/../?", 1, 500);
    assert_path(&path, "/v1/a/x%2F..%2F%3F/b?scope%5Btype%5D=a%26b&limit=100");
    path_of_list(&path, &queried, "é", 0, 5);
    path_add_created(&path, false, "gte", 60);
    path_continue(&path, false, "50% #1");
    assert_path(&path, "/v1/b?a=%C3%A9&created%5Bgte%5D=60&starting_after=50%25%20%231");
    assert_true(path_of_object(&path, &nested, "p", "a/b\r\n"));
    path_add_expansions(&path, "data.", fields);
    assert_path(&path, "/v1/a/p/b/a%2Fb%0D%0A?expand%5B%5D=data.a.b&expand%5B%5D=data.c%20d");
    assert_false(path_of_object(&path, &nested, NULL, "a"));
}

static void a_v2_list_continues_only_within_v2(void **state)
{
    struct resource resource = {.path = "/v2/a", .paginated = true, .v2 = true};
    AUTO_BUFFER struct buffer path = {0};

    (void)state;
    path_of_list(&path, &resource, NULL, 0, 500);
    path_add_created(&path, true, "lt", 60);
    path_continue(&path, true, NULL);
    path_continue(&path, true, "@example.com/v2/");
    assert_string_equal(path.data, "/v2/a?limit=20&created%5Blt%5D=1970-01-01T00%3A01%3A00Z");
    path_continue(&path, true, "/v2/a?page=b");
    assert_path(&path, "/v2/a?page=b");
}

static void reload(struct event_dedup *dedup, bool brief)
{
    AUTO_JSON json_t *json = event_dedup_to_json(dedup, brief);

    event_dedup_release(dedup);
    event_dedup_from_json(dedup, json);
}

/* The verdict of an unbounded set on the last of these events. */
static enum dedup_verdict truth_about(const struct seen_event *events, size_t last)
{
    enum dedup_verdict truth = EVENT_NEW;

    for (size_t i = 0; i < last; i++) {
        if (events[i].event == events[last].event)
            return EVENT_REPEATED;
        if (events[i].created == events[last].created && events[i].object == events[last].object)
            truth = EVENT_TIED;
    }
    return truth;
}

static void an_event_is_new_or_repeated_only_if_it_truly_is(void **state)
{
    static struct seen_event events[4000];
    unsigned short seed[3] = {5};
    struct event_dedup dedup = {0};
    int seen[EVENT_TOO_OLD + 1] = {0};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        int64_t now = 1700000000 + (int64_t)i / 4;

        events[i] = (struct seen_event){now - (int64_t)random_below(seed, 20), UINT64_MAX - i,
                                        UINT32_MAX - (uint32_t)random_below(seed, 8)};
        if (i && !random_below(seed, 5))
            events[i] = events[random_below(seed, i)];
        if (i == 500)
            event_dedup_forget_before(&dedup, now - 10);
        if (!random_below(seed, 200))
            reload(&dedup, i > 3000);

        bool remembered = events[i].created > dedup.forgotten;
        enum dedup_verdict said = event_dedup_add(&dedup, events[i]);

        if (remembered || said == EVENT_NEW || said == EVENT_REPEATED)
            assert_int_equal(said, truth_about(events, i));
        assert_true(dedup.count <= 2048);
        seen[said]++;
    }
    for (size_t i = 0; i < COUNT_OF(seen); i++)
        assert_true(seen[i] > 50);
    event_dedup_release(&dedup);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_refusal_has_its_outcome),
        cmocka_unit_test(only_an_answer_from_stripe_is_believed),
        cmocka_unit_test(a_quoted_key_is_masked),
        cmocka_unit_test(a_page_that_cannot_be_continued_is_refused),
        cmocka_unit_test(times_and_references_are_read_in_both_forms),
        cmocka_unit_test(all_values_in_a_path_are_escaped),
        cmocka_unit_test(a_v2_list_continues_only_within_v2),
        cmocka_unit_test(an_event_is_new_or_repeated_only_if_it_truly_is),
    };

    return cmocka_run_group_tests(tests, NULL, NULL) + test_signatures() + test_breaker() +
           test_timers() + test_windows() + test_fetch_plans() + test_probe_cursors() +
           test_row_counts();
}
