/*
 * Reads and changes the JSON documents of pipelines and credentials. No other file of pipeline/
 * names their keys. A document need not be valid yet: whatever is missing reads as NULL. What these
 * functions return is borrowed from the document, unless they take an arena.
 */
#pragma once

#include "engine/pipeline.h"
#include "workflows/pipeline.h"

/* A copy of a request's body without the keys that the daemon adds to its answers. */
json_t *document_of_body(const json_t *body, struct arena *arena);
/* Whether the body is an earlier answer of this API, and so not another engine's pipeline. */
bool document_is_api_answer(const json_t *body);
/* Applies a PATCH: each key of `changes` replaces the document's, and a null removes it. */
void document_merge(json_t *document, json_t *changes);

const char *document_id(const json_t *document);
void document_set_id(json_t *document, const char *id);
/* Gives the document this id if it has none. Fails if it has another. */
bool document_require_id(json_t *document, const char *id, struct error *error) MUST_CHECK;

/* These three take {"type": T, T: config}, which is a credential or one side of a pipeline. */
const char *document_type(const json_t *holder); /* "" if it has none */
json_t *document_config(const json_t *holder);
void document_set_config(json_t *holder, json_t *config); /* consumes `config` */

/* Of a pipeline or a credential; NULL if it has none. */
json_t *document_labels(const json_t *document);

json_t *document_side(const json_t *pipeline, enum side side);
const char *document_credential_id(const json_t *pipeline, enum side side);
/* A credential made of the settings that the side gives itself, under the id that it names. */
json_t *document_side_as_credential(const json_t *pipeline, enum side side, struct arena *arena);

/* False if the document gives no valid `desired_status`. */
bool document_desired_status(const json_t *pipeline, enum desired_status *status);
void document_set_desired_status(json_t *pipeline, enum desired_status status);
void document_remove_desired_status(json_t *pipeline);

/* An array that is equal for pipelines which select the same streams and fields. */
json_t *document_stream_selection(const json_t *pipeline, struct arena *arena);
bool document_takes_default_streams(const json_t *pipeline);
/* Validation tidies the filled-in copy of a document. This brings that back, for the store. */
void document_take_tidied(json_t *document, const json_t *filled);
/* Names the top-level keys that differ, for the history. NULL if none does. */
const char *document_describe_edit(const json_t *before, const json_t *after, struct arena *arena);
bool documents_differ_in_schedules(const json_t *one, const json_t *other);
/* Whether they differ in more than labels and schedules, which no run reads. */
bool documents_differ_for_runs(const json_t *one, const json_t *other);

/* A key of a connector's config, with the marks that the connector's spec gives it. */
struct config_key {
    const char *name;
    const json_t *default_value;
    bool is_secret;
    const char *address_kind; /* "x-place", if the key names a server or a file; see addresses.h */
    bool chooses_trust;       /* "x-trust": the key decides which server is believed */
};

struct config_keys {
    struct config_key *items;
    size_t count;
    bool is_fully_marked; /* "x-remote": no mark is missing, so callers over TCP may set it */
};

struct config_keys document_config_keys(const struct connector *connector, struct arena *arena);
