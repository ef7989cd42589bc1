#include "common/error.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"

#include <stdio.h>
#include <string.h>

static const char *const kind_names[] = {
    [ERROR_TRANSIENT] = "passing",   [ERROR_INVALID] = "invalid",   [ERROR_BLOCKED] = "blocked",
    [ERROR_NOT_FOUND] = "not_found", [ERROR_CONFLICT] = "conflict", [ERROR_FENCED] = "fenced",
};

bool error_set(struct error *error, enum error_kind kind, const char *code, const char *format, ...)
{
    FORMAT_ARGUMENTS(message, format);
    struct error result = {.kind = kind};

    text_copy(result.code, sizeof result.code, code);
    text_copy(result.message, sizeof result.message, text_trim(message.data));
    *error = result;
    return false;
}

bool error_hint(struct error *error, const char *format, ...)
{
    FORMAT_ARGUMENTS(hint, format);
    text_copy(error->hint, sizeof error->hint, hint.data);
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    FORMAT_ARGUMENTS(message, format);
    buffer_printf(&message, ": %s", error->message);
    text_copy(error->message, sizeof error->message, message.data);
    return false;
}

bool error_usage(struct error *error, const char *format, ...)
{
    FORMAT_ARGUMENTS(message, format);
    return error_set(error, ERROR_INVALID, "usage", "%s", message.data);
}

bool error_invalid(struct error *error, const char *field, const char *format, ...)
{
    FORMAT_ARGUMENTS(problem, format);
    error_set(error, ERROR_INVALID, "invalid_config", "%.200s%s%s", field, *field ? ": " : "",
              problem.data);
    text_copy(error->field, sizeof error->field, field);
    return false;
}

json_t *error_show(const struct error *error)
{
    return json_pack("{ss ss ss* ss*}", "code", error->code, "message", error->message, "hint",
                     *error->hint ? error->hint : NULL, "field",
                     *error->field ? error->field : NULL);
}

json_t *error_to_json(const struct error *error)
{
    json_t *json = error_show(error);

    json_object_set_new(json, "kind", json_string(kind_names[error->kind]));
    return json;
}

void error_from_json(struct error *error, const json_t *json)
{
    error_set(error, ERROR_TRANSIENT, json_text_or(json, "code", "failed"), "%s",
              json_text_or(json, "message", "failed for an unknown reason"));
    for (size_t i = 0; i < COUNT_OF(kind_names); i++)
        if (text_equal(json_text(json, "kind"), kind_names[i]))
            error->kind = (enum error_kind)i;
    text_copy(error->hint, sizeof error->hint, json_text_or(json, "hint", ""));
    text_copy(error->field, sizeof error->field, json_text_or(json, "field", ""));
}

int error_report(const struct error *error)
{
    AUTO_FREE char *message = text_printable(error->message);
    AUTO_FREE char *hint = text_printable(error->hint);

    fprintf(stderr, "error: %s\n", message);
    if (*hint)
        fprintf(stderr, "hint: %s\n", hint);
    return error->kind == ERROR_INVALID ? 2 : 1;
}
