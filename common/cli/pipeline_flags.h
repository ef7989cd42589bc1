/*
 * Builds a pipeline from flags and the environment, by the connectors' tables (connector_cli.h).
 * The result has not been validated. Failures are ERROR_INVALID.
 */
#pragma once

#include "common/cli/command.h"

/*
 * Lays the flags on the command line over `pipeline`, which is empty or comes from a file. A stream
 * that --streams names keeps the settings that the file gives it. A side that nothing names stays
 * absent.
 */
bool pipeline_flags_apply_given(const struct invocation *invocation, json_t *pipeline,
                                struct error *error) MUST_CHECK;
/* The same, and then connector_cli_apply_environment. */
bool pipeline_flags_apply(const struct invocation *invocation, json_t *pipeline,
                          struct error *error) MUST_CHECK;
/* Gives each absent side its default connector, with no secret. */
void pipeline_flags_add_default_sides(json_t *pipeline);
/* Whether a flag asks for live changes, so that a run should follow them. */
bool pipeline_flags_are_live(const struct invocation *invocation);
