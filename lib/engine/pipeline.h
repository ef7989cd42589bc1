/* Pipelines and credentials as JSON: whether they are valid, and where their secrets are. */
#pragma once

#include "engine/connector.h"

/* The JSON Schema of a pipeline, without its connectors' configs. The caller owns it. */
json_t *pipeline_schema(void);
/*
 * Checks the keys that pipeline.json describes, and refuses others.
 * Credentials must have been filled in. Trims the white space around secrets, in place. Fails with
 * ERROR_INVALID, naming the key and the nearest valid one.
 */
bool pipeline_validate(json_t *pipeline, struct error *error) MUST_CHECK;
/*
 * The same, but a path in `fields` or `exclude_fields` passes if the stored pipeline `before` has
 * it too: what an earlier release accepted must not block a start, a new key or another edit.
 */
bool pipeline_validate_edit(json_t *pipeline, const json_t *before, struct error *error) MUST_CHECK;
/* Its parts: all but the connectors' configs and the stream names; and one connector's config. */
bool pipeline_validate_shape(const json_t *pipeline, struct error *error) MUST_CHECK;
bool pipeline_validate_side(json_t *pipeline, enum side side, struct error *error) MUST_CHECK;
/* The streams and their fields. Those of a program, like its config, are checked by each run. */
bool pipeline_validate_streams(const json_t *pipeline, const json_t *before, struct error *error)
    MUST_CHECK;
/* The same for {"id", "type", <type>: {...}}, which may hold any of that connector's keys. */
bool credential_validate(json_t *credential, struct error *error) MUST_CHECK;
/* Replaces the side's `credential_id` with the credential's keys. Fails if the types differ. */
bool pipeline_fill_credential(json_t *pipeline, enum side side, const json_t *credential,
                              struct error *error) MUST_CHECK;

/* These work on a pipeline or a credential. */

/* A copy that is safe to show. */
json_t *secrets_redact(const json_t *document);
/*
 * Gives each secret of `edited` that was sent back as it was shown its value in `stored`, which may
 * be NULL. Fails with ERROR_INVALID if a redacted value is left.
 */
bool secrets_restore(json_t *edited, const json_t *stored, struct error *error) MUST_CHECK;

/* Of a `control` message's payload: whose config it holds, and that config, which is borrowed. */
enum side control_side(const json_t *control);
json_t *control_config(const json_t *control);
/* A copy that is safe to show. `pipeline` is the one that was run. */
json_t *control_redact(const json_t *control, const json_t *pipeline);
