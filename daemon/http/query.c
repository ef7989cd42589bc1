#include "http/query.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "common/time_parse.h"

#include <ctype.h>
#include <errno.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

enum { MOST_SECONDS = 3650 * DAY };

static bool is_one_of(const char *text, const char *choices)
{
    AUTO_FREE char *list = xasprintf(", %s,", choices);
    AUTO_FREE char *item = xasprintf(", %s,", text);

    return !strchr(text, ',') && strcasestr(list, item);
}

static json_t *in_lower_case(const char *text)
{
    AUTO_FREE char *lower = xstrdup(text);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return json_string(lower);
}

static json_t *read_integer(const struct parameter *parameter, const char *text,
                            struct error *error)
{
    char *end;

    errno = 0;

    int64_t number = strtoll(text, &end, 10);

    if (!errno && end != text && !*end && number >= parameter->lowest &&
        number <= parameter->highest)
        return json_integer(number);
    error_invalid(error, parameter->name, "must be a whole number from %" PRId64 " to %" PRId64,
                  parameter->lowest, parameter->highest);
    return NULL;
}

static json_t *read_value(const struct parameter *parameter, const char *text, struct error *error)
{
    const char *choices = parameter->type == PARAMETER_FLAG ? "true, false" : parameter->choices;
    double seconds;
    int64_t time;

    if (choices && !is_one_of(text, choices)) {
        error_invalid(error, parameter->name, "must be one of %s, not \"%.80s\"", choices, text);
        return NULL;
    }
    switch (parameter->type) {
    case PARAMETER_INTEGER:
        return read_integer(parameter, text, error);
    case PARAMETER_FLAG:
        return json_boolean(strcasecmp(text, "true") == 0);
    case PARAMETER_SECONDS:
        if (!duration_parse(text, &seconds))
            error_invalid(error, parameter->name, "\"%.80s\" %s", text, duration_problem(text));
        else if (seconds > MOST_SECONDS)
            error_invalid(error, parameter->name, "must be at most 10 years");
        else
            return json_real(seconds);
        return NULL;
    case PARAMETER_TIME:
        if (time_parse(text, &time))
            return json_integer(time);
        error_invalid(error, parameter->name, "\"%.80s\" %s", text, time_problem(text));
        if (strchr(text, ':') && strchr(text, ' '))
            error_hint(error, "an offset is a number; in a URL, write its + as %%2B");
        return NULL;
    default:
        return choices ? in_lower_case(text) : json_lossy_string(text);
    }
}

static bool take_value(const struct parameter *parameter, const char *text, json_t *values,
                       struct error *error)
{
    json_t *value = read_value(parameter, text, error);

    if (!value || parameter->type != PARAMETER_LIST)
        return json_object_set_new(values, parameter->name, value) == 0;
    if (!json_object_get(values, parameter->name))
        json_object_set_new(values, parameter->name, json_array());

    json_t *list = json_object_get(values, parameter->name);

    json_array_append_new(list, value);
    return (int64_t)json_array_size(list) <= parameter->highest ||
           error_invalid(error, parameter->name, "may be given at most %" PRId64 " times",
                         parameter->highest);
}

static bool take_pair(const struct parameter *parameters, const struct evkeyval *pair,
                      json_t *values, struct error *error)
{
    struct nearest nearest = {.typed = pair->key};

    for (const struct parameter *each = parameters; each && each->name; each++) {
        if (text_equal(each->name, pair->key))
            return take_value(each, pair->value, values, error);
        nearest_offer(&nearest, each->name);
    }
    error_invalid(error, pair->key, "is not a query parameter of this route");
    return nearest_match(&nearest) ? error_hint(error, "did you mean \"%s\"?", nearest.best)
                                   : false;
}

bool query_parse(const struct parameter *parameters, const char *query, json_t *values,
                 struct error *error)
{
    struct evkeyvalq pairs;
    struct evkeyval *pair;
    bool valid = true;

    /* A NUL would end the value, and the rest would be ignored. */
    if (query && strstr(query, "%00"))
        return error_set(error, ERROR_INVALID, "invalid_query", "the query cannot hold a NUL");
    if (evhttp_parse_query_str(query ? query : "", &pairs) != 0)
        return error_set(error, ERROR_INVALID, "invalid_query",
                         "the query must be NAME=VALUE pairs, joined by &");
    for (const struct parameter *each = parameters; each && each->name; each++)
        valid = valid && (!each->otherwise || take_value(each, each->otherwise, values, error));
    TAILQ_FOREACH (pair, &pairs, next)
        valid = valid && take_pair(parameters, pair, values, error);
    evhttp_clear_headers(&pairs);
    return valid;
}
