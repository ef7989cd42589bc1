#include "common/label_selector.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>

static size_t name_size(const char *term)
{
    size_t size = 0;

    while (isalnum((unsigned char)term[size]) || (term[size] && strchr("_-./", term[size])))
        size++;
    return size;
}

static bool is_negated(const char *term)
{
    return term[name_size(term)] == '!';
}

/* An empty name or value is most likely a shell variable that was not set. */
static bool add_term(json_t *terms, const char *term, struct error *error)
{
    const char *rest = term + name_size(term), *equals = rest + is_negated(term);

    if (rest > term && (!*rest || (equals[0] == '=' && equals[1] && equals[1] != '=')) &&
        json_array_append_new(terms, json_string(term)) == 0)
        return true;
    error_usage(error, "a selector is NAME=VALUE, NAME!=VALUE or NAME, not \"%s\"", term);
    return error_hint(error, "join several with commas, and write a value's own comma as \\,");
}

bool label_selector_parse(json_t *terms, const char *text, struct error *error)
{
    const char *at = text;

    do {
        AUTO_BUFFER struct buffer term = {0};

        for (at += strspn(at, " "); *at && *at != ','; at++) {
            at += text_starts_with(at, "\\,");
            buffer_add_char(&term, *at);
        }
        if (!add_term(terms, buffer_text(&term), error))
            return false;
    } while (*at++);
    return true;
}

char *label_selector_format(const json_t *terms)
{
    struct buffer text = {0};

    for (size_t i = 0; i < json_array_size(terms); i++) {
        buffer_add_text(&text, i ? "," : "");
        for (const char *at = json_string_value(json_array_get(terms, i)); *at; at++)
            buffer_printf(&text, "%s%c", *at == ',' ? "\\" : "", *at);
    }
    return buffer_take(&text);
}

bool label_selector_matches(const json_t *terms, const json_t *labels)
{
    for (size_t i = 0; i < json_array_size(terms); i++) {
        const char *term = json_string_value(json_array_get(terms, i)), *equals = strchr(term, '=');
        const char *value = json_string_value(json_object_getn(labels, term, name_size(term)));

        if ((equals ? text_equal(value, equals + 1) : value != NULL) == is_negated(term))
            return false;
    }
    return true;
}
