#include "common/error.h"

#include "common/buffer.h"
#include "common/text.h"

#include <stdio.h>
#include <string.h>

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

bool error_suggest(struct error *error, const char *name)
{
    AUTO_FREE char *message =
        name ? xasprintf("%s; the nearest is \"%s\"", error->message, name) : NULL;

    if (message)
        text_copy(error->message, sizeof error->message, message);
    return false;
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
