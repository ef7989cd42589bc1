#include "connectors/sheets/cell.h"

#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <string.h>

#define CUT_MARK "[cut by syncd: "

/* A spreadsheet's numbers keep no more digits than this. */
enum { EXACT_DIGITS = 15 };

static bool is_exact_number(struct slice value)
{
    size_t digits = 0;

    for (size_t i = 0; i < value.size; i++) {
        if (isdigit((unsigned char)value.data[i]))
            digits++;
        else if (value.data[i] != '-' && value.data[i] != '.')
            return false;
    }
    return digits && digits <= EXACT_DIGITS;
}

char *cell_text(struct slice value)
{
    if (!value.size || value.data[0] == 'n')
        return xstrdup("");
    return value.data[0] == '"' ? slice_text(value) : xstrndup(value.data, value.size);
}

/* Counts in UTF-16, in which an emoji is two characters. Text that was cut is not cut again. */
static json_t *fitted(const char *text)
{
    enum { CELL_CHARACTERS = 50000 };
    size_t characters = 0, kept = 0;

    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        characters += ((*at & 0xC0) != 0x80) + (*at >= 0xF0);
        kept += characters <= CELL_BYTES;
    }
    if (characters <= CELL_CHARACTERS)
        return json_string(text);
    return json_sprintf("%.*s" CUT_MARK "%zu characters in all]", (int)kept, text, characters);
}

void cell_add_text(struct buffer *to, const char *text)
{
    if (!*text) {
        buffer_add_text(to, "{}");
        return;
    }
    buffer_add_text(to, "{\"userEnteredValue\":{\"stringValue\":");
    buffer_add_json(to, fitted(text));
    buffer_add_text(to, "}}");
}

void cell_add_value(struct buffer *to, struct slice value)
{
    AUTO_FREE char *text = cell_text(value);

    if (is_exact_number(value))
        buffer_printf(to, "{\"userEnteredValue\":{\"numberValue\":%s}}", text);
    else
        cell_add_text(to, text);
}

static void add_name(struct buffer *object, const char *name)
{
    if (object->size > 1)
        buffer_add_char(object, ',');
    buffer_add_json(object, json_string(name));
    buffer_add_char(object, ':');
}

void cell_add_exact_member(struct buffer *object, const char *name, struct slice value)
{
    AUTO_FREE char *text = cell_text(value);
    size_t had = strlen(text), size = had;

    if (!had)
        return;
    add_name(object, name);
    if (strchr("{[", *text) && scan_minify(text, &size) && size == had)
        buffer_add(object, text, size);
    else
        buffer_add(object, value.data, value.size);
}

bool cell_would_cut(struct slice value)
{
    AUTO_FREE char *text = value.size > CELL_BYTES ? cell_text(value) : NULL;
    AUTO_JSON json_t *kept = text ? fitted(text) : NULL;

    return kept && !text_equal(json_string_value(kept), text);
}

bool cell_is_cut_json(struct slice value)
{
    return value.size > CELL_BYTES && value.data[0] == '"' && strchr("{[", value.data[1]) &&
           memmem(value.data, value.size, CUT_MARK, strlen(CUT_MARK));
}

void cell_add_member(struct buffer *object, const char *name, struct slice value)
{
    AUTO_FREE char *text = cell_text(value);

    if (!*text)
        return;

    AUTO_JSON json_t *kept = fitted(text);
    AUTO_FREE char *parsed = xstrdup(json_string_value(kept));
    size_t size = strlen(parsed);

    add_name(object, name);
    /* Parsed as JSON, numbers compare by value, and `verify` can leave out volatile fields. */
    if (scan_minify(parsed, &size))
        buffer_add(object, parsed, size);
    else
        buffer_add_json(object, json_incref(kept));
}
