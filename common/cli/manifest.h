/* The pipelines and credentials that files declare, with their defaults. No daemon is asked. */
#pragma once

#include "common/cli/anchor.h"
#include "common/cli/document.h"

enum declared_kind { DECLARED_CREDENTIAL, DECLARED_PIPELINE, DECLARED_KINDS };

/* "credential" and "pipeline" */
extern const char *const declared_kind_names[];

struct declaration {
    enum declared_kind kind;
    const char *id;
    json_t *value;                   /* with the defaults filled in */
    const struct document *document; /* as it was written */
    const struct document *defaults; /* or NULL */
};

struct manifest {
    struct documents documents;
    struct declaration *items; /* in the order of the files */
    size_t count;
    json_t *places[DECLARED_KINDS];         /* by id, the index in `items` */
    json_t *named_defaults, *file_defaults; /* by id and by file, the index in `documents` */
    json_t *bad_files;                      /* the set of those that were left out */
    json_t *told;                           /* the set of messages that `on_mistake` was given */
};

struct manifest_input {
    const json_t *paths; /* an array of files and folders, or NULL; "-" is standard input */
    bool is_for_pruning; /* an empty file is refused */
    enum anchoring anchoring;
    /*
     * A lenient reader needs `on_mistake`. It tells of every mistake and then fails, but keeps what
     * it can of a bad file, even a declaration with no id, so that the rest can be judged.
     */
    enum leniency leniency;
    const struct file_guard *guard; /* optional; it hears of folders too */
    /*
     * Optional. If it is set, each mistake is told to it and reading goes on. A file that has one
     * is left out whole, and the manifest may end up empty.
     */
    void (*on_mistake)(void *context, const char *file, const struct error *error);
    void *context;
};

/*
 * Reads each path. Fails with ERROR_INVALID unless there are documents, and each has a kind and an
 * id of its own. Call manifest_free either way.
 */
bool manifest_read(struct manifest *manifest, const struct manifest_input *input,
                   struct error *error) MUST_CHECK;
void manifest_free(struct manifest *manifest);

/* NULL if it is not declared, or `id` is NULL. */
const struct declaration *manifest_find(const struct manifest *manifest, enum declared_kind kind,
                                        const char *id);
/* Puts the file and line of the error's field before its message, and those of a default too. */
void manifest_blame(const struct declaration *declaration, struct error *error);
