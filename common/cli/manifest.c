#include "common/cli/manifest.h"

#include "common/cli/defaults.h"
#include "common/text.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

const char *const declared_kind_names[] = {
    [DECLARED_CREDENTIAL] = "credential",
    [DECLARED_PIPELINE] = "pipeline",
};

const struct declaration *manifest_find(const struct manifest *manifest, enum declared_kind kind,
                                        const char *id)
{
    const json_t *index = id ? json_object_get(manifest->places[kind], id) : NULL;

    return index ? &manifest->items[json_integer_value(index)] : NULL;
}

void manifest_blame(const struct declaration *declaration, struct error *error)
{
    const struct document *defaults = declaration->defaults;
    AUTO_FREE char *key = xstrndup(error->field, strcspn(error->field, "["));
    AUTO_FREE char *field = xasprintf("defaults.%s", error->field);

    if (defaults && *key && !json_at(declaration->document->value, key) &&
        json_at(json_object_get(defaults->value, "defaults"), key))
        error_prefix(error, "from the defaults at %s:%zu", defaults->name,
                     document_line(defaults, field));
    document_blame(declaration->document, error);
}

/* A reader that starts again meets the same mistakes, so a lenient one tells each only once. */
static void tell(struct manifest *manifest, const struct manifest_input *input, const char *file,
                 const struct error *error)
{
    if (input->leniency == STRICT || !json_object_get(manifest->told, error->message))
        input->on_mistake(input->context, file, error);
    json_object_set_new_nocheck(manifest->told, error->message, json_true());
}

/* Whether reading can go on without the file, in which `error` was found. */
static bool leave_out(struct manifest *manifest, const struct manifest_input *input,
                      const char *file, const struct error *error)
{
    if (!input->on_mistake)
        return false;
    json_object_set_new_nocheck(manifest->bad_files, file, json_true());
    tell(manifest, input, file, error);
    return true;
}

static void tell_unread_values(struct manifest *manifest, const struct manifest_input *input)
{
    for (size_t i = 0; i < manifest->documents.count; i++) {
        const struct document *document = &manifest->documents.items[i];

        for (size_t j = 0; j < mistakes_count(&document->mistakes); j++) {
            struct error error = mistakes_get(&document->mistakes, j);

            document_blame(document, &error);
            if (input->leniency == STRICT)
                leave_out(manifest, input, document->name, &error);
            else
                tell(manifest, input, document->name, &error);
        }
    }
}

static bool read_file(struct manifest *manifest, const struct manifest_input *input,
                      const char *path, struct error *error)
{
    size_t before = manifest->documents.count;

    if (!documents_read(&manifest->documents, path, error))
        return leave_out(manifest, input, text_equal(path, "-") ? "<stdin>" : path, error);
    /* An empty file may come from a failed generator, and --prune would delete its pipelines. */
    if (manifest->documents.count == before && input->is_for_pruning) {
        error_invalid(error, "", "%s is empty, which --prune does not allow",
                      text_equal(path, "-") ? "standard input" : path);
        return error_hint(error, "to delete its pipelines, remove the file");
    }
    return true;
}

static bool is_folder(const char *path)
{
    struct stat status;

    return !text_equal(path, "-") && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A loop of links ends when the path has too many of them, and then fails. */
static bool read_folder(struct manifest *manifest, const struct manifest_input *input,
                        const char *folder, struct error *error)
{
    struct dirent **entries;

    if (!file_guard_admits(input->guard, folder, error))
        return leave_out(manifest, input, folder, error);

    int count = scandir(folder, &entries, is_visible, alphasort);
    bool succeeded = true;

    if (count < 0) {
        error_set(error, ERROR_INVALID, "unreadable_file", "cannot read %s: %m", folder);
        return leave_out(manifest, input, folder, error);
    }
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", folder, *basename(folder) ? "/" : "", entries[i]->d_name);
        struct stat status;

        free(entries[i]);
        if (!succeeded)
            continue;
        /* A broken link may have been a folder of pipelines. */
        if (stat(path, &status) != 0) {
            error_set(error, ERROR_INVALID, "unreadable_file", "cannot read (%m): %s", path);
            succeeded = leave_out(manifest, input, path, error);
        } else if (S_ISDIR(status.st_mode)) {
            succeeded = read_folder(manifest, input, path, error);
        } else if (document_has_extension(path)) {
            succeeded = read_file(manifest, input, path, error);
        }
    }
    free(entries);
    return succeeded;
}

