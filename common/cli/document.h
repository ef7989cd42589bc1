/*
 * Pipelines and credentials as people write them: files of JSON or YAML objects, in which
 * {"from_env": NAME} and {"from_file": PATH} stand for text that is kept elsewhere. Everything here
 * fails with ERROR_INVALID, and gives the file and line.
 */
#pragma once

#include "common/json.h"

#define AUTO_DOCUMENTS __attribute__((cleanup(documents_free)))

/* Is told of each path just before it is read, and may refuse it. */
struct file_guard {
    bool (*admit)(void *context, const char *path, struct error *error);
    void *context;
};

/* `guard` may be NULL. */
bool file_guard_admits(const struct file_guard *guard, const char *path, struct error *error)
    MUST_CHECK;

struct document {
    json_t *value; /* an object */
    char *name;    /* of its file, for messages */
    char *folder;  /* where its relative paths start */
    char *root;    /* the document's own field in `lines` */
    json_t *lines; /* line numbers by field; see outline.h */
    const struct file_guard *guard;
};

/* A zeroed struct is empty. */
struct documents {
    struct document *items;
    size_t count;
    const struct file_guard *guard; /* optional; it also hears of each from_file */
};

/* Adds each object of a file ("-" is standard input), also from a list. There may be none. */
bool documents_read(struct documents *documents, const char *path, struct error *error) MUST_CHECK;
/* For a file that must hold one object, which is returned. `documents` is empty, and owns it. */
json_t *documents_read_one(struct documents *documents, const char *path, struct error *error)
    MUST_CHECK;
/* The same for text in place of a file. */
json_t *documents_parse_one(struct documents *documents, const char *text, struct error *error)
    MUST_CHECK;
void documents_free(struct documents *documents);
/* Whether the name ends as that of a JSON or a YAML file does. */
bool document_has_extension(const char *name);

/* The line of a field such as "streams[2].name", or else of the nearest one that encloses it. */
size_t document_line(const struct document *document, const char *field);
/* Puts the file and line of the error's field before its message, unless `document` is NULL. */
bool document_blame(const struct document *document, struct error *error);
