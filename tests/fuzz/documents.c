/* Files of pipelines and credentials, from their JSON or YAML to validation. Input: the file. */
#include "tests/fuzz/fuzz.h"

#include "common/cli/document.h"
#include "common/cli/manifest.h"
#include "common/cli/yaml_text.h"
#include "common/file.h"
#include "connectors/registry.h"
#include "engine/pipeline.h"
#include "engine/schema.h"
#include "engine/secrets.h"
#include "pipeline/allow_list.h"

#define NAME "pipeline"

static const char *input_path;

STAND_IN(file_read_text);
__typeof__(file_read_text) real_read_text __asm__("__real_file_read_text");

/* Whatever `from_file` names, no file but the input is read. */
char *fake_file_read_text(const char *path, struct error *error)
{
    return text_starts_with(path, NAME) ? real_read_text(input_path, error) : xstrdup("sk_1\r\n");
}

static void check_yaml_reads_back(const json_t *value)
{
    AUTO_FREE char *text = yaml_text_write(value);
    AUTO_JSON json_t *values = json_array(), *lines = json_object();
    struct error error;
    struct outline outline = {NAME, values, lines, .error = &error};
    bool read = yaml_text_read(&outline, text);
    /* As text, since a fraction is always written with 15 digits. */
    AUTO_FREE char *before = json_compact(value);
    AUTO_FREE char *after = json_compact(json_array_get(values, 0));

    assert(read && json_array_size(values) == 1 && text_equal(before, after));
    buffer_free(&outline.field);
}

/* What is shown of a valid document, if it is sent back, stands for that document. */
static void check_redaction(const json_t *value)
{
    AUTO_JSON json_t *shown = secrets_redact(value);
    const char *key = json_string_value(json_at(shown, "source.stripe.api_key"));
    struct error error;

    assert(!key || text_equal(key, REDACTED));
    if (secrets_restore(shown, value, &error))
        assert(json_equal(shown, value));
}

/* With an empty allow list, a caller over TCP can name no database. */
static void check_allow_list(const json_t *side)
{
    AUTO_JSON json_t *nothing = json_array();
    struct error error;

    if (allow_list_check(nothing, true, NULL, side, NULL, "destination", &error))
        assert(!json_at(side, "postgres.url") && !json_at(side, "sqlite.path"));
}

/* A program brings a schema of its own. Its patterns are for the C library to parse. */
static void check_own_schema(const json_t *value)
{
    AUTO_FREE char *text = json_compact(value);
    struct error error;

    if (!strstr(text, "\"pattern\"") &&
        !schema_check(json_object_get(value, "schema"), value, "config", &error))
        check_error(&error);
}

static void check_document(const struct document *document)
{
    json_t *value = document->value;
    struct error error;

    check_yaml_reads_back(value);
    check_own_schema(value);
    if (json_object_get(value, "type") ? credential_validate(value, &error)
                                       : pipeline_validate(value, &error)) {
        check_redaction(value);
        check_allow_list(json_object_get(value, "destination"));
    } else {
        assert(document_line(document, error.field) > 0);
        document_blame(document, &error);
        check_error(&error);
    }
}

static void check_mistake(void *context, const char *file, const struct error *error)
{
    (void)context, (void)file;
    check_error(error);
}

/* As `syncctl validate` reads the file: with its defaults, and past each mistake. */
static void check_manifest(const char *name)
{
    AUTO_JSON json_t *paths = json_pack("[s]", name);
    struct manifest_input input = {.paths = paths,
                                   .anchoring = ANCHOR_NEVER,
                                   .leniency = LENIENT_WITHOUT_SECRETS,
                                   .on_mistake = check_mistake};
    struct manifest manifest = {0};
    struct error error;

    if (!manifest_read(&manifest, &input, &error))
        check_error(&error);
    for (size_t i = 0; i < manifest.count; i++) {
        const struct declaration *each = &manifest.items[i];

        if (each->kind == DECLARED_PIPELINE && !pipeline_validate(each->value, &error)) {
            manifest_blame(each, &error);
            check_error(&error);
        }
    }
    manifest_free(&manifest);
}

void fuzz(char *input, size_t size)
{
    static const char *const names[] = {NAME, NAME ".yaml"};
    struct error error;

    resolve_set_registry(&builtin_registry);
    clearenv();
    setenv("KEY", "sk_test_1", 1);
    input_path = file_holding(input, size);
    for (size_t i = 0; i < (strchr("[{", *input) ? 2 : 1); i++) {
        AUTO_DOCUMENTS struct documents documents = {0};

        if (!documents_read(&documents, names[i], &error))
            check_error(&error);
        else
            for (size_t n = 0; n < documents.count; n++)
                check_document(&documents.items[n]);
    }
    check_manifest(NAME ".yaml");
}
