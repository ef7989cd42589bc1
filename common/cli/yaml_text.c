#include "common/cli/yaml_text.h"

#include "common/file.h"
#include "common/text.h"

#include <string.h>
#include <sys/param.h>
#include <yaml.h>

/* The weight of a value beside its text, counted against the limit on what aliases may repeat. */
enum { VALUE_WEIGHT = 16 };

struct reader {
    struct outline *outline;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    json_t *anchors; /* by name: {"value", "weight", "height", "count"} */
    size_t weight;   /* of all that has been read, with aliases written out */
    size_t repeated; /* the part of that which came from aliases */
    size_t count;    /* of the values read, with aliases written out */
    size_t deepest;  /* the greatest depth within the value being read */
};

/* What a scalar without quotes stands for, or NULL if it is text. */
static json_t *typed_value(const char *text)
{
    static const char *const spellings[][2] = {
        {"", "null"},     {"~", "null"},    {"Null", "null"},   {"NULL", "null"},
        {"True", "true"}, {"TRUE", "true"}, {"False", "false"}, {"FALSE", "false"},
    };

    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (text_equal(text, spellings[i][0]))
            text = spellings[i][1];
    return strchr("-0123456789ntf", *text) ? json_loads(text, JSON_DECODE_ANY, NULL) : NULL;
}

static size_t line_of(const struct reader *reader)
{
    return reader->event.start_mark.line + 1;
}

/* libyaml says what it was reading only as text, such as "while parsing a flow node". */
static bool suggest_remedy(const yaml_parser_t *parser, struct error *error)
{
    const char *context = parser->context ? parser->context : "";

    if (strstr(context, "a flow "))
        return error_hint(error, "close each [ and {, put one comma between items, and quote text "
                                 "that has a bracket or a comma");
    if (strstr(context, "scanning a quoted"))
        return error_hint(error, "close the quote that opens on line %zu",
                          parser->context_mark.line + 1);
    if (strstr(context, "parsing a quoted"))
        return error_hint(error, "put text that has a backslash in single quotes");
    return error_hint(error,
                      "indent with spaces, and quote text that has \": \" or starts with a sign");
}

static bool advance(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;

    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;

    size_t line = parser->problem_mark.line + 1;

    /* A forbidden character comes with an offset, and no line. */
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += reader->text[i] == '\n';
    outline_refuse(reader->outline, line, "not valid YAML: %s", parser->problem);
    return suggest_remedy(parser, reader->outline->error);
}

static json_t *refuse(struct reader *reader, const char *problem)
{
    outline_refuse(reader->outline, line_of(reader), "%s", problem);
    return NULL;
}

/* A label is text, so `version: 1.10` must keep its last digit. */
static bool is_at_label(const struct reader *reader)
{
    const char *field = buffer_text(&reader->outline->field);

    field += strspn(field, "[]0123456789");
    return text_starts_with(field, ".labels.") || text_starts_with(field, ".defaults.labels.");
}

static json_t *read_scalar(struct reader *reader, bool is_key)
{
    const yaml_event_t *event = &reader->event;
    const char *text = (const char *)event->data.scalar.value;
    bool is_bare = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    json_t *typed = is_bare && !is_key ? typed_value(text) : NULL;

    if (json_is_real(typed) && is_at_label(reader)) {
        json_decref(typed);
        typed = NULL;
    }
    if (strlen(text) != event->data.scalar.length)
        return refuse(reader, "text cannot hold a NUL character");
    reader->weight += event->data.scalar.length;
    return typed ? typed : json_string(text);
}

