/* The command-line flags of the Postgres destination. syncctl links cli.c too. */
#pragma once

#include "common/cli/connector_cli.h"

/* clang-format off */
#define POSTGRES_FLAGS_SCHEMA "stripe" /* a file that names no schema gets "public" instead */
#define POSTGRES_SECRET_FLAG {"postgres-url", "URL", "Postgres connection URL", "POSTGRES_URL", 0}
#define POSTGRES_SECRET_FILE_FLAG {"postgres-url-file", "FILE", "Read the URL from a file, or -", NULL, 0}
#define POSTGRES_FLAGS \
    {"postgres-url", "URL", "Postgres database to write to", "POSTGRES_URL", 0}, \
    {"postgres-schema", "NAME", "Schema for the tables (default: " POSTGRES_FLAGS_SCHEMA ")", NULL, 0}
/* clang-format on */

extern const struct connector_cli postgres_cli;