static const struct document *find_defaults(const struct manifest *manifest, const json_t *indexes,
                                            const char *key)
{
    const json_t *index = key ? json_object_get(indexes, key) : NULL;

    return index ? &manifest->documents.items[json_integer_value(index)] : NULL;
}

/* Of two declarations with one id neither is the right one, so the first is left out as well. */
static void leave_out_first(struct manifest *manifest, const struct manifest_input *input,
                            const struct document *first, const struct document *second)
{
    struct error error;

    error_invalid(&error, "id", "is declared again at %s:%zu", second->name,
                  document_line(second, "id"));
    document_blame(first, &error);
    if (!text_equal(first->name, second->name))
        leave_out(manifest, input, first->name, &error);
}

static bool admit_defaults(struct manifest *manifest, const struct manifest_input *input,
                           size_t index, struct error *error)
{
    const struct document *document = &manifest->documents.items[index];
    const char *id = json_text(document->value, "id"), *key = id ? id : document->name;
    json_t *indexes = id ? manifest->named_defaults : manifest->file_defaults;
    const struct document *first = find_defaults(manifest, indexes, key);

    if (!defaults_validate(document->value, error))
        return false;
    if (first) {
        leave_out_first(manifest, input, first, document);
        return error_invalid(error, "defaults", "%s are also declared at %s:%zu",
                             id ? "those with this id" : "those of this file", first->name,
                             document_line(first, "defaults"));
    }
    json_object_set_new_nocheck(indexes, key, json_integer((json_int_t)index));
    return anchor_paths(input->anchoring, json_object_get(document->value, "defaults"), NULL,
                        document->folder, error);
}

/* Sets the declaration's `kind` and `defaults`. */
static bool classify(const struct manifest *manifest, struct declaration *declaration,
                     struct error *error)
{
    const json_t *value = declaration->document->value,
                 *extends = json_object_get(value, "extends");
    bool has_side = json_object_get(value, "source") || json_object_get(value, "destination");

    if (!has_side && !extends && json_object_get(value, "type")) {
        declaration->kind = DECLARED_CREDENTIAL;
        return true;
    }
    declaration->kind = DECLARED_PIPELINE;
    declaration->defaults =
        extends ? find_defaults(manifest, manifest->named_defaults, json_string_value(extends))
                : find_defaults(manifest, manifest->file_defaults, declaration->document->name);
    if (extends && !declaration->defaults) {
        error_invalid(error, "extends", "the input has no defaults with this id");
        return error_hint(error, "give its file too, with another -f");
    }
    if (has_side || declaration->defaults)
        return true;
    error_invalid(error, "", "this is neither a pipeline nor a credential");
    return error_hint(error,
                      "a pipeline needs a source and a destination, and a credential needs a type");
}

/* Lets manifest_find find the declaration that is added next. */
static bool claim_id(struct manifest *manifest, const struct manifest_input *input,
                     const struct declaration *new, struct error *error)
{
    const char *kind = declared_kind_names[new->kind];
    const struct declaration *first = manifest_find(manifest, new->kind, new->id);

    if (!new->id || !*new->id)
        return error_invalid(error, "id", "a %s needs one, as text, before it can be applied",
                             kind);
    if (first) {
        if (input->leniency == STRICT)
            leave_out_first(manifest, input, first->document, new->document);
        return error_invalid(error, "id", "the %s \"%.80s\" is also declared at %s:%zu", kind,
                             new->id, first->document->name, document_line(first->document, "id"));
    }
    json_object_set_new(manifest->places[new->kind], new->id,
                        json_integer((json_int_t)manifest->count));
    return true;
}

static bool admit(struct manifest *manifest, const struct manifest_input *input,
                  const struct document *document, struct error *error)
{
    struct declaration new = {.id = json_text(document->value, "id"), .document = document};

    if (!classify(manifest, &new, error) ||
        !anchor_paths(input->anchoring, document->value, NULL, document->folder, error))
        return false;

    bool has_id = claim_id(manifest, input, &new, error);

    if (!has_id && input->leniency == STRICT)
        return false;
    new.value = new.defaults ? defaults_apply(new.defaults->value, document->value)
                             : json_incref(document->value);
    manifest->items[manifest->count++] = new;
    if (!has_id)
        return false;
    if (!text_equal(json_text(new.value, "desired_status"), "deleted"))
        return true;
    error_invalid(error, "desired_status", "must be active or paused");
    return error_hint(error, "to delete a pipeline, remove it and apply with --prune");
}