/* The value is shared, not copied, so an alias bomb is refused before it takes any memory. */
static json_t *read_alias(struct reader *reader, size_t depth)
{
    const json_t *anchor =
        json_object_get(reader->anchors, (const char *)reader->event.data.alias.anchor);
    size_t weight = (size_t)json_int_or(anchor, "weight", 0);

    if (!anchor)
        return refuse(reader, "the alias names no anchor that is defined before it in this "
                              "document; quote text that starts with *");
    reader->weight += weight;
    reader->repeated += weight;
    if (reader->repeated > FILE_SIZE_LIMIT) {
        outline_refuse(reader->outline, line_of(reader), "aliases repeat more than %d MiB",
                       FILE_SIZE_LIMIT >> 20);
        return NULL;
    }
    reader->count += (size_t)json_int_or(anchor, "count", 0);
    if (reader->count > JSON_VALUE_LIMIT) {
        outline_refuse(reader->outline, line_of(reader), "aliases repeat more than %s values",
                       count_format(JSON_VALUE_LIMIT).text);
        return NULL;
    }
    depth += (size_t)json_int_or(anchor, "height", 0);
    reader->deepest = MAX(reader->deepest, depth);
    return outline_check_depth(reader->outline, depth, line_of(reader))
               ? json_incref(json_object_get(anchor, "value"))
               : NULL;
}

static json_t *read_value(struct reader *reader, size_t depth);

