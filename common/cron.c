#include "common/cron.h"

#include "common/clock.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#define BLANKS " \t\r\n"

/* The longest wait is for a 29 February that is a Sunday, across the year 2100. */
enum { LONGEST_WAIT_DAYS = 41 * 366 };

static const char *const month_names[] = {"january",  "february", "march",  "april",     "may",
                                          "june",     "july",     "august", "september", "october",
                                          "november", "december", NULL};
static const char *const weekday_names[] = {"sunday",   "monday", "tuesday",  "wednesday",
                                            "thursday", "friday", "saturday", NULL};

static const struct field {
    const char *title;
    int lowest, count;
    int highest;              /* that may be written, which for Sunday is a second number */
    const char *const *names; /* from `lowest` on, or NULL */
} fields[CRON_FIELD_COUNT] = {
    [CRON_MINUTE] = {"minute", 0, 60, 59, NULL},
    [CRON_HOUR] = {"hour", 0, 24, 23, NULL},
    [CRON_DAY] = {"day of the month", 1, 31, 31, NULL},
    [CRON_MONTH] = {"month", 1, 12, 12, month_names},
    [CRON_WEEKDAY] = {"day of the week", 0, 7, 7, weekday_names},
};

static const struct {
    const char *name, *meaning;
} shorthands[] = {
    {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
    {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
    {"@annually", "0 0 1 1 *"},
};

/* -1 unless the text is a few digits. */
static int parse_number(const char *text)
{
    size_t digits = strspn(text, "0123456789");

    return digits && digits <= 4 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

static bool parse_value(const struct field *field, const char *text, int *value,
                        struct error *error)
{
    *value = parse_number(text);
    for (int i = 0; field->names && field->names[i]; i++)
        if (strlen(text) >= 3 && strncasecmp(field->names[i], text, strlen(text)) == 0)
            *value = field->lowest + i;
    if (*value >= 0 && *value >= field->lowest && *value <= field->highest)
        return true;
    error_usage(error, "the %s must be from %d to %d%s%s, not \"%.20s\"", field->title,
                field->lowest, field->highest, field->names ? " or a name such as " : "",
                field->names ? field->names[1] : "", text);
    if (strchr(text, '#') || (*text && strchr("LW", toupper((unsigned char)strchr(text, 0)[-1]))))
        error_hint(error, "L, W and # are not supported");
    return false;
}

/* One item of a list: a star, a value or a range, with an optional step. */
static bool parse_item(const struct field *field, char *item, uint64_t *allowed,
                       struct error *error)
{
    char *step_text = item, *last_text = strsep(&step_text, "/");
    int first = field->lowest, last = field->lowest + field->count - 1;
    int step = step_text ? parse_number(step_text) : 1;

    if (step < 1 || step > field->count) {
        error_usage(error, "a step in the %s must be from 1 to %d, not \"%.20s\"", field->title,
                    field->count, step_text);
        return error_hint(error,
                          "a step applies to one field: for every two hours, write 0 */2 * * *");
    }
    if (!text_equal(item, "*") && !text_equal(item, "?")) {
        if (!parse_value(field, strsep(&last_text, "-"), &first, error))
            return false;
        last = step_text ? field->highest : first;
        if (last_text && !parse_value(field, last_text, &last, error))
            return false;
    }
    /* A range such as fri-mon goes round the end. */
    if (last < first)
        last += field->count;
    for (int value = first; value <= last; value += step)
        *allowed |= UINT64_C(1) << (field->lowest + (value - field->lowest) % field->count);
    return true;
}

static bool parse_fields(struct cron *cron, char *text, struct error *error)
{
    char *words[CRON_FIELD_COUNT], *rest;
    int count = 0;

    for (char *word = strtok_r(text, BLANKS, &rest); word; word = strtok_r(NULL, BLANKS, &rest))
        if (count++ < CRON_FIELD_COUNT)
            words[count - 1] = word;
    if (count != CRON_FIELD_COUNT) {
        error_usage(error, "must have five fields (minute, hour, day, month, weekday), not %d",
                    count);
        return error_hint(error, "\"0 3 * * *\" is 03:00 UTC each day; there are no seconds, years "
                                 "or time zones, and a list has no spaces");
    }
    /* As in Vixie cron, a field that starts with a star does not count as restricted. */
    cron->takes_either_day = !strchr("*?", *words[CRON_DAY]) && !strchr("*?", *words[CRON_WEEKDAY]);
    for (int i = 0; i < CRON_FIELD_COUNT; i++)
        for (char *item; (item = strsep(&words[i], ","));)
            if (!parse_item(&fields[i], item, &cron->allowed[i], error))
                return false;
    return cron_next(cron, 0) || error_usage(error, "never fires: those months have no such day");
}

bool cron_parse(struct cron *cron, const char *text, const char *field, struct error *error)
{
    AUTO_FREE char *copy = xstrdup(text);
    const char *meaning = text_trim(copy);
    struct error problem;

    for (size_t i = 0; i < COUNT_OF(shorthands); i++)
        if (strcasecmp(meaning, shorthands[i].name) == 0)
            meaning = shorthands[i].meaning;

    AUTO_FREE char *words = xstrdup(meaning);

    *cron = (struct cron){0};
    if (parse_fields(cron, words, &problem))
        return true;
    error_invalid(error, field, "%s", problem.message);
    return error_hint(error, "%s", problem.hint);
}

static bool allows(const struct cron *cron, enum cron_field field, int64_t value)
{
    return cron->allowed[field] >> value & 1;
}

static bool fires_on(const struct cron *cron, time_t midnight)
{
    struct tm date;

    gmtime_r(&midnight, &date);

    bool by_day = allows(cron, CRON_DAY, date.tm_mday);
    bool by_weekday = allows(cron, CRON_WEEKDAY, date.tm_wday);

    return allows(cron, CRON_MONTH, date.tm_mon + 1) &&
           (cron->takes_either_day ? by_day || by_weekday : by_day && by_weekday);
}

/* Gives 0 if it never fires, which cron_parse rules out. */
int64_t cron_next(const struct cron *cron, int64_t after)
{
    for (int64_t day = after / DAY; day < after / DAY + LONGEST_WAIT_DAYS; day++) {
        if (!fires_on(cron, day * DAY))
            continue;
        for (int64_t second = 0; second < DAY; second += MINUTE)
            if (day * DAY + second > after && allows(cron, CRON_HOUR, second / HOUR) &&
                allows(cron, CRON_MINUTE, second % HOUR / MINUTE))
                return day * DAY + second;
    }
    return 0;
}
