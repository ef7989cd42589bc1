/*
 * What callers send: times, durations, cron expressions, time zones, text, queries, selectors,
 * command lines, connection strings and a request's lines. Input: a line that names one of them,
 * and then the text.
 */
#include "tests/fuzz/fuzz.h"

#include "common/cli/pipeline_flags.h"
#include "common/clock.h"
#include "common/cron.h"
#include "common/label_selector.h"
#include "common/stream_name.h"
#include "common/time_parse.h"
#include "common/time_zone.h"
#include "connectors/registry_cli.h"
#include "ctl/selector.h"
#include "http/framing.h"
#include "http/query.h"
#include "http/tokens.h"
#include "pg/url.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>
#include <time.h>

static void try_time(char *text)
{
    int64_t seconds, again;
    double duration;

    if (time_parse(text, &seconds) && seconds >= 0 && seconds < 250000000000)
        assert(time_parse(time_format(seconds).text, &again) && again == seconds);
    if (duration_parse(text, &duration))
        assert(isfinite(duration) && duration >= 0 && duration_format(duration).text[0]);
}

static void try_cron(char *text)
{
    struct cron cron;
    struct error error;
    struct tm date;
    time_t now = 1800000000;

    if (!cron_parse(&cron, text, "cron", &error)) {
        check_error(&error);
        return;
    }
    time_t next = cron_next(&cron, now);

    assert(next > now && next % MINUTE == 0 && cron_next(&cron, next - 1) == next);
    gmtime_r(&next, &date);
    assert(cron.allowed[CRON_MINUTE] >> date.tm_min & cron.allowed[CRON_HOUR] >> date.tm_hour & 1);
}

static struct slice zone_file;

STAND_IN(fopen);
__typeof__(fopen) real_fopen __asm__("__real_fopen");

FILE *fake_fopen(const char *path, const char *mode)
{
    if (!text_starts_with(path, "/usr/share/zoneinfo/"))
        return real_fopen(path, mode);
    assert(!strstr(path, ".."));
    return real_fopen(file_holding(zone_file.data, zone_file.size), mode);
}

static const char *input_end;

/* A zone's name, and its file, which may hold NULs. */
static void try_zone(char *input)
{
    const char *name = next_line(&input);
    struct error error;

    zone_file = (struct slice){input, (size_t)(input_end - input)};

    struct time_zone *zone = time_zone_open(name, "time_zone", &error);

    if (!zone)
        check_error(&error);
    for (int month = 1; zone && month < 400; month += 37)
        assert(llabs(time_zone_month_start(zone, 2020, month) - 2000000000) < INT64_C(1) << 33);
    time_zone_free(zone);
}

/* A token's selector is shown in its formatted form, which must mean the same. */
static void try_selector(char *text)
{
    AUTO_JSON json_t *terms = json_array(), *again = json_array();
    AUTO_FREE char *line = xasprintf("team read 0123456789abcdef %s", text);
    struct tokens tokens = {0};
    struct error error;

    if (!tokens_load(&tokens, file_holding(line, strlen(line)), &error))
        check_error(&error);
    /* A selector that was lost would give the token every pipeline. */
    else if (isalnum((unsigned char)*text))
        assert(json_array_size(tokens.each[0].scope));
    tokens_release(&tokens);
    if (!label_selector_parse(terms, text, &error)) {
        check_error(&error);
        return;
    }
    AUTO_FREE char *shown = label_selector_format(terms);

    assert(label_selector_parse(again, shown, &error) && json_equal(terms, again));
}

static void try_text(char *text)
{
    AUTO_FREE char *printable = text_printable(text);
    AUTO_JSON json_t *lossy = json_lossy_string(text);
    struct nearest nearest = {.typed = text};
    char cut[9];

    assert(is_utf8(printable) && strlen(printable) <= strlen(text));
    for (const unsigned char *at = (unsigned char *)printable; *at; at++)
        assert(*at >= ' ' && *at != 0x7F && !(at[0] == 0xC2 && at[1] < 0xA0));
    assert(lossy && is_utf8(text) == text_equal(json_string_value(lossy), text));
    text_copy(cut, sizeof cut, text);
    assert(is_utf8(cut) && text_starts_with(json_string_value(lossy), cut));
    assert(stream_name_fit(text, "tax_id") != FIT_EXACT || text_equal(text, "tax_id"));
    nearest_offer(&nearest, text);
    assert(nearest.distance == 0);
}

static void try_query(char *text)
{
    static const struct parameter parameters[] = {
        {.name = "text"},
        {.name = "choice", .choices = "one, two", .otherwise = "one"},
        {.name = "list", .type = PARAMETER_LIST, .highest = 2},
        {.name = "time", .type = PARAMETER_TIME},
        {.name = "count", .type = PARAMETER_INTEGER, .lowest = 1, .highest = 9, .otherwise = "1"},
        {.name = "wait", .type = PARAMETER_SECONDS},
        {.name = "flag", .type = PARAMETER_FLAG},
        {0}};
    AUTO_JSON json_t *got = json_object();
    struct error error;

    if (!query_parse(parameters, text, got, &error)) {
        check_error(&error);
        return;
    }
    assert(text_equal(json_text(got, "choice"), "one") ||
           text_equal(json_text(got, "choice"), "two"));
    assert(json_int_or(got, "count", 0) >= 1 && json_int_or(got, "count", 0) <= 9);
    assert(json_array_size(json_object_get(got, "list")) <= 2);
    assert(json_number_or(got, "wait", 0) >= 0 && json_number_or(got, "wait", 0) < INT32_MAX);
}

