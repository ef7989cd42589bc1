/* Strings, buffers, times, errors, JSON, files and paths. */
#include "common/buffer.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/json.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/time_parse.h"
#include "tests/unit/unit.h"

#include <string.h>
#include <unistd.h>

static uint32_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33);
}

static void any_bytes_become_printable_utf8(void **state)
{
    static const char edges[] = "a\033\n\x7f\x80\x8f\x90\x9b\xa0\xbf\xc0\xc2\xe0\xed\xf0\xf4\xf5";
    uint64_t seed = 1;

    (void)state;
    for (int round = 0; round < 50000; round++) {
        char bytes[8] = "", copy[sizeof bytes];

        for (size_t i = 0, size = next_random(&seed) % sizeof bytes; i < size; i++)
            bytes[i] = edges[next_random(&seed) % (sizeof edges - 1)];

        AUTO_FREE char *printable = text_printable(bytes);
        AUTO_FREE char *padded = xasprintf("%*s%s%*s", round % 11, "", bytes, round % 13, "");
        AUTO_JSON json_t *original = json_string(bytes);
        AUTO_JSON json_t *cleaned = json_string(printable);

        text_copy(copy, sizeof copy, bytes);
        assert_int_equal(text_equal(copy, bytes), original != NULL);
        assert_int_equal(utf8_is_valid(padded, strlen(padded)), original != NULL);
        assert_non_null(cleaned);
        assert_null(strpbrk(printable, "\033\n\x7f"));
        assert_null(strstr(printable, "\xc2\x9b"));
    }
}

static void a_copy_ends_on_a_whole_character(void **state)
{
    char copy[4];

    (void)state;
    text_copy(copy, sizeof copy, "ab\xc3\xa9");
    assert_string_equal(copy, "ab");
    text_copy(copy, sizeof copy, "a\xc3\xa9z");
    assert_string_equal(copy, "a\xc3\xa9");
}

static void counts_are_grouped(void **state)
{
    (void)state;
    assert_string_equal(count_format(0).text, "0");
    assert_string_equal(count_format(-999).text, "-999");
    assert_string_equal(count_format(1000).text, "1,000");
    assert_string_equal(count_format(INT64_MIN).text, "-9,223,372,036,854,775,808");
}

static void the_nearest_name_wins(void **state)
{
    struct nearest nearest = {.typed = "Custmer"};

    (void)state;
    nearest_offer(&nearest, "coupon");
    nearest_offer(&nearest, "customer");
    nearest_offer(&nearest, "customer_session");
    assert_string_equal(nearest.best, "customer");
    assert_int_equal(nearest.distance, 1);
}

static void a_buffer_stays_terminated(void **state)
{
    AUTO_BUFFER struct buffer buffer = {0};

    (void)state;
    assert_string_equal(buffer_text(&buffer), "");
    for (int i = 0; i < 1000; i++)
        buffer_printf(&buffer, "%03d", i);
    assert_int_equal(strlen(buffer_text(&buffer)), 3000);
    buffer_truncate(&buffer, 6);

    AUTO_FREE char *taken = buffer_take(&buffer);

    assert_string_equal(taken, "000001");
    assert_int_equal(buffer.size, 0);
}

static void times_are_read_as_people_write_them(void **state)
{
    static const char *const same[] = {"1767323040",
                                       "2026-01-02T03:04:00.999Z",
                                       "2026/01/02 03:04",
                                       "2026-01-02T05:04:00+02:00",
                                       " 2026-01-02 03:04:00 UTC\r\n",
                                       "1767323040 \n",
                                       "2 january 2026 03:04",
                                       "Jan 2, 2026 3:04 am",
                                       "2026.1.1 10:04 PM -05:00"};
    static const char *const bad[] = {"",
                                      "02/01/2026",
                                      "2026-02-30",
                                      "20260102",
                                      "2026",
                                      "26-01-02",
                                      "2 Jan 26",
                                      "2026-01-02.5",
                                      "2026-01-02 03:04 EST",
                                      "1767323040000",
                                      "2026-01-02T25:00",
                                      "2026-01-02 soon"};
    int64_t seconds;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(time_parse(same[i], &seconds));
        assert_int_equal(seconds, 1767323040);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(time_parse(bad[i], &seconds));
}

static void formatted_times_read_back(void **state)
{
    uint64_t seed = 2;

    (void)state;
    assert_string_equal(time_format_ms(1767323040007).text, "2026-01-02T03:04:00.007Z");
    for (int round = 0; round < 2000; round++) {
        int64_t moment = next_random(&seed), seconds = -1;

        assert_true(time_parse(time_format(moment).text, &seconds));
        assert_int_equal(seconds, moment);
    }
}

