/* Errors as JSON. These are apart from error.c because json.c itself reports errors. */
#include "common/error.h"

#include "common/json.h"
#include "common/text.h"

static const char *const kind_names[] = {
    [ERROR_TRANSIENT] = "passing",   [ERROR_INVALID] = "invalid",   [ERROR_BLOCKED] = "blocked",
    [ERROR_NOT_FOUND] = "not_found", [ERROR_CONFLICT] = "conflict", [ERROR_FENCED] = "fenced",
};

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
