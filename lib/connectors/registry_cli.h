/* The command-line flags of the built-in connectors, for syncd and syncctl. */
#pragma once

#include "connectors/postgres/cli.h"
#include "connectors/sqlite/cli.h"
#include "connectors/stripe/cli.h"

/* For a list of flags: {PIPELINE_FLAGS, {"other", ...}, {0}}. See common/cli/pipeline_flags.h. */
/* clang-format off */
#define PIPELINE_FLAGS \
    STRIPE_FLAGS, POSTGRES_FLAGS, SQLITE_FLAGS, \
    {"streams", "A,B", "Sync these streams instead of the defaults", NULL, 0}
#define SECRET_FILE_FLAGS STRIPE_SECRET_FILE_FLAG, POSTGRES_SECRET_FILE_FLAG
#define SECRET_FLAGS \
    STRIPE_SECRET_FLAG, STRIPE_SECRET_FILE_FLAG, POSTGRES_SECRET_FLAG, POSTGRES_SECRET_FILE_FLAG
/* clang-format on */

extern const struct connector_cli *const builtin_clis[];
