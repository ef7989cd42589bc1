/* Validates pipelines and credentials as JSON. Failures are ERROR_INVALID, and name the key. */
#pragma once

#include "common/mistakes.h"
#include "engine/connector.h"

/* What a pipeline is judged against. */
struct pipeline_basis {
    /*
     * The stored pipeline, or NULL. A path in `fields` or `exclude_fields` passes if that has it
     * too: what an earlier release accepted must not block a start, a new key or another edit.
     */
    const json_t *before;
    bool lacks_credential[2]; /* by side: the keys of its credential are not at hand */
};

/* The JSON Schema of a pipeline, without its connectors' configs. The caller owns it. */
json_t *pipeline_schema(void);
/*
 * Tidies the pipeline in place (see tidy.h) and checks all of it. Credentials must have been filled
 * in. A config loses its keys that are wrong or unread, so that the rest can still be judged. An
 * external program's streams are checked by each run instead.
 */
void pipeline_find_mistakes(json_t *pipeline, const struct pipeline_basis *basis,
                            struct mistakes *mistakes);
/* The same for {"id", "type", <type>: {...}}, which may hold any of that connector's keys. */
void credential_find_mistakes(json_t *credential, struct mistakes *mistakes);

/* These give the first mistake. */
bool pipeline_validate(json_t *pipeline, struct error *error) MUST_CHECK;
bool pipeline_validate_edit(json_t *pipeline, const json_t *before, struct error *error) MUST_CHECK;
bool credential_validate(json_t *credential, struct error *error) MUST_CHECK;
/* Two parts of pipeline_validate: all but the configs and stream names; and one side's config. */
bool pipeline_validate_shape(const json_t *pipeline, struct error *error) MUST_CHECK;
bool pipeline_validate_side(json_t *pipeline, enum side side, struct error *error) MUST_CHECK;

/* Replaces the side's `credential_id` with the credential's keys. Fails if the types differ. */
bool pipeline_fill_credential(json_t *pipeline, enum side side, const json_t *credential,
                              struct error *error) MUST_CHECK;
