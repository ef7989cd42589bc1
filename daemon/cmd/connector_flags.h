/* The flags that say where connectors are found. */
#pragma once

#include "common/cli/command.h"

/* clang-format off */
#define CONNECTOR_FLAGS \
    {"connectors-from-command-map", "JSON|@FILE", "Map source-TYPE or destination-TYPE to a command", "SYNCD_CONNECTORS_FROM_COMMAND_MAP", 0}, \
    {"no-connectors-from-path", NULL, "Do not look for connectors on PATH", "SYNCD_NO_CONNECTORS_FROM_PATH", 0}, \
    {"connectors-from-npm", NULL, "Download missing connectors with npx", "SYNCD_CONNECTORS_FROM_NPM", 0}, \
    {"connector-timeout", "SECONDS", "Kill a connector that is silent this long (default: 300)", "SYNCD_CONNECTOR_TIMEOUT", 0}
/* clang-format on */

/* Reads the flags into the settings of engine/program_lookup.h. */
bool connector_flags_apply(const struct invocation *invocation, struct error *error) MUST_CHECK;
