/* Validates pipelines and credentials as JSON. Failures are ERROR_INVALID, and name the key. */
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
 * Like pipeline_validate, but a path in `fields` or `exclude_fields` passes if the stored pipeline
 * `before` has it too. What an earlier release accepted must not block a start, a new key or
 * another edit.
 */
bool pipeline_validate_edit(json_t *pipeline, const json_t *before, struct error *error) MUST_CHECK;
/* Two parts of pipeline_validate: all but the configs and stream names; and one side's config. */
bool pipeline_validate_shape(const json_t *pipeline, struct error *error) MUST_CHECK;
bool pipeline_validate_side(json_t *pipeline, enum side side, struct error *error) MUST_CHECK;
/* Checks the streams and their fields. An external program's are checked by each run instead. */
bool pipeline_validate_streams(json_t *pipeline, const json_t *before, struct error *error)
    MUST_CHECK;
/* Checks {"id", "type", <type>: {...}}, which may hold any of that connector's keys. */
bool credential_validate(json_t *credential, struct error *error) MUST_CHECK;
/* Replaces the side's `credential_id` with the credential's keys. Fails if the types differ. */
bool pipeline_fill_credential(json_t *pipeline, enum side side, const json_t *credential,
                              struct error *error) MUST_CHECK;
