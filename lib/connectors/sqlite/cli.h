/* The command-line flags of the SQLite destination. syncctl links cli.c too. */
#pragma once

#include "common/cli/connector_cli.h"

/* clang-format off */
#define SQLITE_FLAGS {"sqlite-path", "FILE", "SQLite file to write to", NULL, 0}
/* clang-format on */

extern const struct connector_cli sqlite_cli;
