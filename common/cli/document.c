#include "common/cli/document.h"
#include "common/time_parse.h"

#include "common/cli/connector_cli.h"
#include "common/cli/yaml_text.h"
#include "common/file.h"
#include "common/text.h"

#include <inttypes.h>
#include <libgen.h>
#include <math.h>
#include <string.h>
#include <strings.h>

/* How stand-ins start. The slash keeps one from being taken for a relative path. */
#define UNREAD "/\001"
#define UNREAD_TEXT UNREAD "text "

#define NOT_THERE "unresolved_reference"

static const struct format {
    const char *extension;
    bool (*read)(struct outline *outline, const char *text);
} formats[] = {
    {".json", outline_read_json}, {".jsonl", outline_read_json}, {".ndjson", outline_read_json},
    {".yaml", yaml_text_read},    {".yml", yaml_text_read},
};

static const struct format *format_of(const char *name)
{
    const char *extension = strrchr(name, '.');

    for (size_t i = 0; extension && i < COUNT_OF(formats); i++)
        if (strcasecmp(extension, formats[i].extension) == 0)
            return &formats[i];
    return NULL;
}

bool document_has_extension(const char *name)
{
    return format_of(name) != NULL;
}

size_t document_line(const struct document *document, const char *field)
{
    AUTO_FREE char *path = xasprintf("%s.%s", document->root, field);

    for (size_t size = strlen(path); size; size--) {
        const json_t *line =
            strchr(".[", path[size]) ? json_object_getn(document->lines, path, size) : NULL;

        if (line)
            return (size_t)json_integer_value(line);
    }
    return 1;
}

bool document_blame(const struct document *document, struct error *error)
{
    return document &&
           error_prefix(error, "%s:%zu", document->name, document_line(document, error->field));
}

bool file_guard_admits(const struct file_guard *guard, const char *path, struct error *error)
{
    return !guard || guard->admit(guard->context, path, error);
}

bool document_report(const struct document *document, const struct mistakes *mistakes,
                     struct error *error)
{
    for (size_t i = 0; i < mistakes_count(mistakes); i++) {
        if (i)
            error_report(error);
        *error = mistakes_get(mistakes, i);
        document_blame(document, error);
    }
    return !mistakes_count(mistakes);
}

/* For a lenient reader: what takes the place of `value`, about which it has the error. */
static json_t *stand_in(struct document *document, const json_t *value, const struct error *error)
{
    bool is_excused =
        document->leniency == LENIENT_WITHOUT_SECRETS && text_equal(error->code, NOT_THERE);
    AUTO_FREE char *text = json_compact(value);

    if (document->leniency == STRICT)
        return NULL;
    if (!is_excused)
        mistakes_add(&document->mistakes, error);
    /* Equal references get equal stand-ins, and others do not. */
    return json_sprintf("%s%" PRIx64, is_excused ? UNREAD_TEXT : UNREAD, text_hash(0, text));
}

// NOLINTNEXTLINE(misc-no-recursion): documents are at most JSON_DEPTH_LIMIT deep
static void note_unread(json_t *value, const char *field, struct mistakes *mistakes)
{
    const char *text = json_string_value(value), *key;
    json_t *inner;
    size_t index;

    if (text && text_starts_with(text, UNREAD)) {
        mistakes->unread = mistakes->unread ?: json_object();
        json_object_set_new(mistakes->unread, field,
                            json_boolean(text_starts_with(text, UNREAD_TEXT)));
    }
    json_object_foreach (value, key, inner) {
        AUTO_FREE char *deeper = xasprintf("%s%s%s", field, *field ? "." : "", key);

        note_unread(inner, deeper, mistakes);
    }
    json_array_foreach (value, index, inner) {
        AUTO_FREE char *deeper = xasprintf("%s[%zu]", field, index);

        note_unread(inner, deeper, mistakes);
    }
}

void document_note_unread(json_t *value, struct mistakes *mistakes)
{
    note_unread(value, "", mistakes);
}

bool document_is_unread(json_t *value, const char *field)
{
    AUTO_MISTAKES struct mistakes noted = {0};

    document_note_unread(value, &noted);
    return mistakes_touch(&noted, field);
}

