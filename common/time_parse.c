#include "common/time_parse.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/decimal.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <time.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"

/* Consumes the first of `formats` that matches, or nothing. */
static const char *take_part(const char *text, const char *const *formats, struct tm *parts)
{
    for (; *formats; formats++) {
        struct tm attempt = *parts;
        const char *rest = strptime(text, *formats, &attempt);

        if (rest) {
            *parts = attempt;
            return rest;
        }
    }
    return text;
}

static const char *after_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

/* How many digits the text has, if it is a whole number and no more, or else 0. */
static size_t digits_alone(const char *text)
{
    size_t digits = strspn(text, DIGITS);

    return *after_blanks(text + digits) ? 0 : digits;
}

/* As Unix seconds, these would be before 1974. More likely they are 2026, 202601 or 20260131. */
static bool may_be_date(size_t digits)
{
    return digits >= 4 && digits <= 8;
}

enum { MOST_SECONDS_DIGITS = 11 };

bool time_parse(const char *text, int64_t *seconds)
{
    static const char *const dates[] = {"%Y-%m-%d", "%Y/%m/%d",  "%Y.%m.%d", "%d %b %Y",
                                        "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", NULL};
    static const char *const times[] = {" %I:%M:%S %p", " %I:%M %p", " %I %p", "T%T", "t%T",
                                        " %T",          "T%R",       "t%R",    " %R", NULL};
    static const char *const zones[] = {" %z", " z", " UTC", " utc", " GMT", NULL};
    struct tm parts = {0};

    text = after_blanks(text);
    if (digits_alone(text)) {
        *seconds = strtoll(text, NULL, 10);
        return !may_be_date(digits_alone(text)) && digits_alone(text) <= MOST_SECONDS_DIGITS;
    }
    const char *after_date = take_part(text, dates, &parts);

    /* A year of two digits could as well be the day. */
    if (after_date == text || parts.tm_year + 1900 < 1000)
        return false;

    const char *rest = take_part(after_date, times, &parts);

    if (*rest == '.' && rest != after_date)
        rest += 1 + strspn(rest + 1, DIGITS);
    rest = take_part(rest, zones, &parts);

    int day = parts.tm_mday;
    long offset = parts.tm_gmtoff;

    *seconds = timegm(&parts) - offset;
    /* timegm turns 30 February into March. */
    return parts.tm_mday == day && !*after_blanks(rest);
}

const char *time_problem(const char *text)
{
    text = after_blanks(text);

    size_t digits = digits_alone(text), leading = strspn(text, DIGITS);

    if (may_be_date(digits))
        return "could be a date or Unix seconds; write a date as 2026-01-31";
    if (digits)
        return "is too large for Unix seconds; if it is milliseconds, divide it by 1,000";
    if (leading && leading <= 2 && text[leading] && strchr("/.-", text[leading]))
        return "does not say which is the day; write the year first, as in 2026-01-31";
    return "must be a real date, such as 2026-01-31 or 2026-01-31T09:00:00+01:00, or Unix seconds";
}

/* The seconds in the unit that these letters name, or 0. */
static double unit_of(const char *word, size_t size)
{
    static const struct {
        const char *names;
        double seconds;
    } units[] = {
        {" ms millisecond milliseconds ", 0.001},
        {" s sec secs second seconds ", 1},
        {" m min mins minute minutes ", MINUTE},
        {" h hr hrs hour hours ", HOUR},
        {" d day days ", DAY},
        {" w week weeks ", 7 * DAY},
    };
    AUTO_FREE char *name = xasprintf(" %.*s ", (int)size, word);

    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcasestr(units[i].names, name))
            return units[i].seconds;
    return 0;
}

static bool may_be_months(const char *text)
{
    text += strspn(text, DIGITS "." BLANKS);
    return *text == 'M' && !*after_blanks(text + 1);
}

bool duration_parse(const char *text, double *seconds)
{
    const char *at = after_blanks(text);
    double total = 0, last_unit = INFINITY;

    do {
        char *end;
        double number = (double)decimal_parse(at, &end);
        const char *word = after_blanks(end);
        size_t size = 0;

        while (isalpha((unsigned char)word[size]))
            size++;

        /* Only a number that stands alone needs no unit: "1h30" is not guessed at. */
        double unit = size ? unit_of(word, size) : isinf(last_unit) && !*word ? 1 : 0;

        if (end == at || at + strspn(at, DIGITS ".e+-") < end || number < 0 || unit == 0 ||
            unit >= last_unit)
            return false;
        total += number * unit;
        last_unit = unit;
        at = after_blanks(word + size);
    } while (*at);
    if (!isfinite(total) || may_be_months(text))
        return false;
    *seconds = total;
    return true;
}

const char *duration_problem(const char *text)
{
    if (may_be_months(text))
        return "could be minutes or months; write 5m or 30d";
    if (strchr(text, ':'))
        return "could be hours and minutes, or minutes and seconds; write 1h30m or 1m30s";
    return "must be seconds, or a time such as 90s, 5m or 1h30m";
}
