#include "ctl/manifest.h"

#include "common/text.h"
#include "ctl/input.h"

#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

const char *manifest_kind(const json_t *value)
{
    if (json_object_get(value, "source") || json_object_get(value, "destination"))
        return "pipeline";
    return json_object_get(value, "type") ? "credential" : NULL;
}

bool manifest_declares(const struct manifest *manifest, const char *kind, const char *id)
{
    return json_object_get(json_object_get(manifest->places, kind), id) != NULL;
}

static bool read_file(struct manifest *manifest, const struct session *session, const char *path,
                      struct error *error)
{
    size_t before = manifest->documents.count;

    if (!documents_read(&manifest->documents, path, error))
        return false;
    /* An empty file may come from a failed generator, and --prune would delete its pipelines. */
    if (manifest->documents.count == before && flag_given(session->invocation, "prune")) {
        error_invalid(error, "", "%s is empty, which --prune does not allow",
                      text_equal(path, "-") ? "standard input" : path);
        return error_hint(error, "remove the file if its pipelines are meant to go");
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
static bool read_folder(struct manifest *manifest, const struct session *session,
                        const char *folder, struct error *error)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, alphasort);
    bool succeeded = true;

    if (count < 0)
        return error_set(error, ERROR_INVALID, "unreadable_file", "cannot read %s: %m", folder);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path =
            xasprintf("%s%s%s", folder, *basename(folder) ? "/" : "", entries[i]->d_name);
        struct stat status;

        free(entries[i]);
        if (!succeeded)
            continue;
        /* A broken link may have been a folder of pipelines. */
        if (stat(path, &status) != 0)
            succeeded =
                error_set(error, ERROR_INVALID, "unreadable_file", "cannot read (%m): %s", path);
        else if (S_ISDIR(status.st_mode))
            succeeded = read_folder(manifest, session, path, error);
        else if (document_has_extension(path))
            succeeded = read_file(manifest, session, path, error);
    }
    free(entries);
    return succeeded;
}

static bool admit(struct manifest *manifest, const struct session *session, size_t index,
                  struct error *error)
{
    const struct document *document = &manifest->documents.items[index];
    const char *kind = manifest_kind(document->value), *id = json_text(document->value, "id");

    if (!kind) {
        error_invalid(error, "", "this is neither a pipeline nor a credential");
        return error_hint(error, "a pipeline has a source and a destination; a credential, a type");
    }
    if (!id || !*id)
        return error_invalid(error, "id", "a %s needs one to be applied, as text", kind);
    if (manifest_declares(manifest, kind, id)) {
        const struct document *first =
            &manifest->documents.items[json_int_or(json_object_get(manifest->places, kind), id, 0)];

        return error_invalid(error, "id", "the %s \"%.80s\" is also declared at %s:%zu", kind, id,
                             first->name, document_line(first, "id"));
    }
    if (text_equal(json_text(document->value, "desired_status"), "deleted")) {
        error_invalid(error, "desired_status", "must be active or paused");
        return error_hint(error, "to delete a pipeline, remove it and apply with --prune");
    }
    json_object_set_new(json_child(manifest->places, kind), id, json_integer((json_int_t)index));
    return input_anchor_paths(session, document->value, NULL, document->folder, error);
}

bool manifest_read(struct manifest *manifest, const struct session *session, struct error *error)
{
    const json_t *paths = json_object_get(session->invocation->given, "file");

    *manifest = (struct manifest){.places = json_object()};
    if (!paths)
        return error_usage(error, "give a file or a folder with -f");
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));

        if (!(is_folder(path) ? read_folder : read_file)(manifest, session, path, error))
            return false;
    }
    for (size_t i = 0; i < manifest->documents.count; i++)
        if (!admit(manifest, session, i, error))
            return document_blame(&manifest->documents.items[i], error);
    if (manifest->documents.count)
        return true;
    error_invalid(error, "", "the input holds no pipeline or credential");
    return error_hint(error, "in a folder, files must end in .yaml, .yml or .json");
}

void manifest_free(struct manifest *manifest)
{
    documents_free(&manifest->documents);
    json_decref(manifest->places);
}