/* Each term matches the labels that it spells, unless it is negated. */
static void check_selector(const struct invocation *invocation)
{
    struct error error = {0};
    AUTO_JSON json_t *terms = selector_terms(&(struct session){.invocation = invocation}, &error);
    json_t *term;
    size_t i;

    if (!terms)
        check_error(&error);
    json_array_foreach (terms, i, term) {
        const char *text = json_string_value(term), *equals = strchr(text, '=');
        size_t size = strcspn(text, "!=");
        AUTO_JSON json_t *alone = json_pack("[O]", term);
        AUTO_JSON json_t *labels = json_pack("{s% s}", text, size, equals ? equals + 1 : "any");

        assert(size && label_selector_matches(alone, labels) == (text[size] != '!'));
        assert(selector_is_positive(alone) == (text[size] != '!'));
    }
}

static int run(struct invocation *invocation)
{
    AUTO_JSON json_t *pipeline = json_object();
    struct error error;
    double wait = 0;
    long count = 1;

    assert(invocation->argument_count >= invocation->command->fewest_arguments);
    assert(invocation->argument_count <= invocation->command->most_arguments);
    check_selector(invocation);
    if (flag_integer(invocation, "count", 1, 9, &count, &error) &&
        flag_duration(invocation, "wait", &wait, &error) &&
        pipeline_flags_apply_given(invocation, pipeline, &error))
        assert(count >= 1 && count <= 9 && wait >= 0);
    else
        check_error(&error);
    return 0;
}

/* A word a line. What the program prints is dropped. */
static void try_command(char *input)
{
    static const struct flag own[] = {
        PIPELINE_FLAGS, SELECTOR_FLAG, {"yes", NULL, "", NULL, 'y'}, {0}};
    static const struct flag shared[] = {
        {"count", "N", "", NULL, 'n'}, {"wait", "S", "", NULL, 0}, {0}};
    static const struct command one = {"sync", NULL, 0, 0, "", NULL, own, run, true};
    static const struct command two = {"pipeline get", "ID", 1, 2, "", "", own, run, false};
    static const struct program program = {"try", "", shared, NULL};
    {
        REGISTER_COMMAND(one);
    }
    REGISTER_COMMAND(two);

    FILE *out = stdout, *err = stderr,
         *nowhere = fopencookie(NULL, "w", (cookie_io_functions_t){0});
    char *words[32] = {"try"};
    int count = 1;

    while (*input && count < (int)COUNT_OF(words) - 1)
        words[count++] = next_line(&input);
    stdout = stderr = nowhere;

    int status = program_run(&program, count, words);

    stdout = out, stderr = err;
    fclose(nowhere);
    assert(status == 0 || status == 2);
}

static void note_authorization(void *verdict, const char *value)
{
    buffer_add_text(verdict, value);
}

/* All that is learnt from a request which arrives `step` bytes at a time. */
static void follow_request(struct buffer *verdict, const char *request, size_t step)
{
    struct evbuffer *input = evbuffer_new();
    struct framing framing = {0};
    int refusal = 0;

    for (size_t at = 0, size = strlen(request); at < size && !refusal; at += step) {
        evbuffer_add(input, request + at, MIN(step, size - at));
        refusal = framing_follow(&framing, input, note_authorization, verdict);

        size_t taken = MIN(framing.next_line, evbuffer_get_length(input));

        evbuffer_drain(input, taken);
        framing_taken(&framing, taken);
    }
    buffer_printf(verdict, " %d %d", refusal, framing.part);
    evbuffer_free(input);
}

static void try_request(char *request)
{
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer trickled = {0};

    follow_request(&whole, request, strlen(request));
    follow_request(&trickled, request, 3);
    assert(text_equal(whole.data, trickled.data));
}

/* An allow list judges the clean form, so cleaning it again must lead nowhere else. */
static void try_url(char *text)
{
    struct error error;
    AUTO_FREE char *schema = NULL;
    AUTO_FREE char *none = NULL;
    AUTO_FREE char *url = pg_url_clean(text, &schema, "url", &error);
    AUTO_FREE char *again = url ? pg_url_clean(url, &none, "url", &error) : NULL;

    if (!url)
        check_error(&error);
    assert(text_equal(url, again) && !none);
}

void fuzz(char *input, size_t size)
{
    static const struct part parts[] = {{"time", try_time},       {"cron", try_cron},
                                        {"zone", try_zone},       {"selector", try_selector},
                                        {"text", try_text},       {"query", try_query},
                                        {"command", try_command}, {"request", try_request},
                                        {"url", try_url},         {0}};

    input_end = input + size;
    try_part(parts, input);
}