static void durations_have_units(void **state)
{
    static const char *const bad[] = {"",          "m",      "-1",   "nan", "inf",
                                      "5 parsecs", "1e308d", "0x10", "1M",  "1h30",
                                      "1:30",      "30m1h",  "1,5h", "1 2", "1h-5m"};
    double seconds;

    (void)state;
    assert_true(duration_parse("1.5m", &seconds) && seconds == 90);
    assert_true(duration_parse(" 1 Week 2 days\r\n", &seconds) && seconds == 9 * DAY);
    assert_true(duration_parse(duration_format(7500).text, &seconds) && seconds == 7500);
    assert_true(duration_parse("250ms", &seconds) && seconds == 0.25);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(duration_parse(bad[i], &seconds));
    assert_string_equal(duration_format(-3).text, "0s");
    assert_string_equal(duration_format(59.6).text, "1m00s");
    assert_string_equal(duration_format(2 * HOUR + 5 * MINUTE).text, "2h05m");
    assert_string_equal(duration_format(3 * DAY + 4 * HOUR).text, "3d04h");
}

static void an_error_survives_json(void **state)
{
    struct error sent, received;

    (void)state;
    error_invalid(&sent, "source.type", "is %s", "missing");
    error_hint(&sent, "add it");
    error_prefix(&sent, "billing");

    AUTO_JSON json_t *json = error_to_json(&sent);

    error_from_json(&received, json);
    assert_int_equal(received.kind, ERROR_INVALID);
    assert_string_equal(received.code, "invalid_config");
    assert_string_equal(received.message, "billing: source.type: is missing");
    assert_string_equal(received.hint, "add it");
    assert_string_equal(received.field, "source.type");
}

static void broken_json_is_located_and_not_quoted(void **state)
{
    static const char text[] = "{\n\"api_key\" \"sk_secret\"}";
    struct error error;

    (void)state;
    assert_null(json_parse(text, strlen(text), "the body", &error));
    assert_non_null(strstr(error.message, "line 2"));
    assert_null(strstr(error.message, "sk_secret"));
}

static json_t *read_saved(const char *bytes, size_t size, struct error *error)
{
    AUTO_FREE char *path = xstrdup("/tmp/syncd-test-XXXXXX");
    int file = mkstemp(path);

    assert_int_equal(write(file, bytes, size), size);
    close(file);

    json_t *json = file_read_json(path, error);

    unlink(path);
    return json;
}

static void files_are_read_as_editors_save_them(void **state)
{
    static const char notepad[] = "\xEF\xBB\xBF{\"a\": {\"b\": 1}}\r\n", wide[] = "\xFF\xFE{\0}\0";
    struct error error;
    AUTO_JSON json_t *json = read_saved(notepad, sizeof notepad - 1, &error);

    (void)state;
    assert_int_equal(json_integer_value(json_at(json, "a.b")), 1);
    assert_null(read_saved(wide, sizeof wide - 1, &error));
    assert_string_equal(error.code, "bad_encoding");
    assert_null(file_read_text("/dev/zero", &error));
    assert_string_equal(error.code, "file_too_large");
    assert_null(file_read_text("/", &error));
    assert_string_equal(error.code, "unreadable_file");
}

static void the_data_folder_follows_xdg(void **state)
{
    static const char *const cases[][2] = {{"/state", "/state/syncd"},
                                           {"", "/home/ada/.local/state/syncd"},
                                           {"relative", "/home/ada/.local/state/syncd"}};

    (void)state;
    setenv("HOME", "/home/ada", 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("XDG_STATE_HOME", cases[i][0], 1);

        AUTO_FREE char *folder = paths_default_data_dir();

        assert_string_equal(folder, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_bytes_become_printable_utf8),
        cmocka_unit_test(a_copy_ends_on_a_whole_character),
        cmocka_unit_test(counts_are_grouped),
        cmocka_unit_test(the_nearest_name_wins),
        cmocka_unit_test(a_buffer_stays_terminated),
        cmocka_unit_test(times_are_read_as_people_write_them),
        cmocka_unit_test(formatted_times_read_back),
        cmocka_unit_test(durations_have_units),
        cmocka_unit_test(an_error_survives_json),
        cmocka_unit_test(broken_json_is_located_and_not_quoted),
        cmocka_unit_test(files_are_read_as_editors_save_them),
        cmocka_unit_test(the_data_folder_follows_xdg),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
