/* Cron expressions: examples, and random ones against a search minute by minute. */
#include "tests/unit/unit.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/cron.h"
#include "common/time_parse.h"

#include <string.h>
#include <time.h>

static void examples_fire_when_people_expect(void **state)
{
    /* 2027-01-01 is a Friday. */
    static const char *const examples[][2] = {
        {"* * * * *", "2027-01-01T12:01:00Z"},
        {"0 12 * * *", "2027-01-02T12:00:00Z"},
        {"  00\t03 * * *\n", "2027-01-02T03:00:00Z"},
        {"*/60 */24 * * *", "2027-01-02T00:00:00Z"},
        {"5/20 8-18/2 * * *", "2027-01-01T12:05:00Z"},
        {"0 22-2 * * *", "2027-01-01T22:00:00Z"},
        {"0 0 * * 7", "2027-01-03T00:00:00Z"},
        {"0 0 * * 0-7", "2027-01-02T00:00:00Z"},
        {"0 0 * * MON-FRI", "2027-01-04T00:00:00Z"},
        {"0 0 * * Mon-Sun", "2027-01-02T00:00:00Z"},
        {"0 0 ? * Tues,thursday", "2027-01-05T00:00:00Z"},
        {"0 0 1 sept,Dec *", "2027-09-01T00:00:00Z"},
        {"0 0 13 * fri", "2027-01-08T00:00:00Z"},
        {"0 0 2 * fri", "2027-01-02T00:00:00Z"},
        {"0 0 */2 * fri", "2027-01-15T00:00:00Z"},
        {"0 0 30 feb mon", "2027-02-01T00:00:00Z"},
        {"0 0 29 2 *", "2028-02-29T00:00:00Z"},
        {"0 0 29 2 */7", "2032-02-29T00:00:00Z"},
        {"@Weekly", "2027-01-03T00:00:00Z"},
        {"@monthly", "2027-02-01T00:00:00Z"},
    };
    struct error error;
    struct cron cron;
    int64_t now;

    (void)state;
    assert_true(time_parse("2027-01-01T12:00:00Z", &now));
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        if (!cron_parse(&cron, examples[i][0], "cron", &error))
            fail_msg("%s: %s", examples[i][0], error.message);
        assert_string_equal(time_format(cron_next(&cron, now)).text, examples[i][1]);
    }
}

static void a_refusal_says_what_is_wrong(void **state)
{
    static const char *const examples[][2] = {
        {"", "five fields"},
        {"@reboot", "five fields"},
        {"0 0 3 * * *", "not 6"},
        {"60 * * * *", "minute must be from 0 to 59"},
        {"0 24 * * *", "hour must be from 0 to 23"},
        {"0 0 0 * *", "day of the month must be from 1 to 31"},
        {"0 0 L * *", "day of the month"},
        {"0 0 * 13 *", "month must be from 1 to 12 or a name"},
        {"0 0 * ju *", "not \"ju\""},
        {"0 0 * * 8", "day of the week"},
        {"0 0 * * mon#2", "day of the week"},
        {"1,,2 * * * *", "not \"\""},
        {"-1 * * * *", "minute"},
        {"1-2-3 * * * *", "minute"},
        {"99999999999999999999 * * * *", "minute"},
        {"*/0 * * * *", "a step in the minute"},
        {"*/90 * * * *", "a step in the minute must be from 1 to 60"},
        {"*/ * * * *", "a step"},
        {"0 0 30 feb *", "never fires"},
        {"0 0 31 4,6,9,11 *", "never fires"},
    };
    struct error error;
    struct cron cron;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        assert_false(cron_parse(&cron, examples[i][0], "cron", &error));
        assert_string_equal(error.field, "cron");
        if (!strstr(error.message, examples[i][1]))
            fail_msg("%s: %s", examples[i][0], error.message);
    }
}

static int pick(unsigned *seed, int count)
{
    return rand_r(seed) % count; /* NOLINT(cert-msc30-c,cert-msc50-cpp) */
}

/* What an expression means, as it was made up. */
struct meaning {
    bool allowed[CRON_FIELD_COUNT][60], is_star[CRON_FIELD_COUNT];
};

static const int lowest[] = {0, 0, 1, 1, 0}, highest[] = {59, 23, 31, 12, 6};