static json_t *read_sequence(struct reader *reader, size_t depth)
{
    AUTO_JSON json_t *items = json_array();
    size_t parent = reader->outline->field.size;

    while (advance(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return json_incref(items);
        outline_enter_item(reader->outline, parent, json_array_size(items), line_of(reader));
        if (json_array_append_new(items, read_value(reader, depth)) != 0)
            break;
    }
    return NULL;
}

/* Takes the place of the key "<<". A mapping's own keys win, and then the earlier of a list. */
static json_t *merge(struct reader *reader, json_t *mapping, size_t line)
{
    AUTO_JSON json_t *given = json_incref(json_object_get(mapping, "<<"));
    AUTO_JSON json_t *sources = json_pack(json_is_array(given) ? "O" : "[O]", given);

    json_object_del(mapping, "<<");
    for (size_t i = 0; i < json_array_size(sources); i++)
        if (json_object_update_missing(mapping, json_array_get(sources, i)) != 0) {
            outline_refuse(reader->outline, line, "<< takes a mapping, or a list of them");
            return NULL;
        }
    return json_incref(mapping);
}

static json_t *read_mapping(struct reader *reader, size_t depth)
{
    AUTO_JSON json_t *mapping = json_object();
    size_t parent = reader->outline->field.size, merge_line = 0;

    while (advance(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return merge_line ? merge(reader, mapping, merge_line) : json_incref(mapping);
        if (reader->event.type != YAML_SCALAR_EVENT)
            return refuse(reader, "a key must be text; quote a value that starts with {");

        AUTO_JSON json_t *name = read_scalar(reader, true);
        const char *key = json_string_value(name);

        if (!key)
            break;
        if (json_object_get(mapping, key)) {
            outline_refuse(reader->outline, line_of(reader), "the key \"%.80s\" is given twice",
                           key);
            error_hint(reader->outline->error, "if a new document starts here, put --- before it");
            break;
        }
        if (text_equal(key, "<<") && reader->event.data.scalar.plain_implicit)
            merge_line = line_of(reader);
        outline_enter_key(reader->outline, parent, key, line_of(reader));
        if (!advance(reader) || json_object_set_new(mapping, key, read_value(reader, depth)) != 0)
            break;
    }
    return NULL;
}

static json_t *read_content(struct reader *reader, const char *tag, size_t depth)
{
    bool is_scalar = reader->event.type == YAML_SCALAR_EVENT;

    if (tag && !(is_scalar && text_equal(tag, YAML_STR_TAG)))
        return refuse(reader, "no tag but !!str is supported; quote text that starts with !");
    if (!outline_check_count(reader->outline, ++reader->count, line_of(reader)))
        return NULL;
    reader->weight += VALUE_WEIGHT;
    reader->deepest = depth + !is_scalar;
    if (is_scalar)
        return read_scalar(reader, false);
    if (!outline_check_depth(reader->outline, depth + 1, line_of(reader)))
        return NULL;
    return reader->event.type == YAML_MAPPING_START_EVENT ? read_mapping(reader, depth + 1)
                                                          : read_sequence(reader, depth + 1);
}

#define NODE_PROPERTY(event, name)                                                                 \
    (const char *)((event).type == YAML_SCALAR_EVENT          ? (event).data.scalar.name           \
                   : (event).type == YAML_MAPPING_START_EVENT ? (event).data.mapping_start.name    \
                                                              : (event).data.sequence_start.name)

/* Reads the value that the current event begins, inside `depth` others. */
static json_t *read_value(struct reader *reader, size_t depth)
{
    if (reader->event.type == YAML_ALIAS_EVENT)
        return read_alias(reader, depth);

    AUTO_FREE char *anchor = xstrdup(NODE_PROPERTY(reader->event, anchor));
    size_t weight_before = reader->weight, deepest_before = reader->deepest;
    size_t count_before = reader->count;
    json_t *value = read_content(reader, NODE_PROPERTY(reader->event, tag), depth);

    if (value && anchor)
        json_object_set_new(reader->anchors, anchor,
                            json_pack("{sO sI sI sI}", "value", value, "count",
                                      (json_int_t)(reader->count - count_before), "weight",
                                      (json_int_t)(reader->weight - weight_before), "height",
                                      (json_int_t)(reader->deepest - depth)));
    reader->deepest = MAX(reader->deepest, deepest_before);
    return value;
}

static bool read_stream(struct reader *reader)
{
    struct outline *outline = reader->outline;

    while (advance(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        if (!advance(reader))
            break;
        json_object_clear(reader->anchors);
        outline_enter_item(outline, 0, json_array_size(outline->values), line_of(reader));

        AUTO_JSON json_t *value = read_value(reader, 0);

        /* A deep copy separates what aliases share, so that each place can be changed alone. */
        if (json_array_append_new(outline->values, json_deep_copy(value)) != 0)
            break;
    }
    return false;
}

bool yaml_text_read(struct outline *outline, const char *text)
{
    AUTO_JSON json_t *anchors = json_object();
    struct reader reader = {.outline = outline, .text = text, .anchors = anchors};

    must_allocate(yaml_parser_initialize(&reader.parser) ? &reader : NULL);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, strlen(text));

    bool succeeded = read_stream(&reader);

    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return succeeded;
}

static int add_scalar(yaml_document_t *document, const char *text, bool quoted)
{
    return yaml_document_add_scalar(document, NULL, (const yaml_char_t *)text, -1,
                                    quoted ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                           : YAML_ANY_SCALAR_STYLE);
}

static int add_text(yaml_document_t *document, const char *text)
{
    AUTO_JSON json_t *misread = typed_value(text);

    return add_scalar(document, text, misread || text_equal(text, "<<") || strchr(text, '\n'));
}

static int add_node(yaml_document_t *document, json_t *value)
{
    const char *key;
    json_t *inner;
    size_t index;

    if (json_is_string(value))
        return add_text(document, json_string_value(value));
    if (!json_is_object(value) && !json_is_array(value)) {
        AUTO_FREE char *text = json_compact(value);

        return add_scalar(document, text, false);
    }
    int node = json_is_object(value)
                   ? yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE)
                   : yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);

    json_object_foreach (value, key, inner)
        yaml_document_append_mapping_pair(document, node, add_text(document, key),
                                          add_node(document, inner));
    json_array_foreach (value, index, inner)
        yaml_document_append_sequence_item(document, node, add_node(document, inner));
    return node;
}

static int collect(void *text, unsigned char *bytes, size_t size)
{
    buffer_add(text, bytes, size);
    return 1;
}

char *yaml_text_write(const json_t *value)
{
    struct buffer text = {0};
    yaml_document_t document;
    yaml_emitter_t emitter;

    /* With valid UTF-8 and a buffer to write to, libyaml fails only if memory runs out. */
    bool written = yaml_emitter_initialize(&emitter) &&
                   yaml_document_initialize(&document, NULL, NULL, NULL, true, true) &&
                   add_node(&document, (json_t *)value);

    yaml_emitter_set_output(&emitter, collect, &text);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_emitter_set_width(&emitter, -1);
    written = written && yaml_emitter_dump(&emitter, &document);
    yaml_emitter_delete(&emitter);
    return must_allocate(written ? text.data : NULL);
}
