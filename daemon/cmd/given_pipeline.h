/* The pipeline that a command is given when there is no daemon to hold it. */
#pragma once

#include "cmd/connector_flags.h"
#include "common/cli/pipeline_flags.h"
#include "connectors/registry_cli.h"

/* clang-format off */
#define GIVEN_PIPELINE_FLAGS \
    {"config", "FILE", "The pipeline, as JSON or YAML; - is standard input", "SYNCD_PIPELINE", 'c'}, \
    PIPELINE_FLAGS, \
    CONNECTOR_FLAGS
/* clang-format on */

/* The valid pipeline that the file, the flags and the environment describe. */
json_t *given_pipeline(const struct invocation *invocation, struct error *error);
/* The same for a command that connects to nothing: either end, and their secrets, may be absent. */
json_t *given_pipeline_offline(const struct invocation *invocation, struct error *error);
/* The same for a command that uses only the source. The result has no destination. */
json_t *given_source(const struct invocation *invocation, struct error *error);