static void write_value(struct buffer *text, int field, int value, unsigned *seed)
{
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    static const char weekdays[] = "SUNMONTUEWEDTHUFRISAT";

    if (field >= CRON_MONTH && pick(seed, 2))
        buffer_add(text, (field == CRON_MONTH ? months : weekdays) + 3L * (value - lowest[field]),
                   3);
    else
        buffer_printf(text, pick(seed, 2) ? "%d" : "%02d", value);
}

static void make_item(struct buffer *text, struct meaning *meaning, int field, unsigned *seed)
{
    int count = highest[field] - lowest[field] + 1,
        step = pick(seed, 2) ? 1 + pick(seed, count) : 1;
    int first = lowest[field], last = highest[field];

    if (meaning->is_star[field]) {
        buffer_add_char(text, '*');
    } else if (pick(seed, 2)) {
        first = last = lowest[field] + pick(seed, count);
        step = 1;
        write_value(text, field, first, seed);
    } else {
        write_value(text, field, first = lowest[field] + pick(seed, count), seed);
        buffer_add_char(text, '-');
        write_value(text, field, last = lowest[field] + pick(seed, count), seed);
    }
    if (step > 1)
        buffer_printf(text, "/%d", step);
    for (int value = first, n = 0;; value = value < highest[field] ? value + 1 : lowest[field]) {
        meaning->allowed[field][value] |= n++ % step == 0;
        if (value == last)
            break;
    }
}

/* 0 if it does not fire within 41 years. */
static int64_t search(const struct meaning *meaning, int64_t after)
{
    for (time_t time = after - after % MINUTE + MINUTE; time < after + 41L * 366 * DAY;) {
        struct tm at;

        gmtime_r(&time, &at);

        int days =
            meaning->allowed[CRON_DAY][at.tm_mday] + meaning->allowed[CRON_WEEKDAY][at.tm_wday];
        int needed = meaning->is_star[CRON_DAY] || meaning->is_star[CRON_WEEKDAY] ? 2 : 1;

        if (days < needed || !meaning->allowed[CRON_MONTH][at.tm_mon + 1])
            time += DAY - time % DAY;
        else if (!meaning->allowed[CRON_HOUR][at.tm_hour] ||
                 !meaning->allowed[CRON_MINUTE][at.tm_min])
            time += MINUTE;
        else
            return time;
    }
    return 0;
}

static void random_expressions_fire_as_they_were_meant(void **state)
{
    (void)state;
    for (unsigned first = 1; first <= 3000; first++) {
        AUTO_BUFFER struct buffer text = {0};
        struct meaning meaning = {0};
        unsigned seed = first;
        struct error error;
        struct cron cron;

        for (int field = 0; field < CRON_FIELD_COUNT; field++) {
            meaning.is_star[field] = pick(&seed, 2);
            for (int left = meaning.is_star[field] ? 1 : 1 + pick(&seed, 3); left--;) {
                make_item(&text, &meaning, field, &seed);
                buffer_add_char(&text, left ? ',' : ' ');
            }
        }

        int64_t now = 1700000000L + pick(&seed, 2000000000);

        if (cron_parse(&cron, text.data, "cron", &error) != (search(&meaning, now) != 0))
            fail_msg("seed %u: %s is wrongly taken or refused", first, text.data);
        for (int i = 0; i < 3 && search(&meaning, now); i++, now = search(&meaning, now))
            if (cron_next(&cron, now) != search(&meaning, now))
                fail_msg("seed %u: %s after %s", first, text.data, time_format(now).text);
    }
}

static void any_text_is_refused_or_fires(void **state)
{
    static const char letters[] = "****    0123579,-/?@monL#\xff";
    unsigned seed = 1;
    struct error error;
    struct cron cron;

    (void)state;
    for (int i = 0; i < 50000; i++) {
        char text[] = "1-5/2 */3 1,15 * mon-fri";

        for (int changes = 1 + pick(&seed, 3); changes--;)
            text[pick(&seed, sizeof text - 1)] = letters[pick(&seed, sizeof letters)];
        if (cron_parse(&cron, text, "cron", &error))
            assert_true(cron_next(&cron, 1800000000) > 1800000000);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(examples_fire_when_people_expect),
        cmocka_unit_test(a_refusal_says_what_is_wrong),
        cmocka_unit_test(random_expressions_fire_as_they_were_meant),
        cmocka_unit_test(any_text_is_refused_or_fires),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
