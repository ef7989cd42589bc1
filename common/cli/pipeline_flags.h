/* Flags that describe the common pipeline, from Stripe to Postgres or SQLite, without a file. */
#pragma once

#include "common/cli/command.h"

/* For a Postgres destination that flags make. A file that names none gets "public". */
#define FLAGS_SCHEMA "stripe"

/* For a list of flags: {PIPELINE_FLAGS, {"other", ...}, {0}}. */
/* clang-format off */
#define PIPELINE_FLAGS                                                                             \
    {"stripe-api-key", "KEY", "Stripe secret or restricted key", "STRIPE_API_KEY", 0},             \
    {"stripe-base-url", "URL", "Address to call in place of Stripe's", NULL, 0},                   \
    {"postgres-url", "URL", "Postgres database to write to", "POSTGRES_URL", 0},                   \
    {"postgres-schema", "NAME", "Schema for the tables (default: " FLAGS_SCHEMA ")", NULL, 0},     \
    {"sqlite-path", "FILE", "SQLite file to write to", NULL, 0},                                   \
    {"streams", "A,B", "Streams to sync, in place of the default ones", NULL, 0}
/* clang-format on */

/*
 * Lays the flags on the command line over `pipeline`, which is empty or comes from a file. A stream
 * that --streams names keeps the settings that the file gives it. A side that nothing names stays
 * absent. The result has not been validated. Fails with ERROR_INVALID.
 */
bool pipeline_flags_apply_given(const struct invocation *invocation, json_t *pipeline,
                                struct error *error) MUST_CHECK;
/*
 * The same, and then STRIPE_API_KEY, RATE_LIMIT and POSTGRES_URL (else DATABASE_URL) fill what is
 * absent. They never change a side's type, or stand in for a credential_id.
 */
bool pipeline_flags_apply(const struct invocation *invocation, json_t *pipeline,
                          struct error *error) MUST_CHECK;
/* For a command that connects to nothing: gives a side that is absent its usual connector. */
void pipeline_flags_add_default_sides(const struct invocation *invocation, json_t *pipeline);