/* Defaults in a file of their own were surely meant for other files, which would go without. */
static bool check_defaults_are_used(struct manifest *manifest, const struct manifest_input *input,
                                    struct error *error)
{
    AUTO_JSON json_t *unused = json_copy(manifest->file_defaults);
    const char *file;
    json_t *index;

    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->items[i].kind == DECLARED_PIPELINE)
            json_object_del(unused, manifest->items[i].document->name);
    json_object_foreach (unused, file, index) {
        if (json_object_get(manifest->bad_files, file))
            continue;
        error_invalid(error, "defaults",
                      "apply only to pipelines in the same file, and this file has none");
        error_hint(error,
                   "give them an id, and write \"extends: ID\" in the pipelines of other files");
        document_blame(&manifest->documents.items[json_integer_value(index)], error);
        if (!leave_out(manifest, input, file, error))
            return false;
    }
    return true;
}

/* Admits either the documents of defaults or the others, but none of the files in `skipped`. */
static bool admit_each(struct manifest *manifest, const struct manifest_input *input,
                       bool wants_defaults, const json_t *skipped, struct error *error)
{
    for (size_t i = 0; i < manifest->documents.count; i++) {
        const struct document *document = &manifest->documents.items[i];

        if (defaults_is_document(document->value) != wants_defaults ||
            json_object_get(skipped, document->name) ||
            (wants_defaults ? admit_defaults(manifest, input, i, error)
                            : admit(manifest, input, document, error)))
            continue;
        document_blame(document, error);
        if (input->leniency != STRICT && !wants_defaults)
            tell(manifest, input, document->name, error);
        else if (!leave_out(manifest, input, document->name, error))
            return false;
    }
    return true;
}

static void forget_declarations(struct manifest *manifest)
{
    while (manifest->count)
        json_decref(manifest->items[--manifest->count].value);
    for (size_t i = 0; i < DECLARED_KINDS; i++)
        json_object_clear(manifest->places[i]);
    json_object_clear(manifest->named_defaults);
    json_object_clear(manifest->file_defaults);
}

/* Starts again whenever a file is left out, since others may have used its defaults. */
static bool admit_all(struct manifest *manifest, const struct manifest_input *input,
                      struct error *error)
{
    manifest->items = xcalloc(manifest->documents.count + 1, sizeof *manifest->items);
    for (;;) {
        AUTO_JSON json_t *skipped = json_copy(manifest->bad_files);

        if (!admit_each(manifest, input, true, skipped, error) ||
            !admit_each(manifest, input, false, skipped, error) ||
            !check_defaults_are_used(manifest, input, error))
            return false;
        if (json_object_size(skipped) == json_object_size(manifest->bad_files))
            return true;
        forget_declarations(manifest);
    }
}

bool manifest_read(struct manifest *manifest, const struct manifest_input *input,
                   struct error *error)
{
    const json_t *paths = input->paths;

    *manifest = (struct manifest){.documents = {.guard = input->guard, .leniency = input->leniency},
                                  .places = {json_object(), json_object()},
                                  .named_defaults = json_object(),
                                  .file_defaults = json_object(),
                                  .bad_files = json_object(),
                                  .told = json_object()};
    /* A file that is left out is still read to its end, so that each bad value is told. */
    if (input->leniency == STRICT && input->on_mistake)
        manifest->documents.leniency = LENIENT;
    if (!paths)
        return error_usage(error, "give a file or a folder with -f");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));

        if (!(is_folder(path) ? read_folder : read_file)(manifest, input, path, error))
            return false;
    }
    tell_unread_values(manifest, input);
    if (!admit_all(manifest, input, error))
        return false;
    if (input->leniency != STRICT && json_object_size(manifest->told))
        return error_invalid(error, "", "the input is not valid");
    if (manifest->count || (input->on_mistake && input->leniency == STRICT))
        return true;
    error_invalid(error, "", "the input holds no pipeline or credential");
    return error_hint(error, "in a folder, files must end in .yaml, .yml or .json");
}

void manifest_free(struct manifest *manifest)
{
    forget_declarations(manifest);
    json_decref(manifest->bad_files);
    json_decref(manifest->told);
    free(manifest->items);
    documents_free(&manifest->documents);
    for (size_t i = 0; i < DECLARED_KINDS; i++)
        json_decref(manifest->places[i]);
    json_decref(manifest->named_defaults);
    json_decref(manifest->file_defaults);
}
