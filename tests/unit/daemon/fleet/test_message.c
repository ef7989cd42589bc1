/* The body of a notification: its size, and what a chat server could misread. */
#include "tests/unit/unit.h"

#include "common/json.h"
#include "fleet/message.h"

#include <string.h>

static json_t *message_of(enum notification_type type, struct alerts alerts, struct arena *arena)
{
    const char *body = message_write(type, "id", alerts, 1800000000000, arena);

    assert_in_range(strlen(body), 1, MESSAGE_MOST_BYTES);
    return arena_own(arena, json_loads(body, 0, NULL));
}

static void quoted_text_stays_text(void **state)
{
    AUTO_ARENA struct arena arena = {0};
    struct error error = {.code = "refused",
                          .message = "<!channel> & @all\n[pay](http://x) \x1b[2J",
                          .hint = "<@U1>"};
    struct alert alert = {.id = "books", .cause = &error};
    const json_t *message = message_of(NOTIFY_FAILING, (struct alerts){&alert, 1, 1}, &arena);

    (void)state;
    assert_string_equal(json_text(message, "text"),
                        "syncd: the pipeline books is failing.\n"
                        "&lt;!channel&gt; &amp; @\u200ball [pay]\u200b(http://x) ?[2J\n"
                        "Hint: &lt;@\u200bU1&gt;");
    assert_string_equal(json_string_value(json_at(json_array_get(json_at(message, "pipelines"), 0),
                                                  "error.message")),
                        error.message);
}

static void a_whole_fleet_fits_in_one_message(void **state)
{
    AUTO_ARENA struct arena arena = {0};
    struct alerts alerts = {arena_allocate(&arena, MESSAGE_MOST_PIPELINES, sizeof(struct alert)),
                            MESSAGE_MOST_PIPELINES, 10000};

    (void)state;
    for (const char *filler = "a<\"\x01"; *filler; filler++) {
        for (size_t i = 0; i < alerts.count; i++) {
            struct error error;

            error_set(&error, ERROR_BLOCKED, arena_printf(&arena, "code_%zu", i % 7), "-");
            memset(error.message, *filler, sizeof error.message - 1);
            memset(error.hint, *filler, sizeof error.hint - 1);
            error.message[sizeof error.message - 1] = error.hint[sizeof error.hint - 1] = 0;
            alerts.items[i] = (struct alert){.id = arena_printf(&arena, "t%063zu", i),
                                             .cause = arena_error(&arena, &error),
                                             .drift_rows = (int64_t)i};
        }
        for (enum notification_type type = 0; type < NOTIFICATION_TYPE_COUNT; type++) {
            const json_t *message = message_of(type, alerts, &arena);

            assert_int_equal(json_int_or(message, "count", 0), 10000);
            assert_true(json_array_size(json_at(message, "pipelines")) >= 40);
            assert_in_range(strlen(json_text(message, "text")), 1, 4000);
            assert_non_null(strstr(json_text(message, "text"), "syncd: 10,000 pipelines "));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quoted_text_stays_text),
        cmocka_unit_test(a_whole_fleet_fits_in_one_message),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
