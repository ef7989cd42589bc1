/*
 * Pipelines and credentials as people write them: files of JSON or YAML objects, in which
 * {"from_env": NAME} and {"from_file": PATH} stand for text that is kept elsewhere. Everything here
 * fails with ERROR_INVALID, and gives the file and line.
 */
#pragma once

#include "common/json.h"
#include "common/mistakes.h"

#define AUTO_DOCUMENTS __attribute__((cleanup(documents_free)))

/* Is told of each path just before it is read, and may refuse it. */
struct file_guard {
    bool (*admit)(void *context, const char *path, struct error *error);
    void *context;
};

/* `guard` may be NULL. */
bool file_guard_admits(const struct file_guard *guard, const char *path, struct error *error)
    MUST_CHECK;

/* What a reader does about a value that it cannot read, such as a duration or a from_env. */
enum leniency {
    STRICT,  /* it fails */
    LENIENT, /* it adds a mistake to the document, and leaves a stand-in for the value */
    LENIENT_WITHOUT_SECRETS, /* the same, but a variable or a file that is not there is no mistake
                              */
};

struct document {
    json_t *value; /* an object */
    char *name;    /* of its file, for messages */
    char *folder;  /* where its relative paths start */
    char *root;    /* the document's own field in `lines` */
    json_t *lines; /* line numbers by field; see outline.h */
    const struct file_guard *guard;
    enum leniency leniency;
    struct mistakes mistakes;
};

/* A zeroed struct is empty. */
struct documents {
    struct document *items;
    size_t count;
    const struct file_guard *guard; /* optional; it also hears of each from_file */
    enum leniency leniency;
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
/* Notes each stand-in within `value` as unread, so that it is not judged. */
void document_note_unread(json_t *value, struct mistakes *mistakes);
/* Whether a mistake about this field of `value` may only be about a stand-in. */
bool document_is_unread(json_t *value, const char *field);
/*
 * Reports each mistake but the last, with its line if `document` is not NULL. `error` gets the
 * last, for the caller to report as usual. True if there is none.
 */
bool document_report(const struct document *document, const struct mistakes *mistakes,
                     struct error *error);
