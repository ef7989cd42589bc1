#include "connectors/postgres/cli.h"

const struct connector_cli postgres_cli = {
    .side = "destination",
    .type = "postgres",
    .flags = {{.name = "postgres-url",
               .key = "url",
               .picks_type = true,
               .synonym = "connection_string",
               .rival = "aws",
               .variables = {"POSTGRES_URL", "DATABASE_URL"},
               .file_flag = "postgres-url-file"},
              {.name = "postgres-schema", .key = "schema"}},
    .default_key = "schema",
    .default_value = POSTGRES_FLAGS_SCHEMA,
    .default_unless = "schema=",
    .duration_keys = {"changes_retention"},
};