static json_t *text_of_variable(const char *name, const char *field, struct error *error)
{
    const char *value = getenv(name);
    json_t *text = value && *value ? json_string(value) : NULL;

    if (!text)
        error_invalid(error, field, "the environment variable %.80s is %s", name,
                      !value   ? "not set"
                      : *value ? "not UTF-8 text"
                               : "empty");
    return text;
}

static json_t *text_of_file(const struct document *document, const char *name, const char *field,
                            struct error *error)
{
    AUTO_FREE char *path =
        *name == '/' ? xstrdup(name) : xasprintf("%s/%s", document->folder, name);
    AUTO_FREE char *content =
        file_guard_admits(document->guard, path, error) ? file_read_text(path, error) : NULL;
    AUTO_BUFFER struct buffer text = {0};

    for (const char *at = content ? text_trim(content) : ""; *at; at++)
        if (at[0] != '\r' || at[1] != '\n')
            buffer_add_char(&text, *at);
    if (text.size)
        return json_string(text.data);
    if (content)
        error_invalid(error, field, "%s is empty", path);
    else
        error_invalid(error, field, "%s", error->message);
    return NULL;
}

static json_t *follow_reference(const struct document *document, const json_t *reference,
                                const char *field, struct error *error)
{
    const char *variable = json_text(reference, "from_env");
    const char *name = variable ? variable : json_text(reference, "from_file");

    if (!name || !*name || json_object_size(reference) != 1) {
        error_invalid(error, field, "must be {from_env: NAME} or {from_file: PATH}, and no more");
        return NULL;
    }

    json_t *text = variable ? text_of_variable(name, field, error)
                            : text_of_file(document, name, field, error);

    if (!text)
        text_copy(error->code, sizeof error->code, NOT_THERE);
    return text;
}

/* Finds "${NAME}", which other tools expand. Here it would be stored as the secret itself. */
static bool is_placeholder(const char *text)
{
    return text && text_starts_with(text, "${") && text_equal(strchr(text, '}'), "}");
}

static bool is_duration(const char *field)
{
    FOR_EACH_CONNECTOR_CLI (cli)
        for (const char *const *key = cli->duration_keys; *key; key++) {
            AUTO_FREE char *path = connector_cli_field(cli, *key);

            if (text_equal(field, path))
                return true;
        }
    return false;
}

/* People write "5m", and the API takes seconds. */
static json_t *seconds_of(const char *text, const char *field, struct error *error)
{
    double seconds;

    if (duration_parse(text, &seconds))
        return seconds == floor(seconds) && seconds < 1e15 ? json_integer((json_int_t)seconds)
                                                           : json_real(seconds);
    error_invalid(error, field, "\"%.80s\" %s", text, duration_problem(text));
    return NULL;
}

/* Returns a new reference to `value` with its references replaced, or to what it stands for. */
static json_t *resolve(struct document *document, json_t *value, const char *field,
                       struct error *error)
{
    const char *key;
    json_t *inner;
    size_t index;

    /* A document of defaults has a pipeline's keys one level down. */
    const char *path = field + (text_starts_with(field, "defaults.") ? strlen("defaults.") : 0);

    if (is_placeholder(json_string_value(value)) && !text_starts_with(path, "labels.")) {
        error_invalid(error, field, "${NAME} is not expanded");
        error_hint(error, "write {\"from_env\": \"NAME\"} in its place");
        return stand_in(document, value, error);
    }
    if (json_is_string(value) && is_duration(path))
        return seconds_of(json_string_value(value), field, error)
                   ?: stand_in(document, value, error);
    /* Ids and labels are compared before a daemon has tidied them. */
    if ((text_starts_with(path, "labels.") ||
         (text_equal(field, "id") && json_is_integer(value))) &&
        (json_is_number(value) || json_is_boolean(value)))
        return json_as_text(value);
    /* A label may have any name. */
    if (*field && !text_equal(path, "labels") &&
        (json_object_get(value, "from_env") || json_object_get(value, "from_file")))
        return follow_reference(document, value, field, error) ?: stand_in(document, value, error);
    json_object_foreach (value, key, inner) {
        AUTO_FREE char *deeper = xasprintf("%.200s%s%.200s", field, *field ? "." : "", key);

        if (json_object_set_new(value, key, resolve(document, inner, deeper, error)) != 0)
            return NULL;
    }
    json_array_foreach (value, index, inner) {
        AUTO_FREE char *deeper = xasprintf("%.200s[%zu]", field, index);

        if (json_array_set_new(value, index, resolve(document, inner, deeper, error)) != 0)
            return NULL;
    }
    return json_incref(value);
}

static bool add_document(struct documents *documents, const struct outline *outline,
                         const char *path, json_t *value, const char *root)
{
    /* A path under /dev/ is a pipe from the shell, and says nothing of where the file is. */
    AUTO_FREE char *place = xstrdup(text_starts_with(path, "/dev/") ? "" : path);

    if ((documents->count & (documents->count - 1)) == 0)
        documents->items =
            xreallocarray(documents->items, 2 * documents->count + 1, sizeof *documents->items);

    struct document *document = &documents->items[documents->count++];

    *document = (struct document){json_incref(value),
                                  xstrdup(outline->name),
                                  xstrdup(dirname(place)),
                                  xstrdup(root),
                                  json_incref(outline->lines),
                                  documents->guard,
                                  .leniency = documents->leniency};
    if (!json_is_object(value)) {
        error_invalid(outline->error, "", "a pipeline or a credential must be an object with keys");
        return document_blame(document, outline->error);
    }
    AUTO_JSON json_t *resolved = resolve(document, value, "", outline->error);

    return resolved || document_blame(document, outline->error);
}

static bool add_documents(struct documents *documents, const struct outline *outline,
                          const char *path)
{
    json_t *value, *item;
    size_t i, j;

    json_array_foreach (outline->values, i, value) {
        AUTO_FREE char *root = xasprintf("[%zu]", i);

        if (!json_is_array(value) && !json_is_null(value) &&
            !add_document(documents, outline, path, value, root))
            return false;
        json_array_foreach (value, j, item) {
            AUTO_FREE char *item_root = xasprintf("%s[%zu]", root, j);

            if (!add_document(documents, outline, path, item, item_root))
                return false;
        }
    }
    return true;
}

static const char *display_name(const char *path)
{
    return text_equal(path, "-") ? "<stdin>" : path;
}

static bool parse(struct documents *documents, const char *text, const char *path,
                  struct error *error)
{
    AUTO_JSON json_t *values = json_array(), *lines = json_object();
    struct outline outline = {display_name(path), values, lines, .error = error};
    const struct format *format = format_of(path);
    bool is_bracketed = strchr("{[", text[strspn(text, " \t\r\n")]) != NULL;
    bool parsed = format         ? format->read(&outline, text)
                  : is_bracketed ? outline_read_json(&outline, text)
                                 : yaml_text_read(&outline, text);

    buffer_free(&outline.field);
    return parsed && add_documents(documents, &outline, path);
}

bool documents_read(struct documents *documents, const char *path, struct error *error)
{
    AUTO_FREE char *text =
        file_guard_admits(documents->guard, path, error) ? file_read_text(path, error) : NULL;

    return text && parse(documents, text, path, error);
}

static json_t *only_one(const struct documents *documents, const char *path, struct error *error)
{
    if (documents->count == 1)
        return documents->items->value;
    error_invalid(error, "", "%s must hold one object, and holds %zu", display_name(path),
                  documents->count);
    if (documents->count)
        error_hint(error, "\"syncctl pipeline apply\" takes many");
    return NULL;
}

json_t *documents_read_one(struct documents *documents, const char *path, struct error *error)
{
    return documents_read(documents, path, error) ? only_one(documents, path, error) : NULL;
}

json_t *documents_parse_one(struct documents *documents, const char *text, struct error *error)
{
    static const char name[] = "<text>";
    AUTO_FREE char *content = file_accept_text(text, strlen(text), name, error);

    return content && parse(documents, content, name, error) ? only_one(documents, name, error)
                                                             : NULL;
}

void documents_free(struct documents *documents)
{
    for (size_t i = 0; i < documents->count; i++) {
        struct document *document = &documents->items[i];

        json_decref(document->value);
        json_decref(document->lines);
        mistakes_free(&document->mistakes);
        free(document->name);
        free(document->folder);
        free(document->root);
    }
    free(documents->items);
    *documents = (struct documents){0};
}
