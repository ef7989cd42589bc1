/*
 * Finds the command of a connector that is an external program. Looks at files, and runs nothing.
 * Like PATH, the settings are process-wide, and must be set before any thread starts: {"map":
 * commands by "source-x" or "destination-x", "path", "npm", "timeout": seconds}.
 */
#pragma once

#include "engine/connector.h"

enum { PROGRAM_TIMEOUT = 300 }; /* the usual "timeout" */

/* Consumes the settings. No program is found before this is called. */
void program_lookup_configure(json_t *settings);
/* Borrowed, for handing to a worker. */
json_t *program_lookup_settings(void);

/* The command as an array, or NULL. `origin`, unless NULL, is set to "map", "path" or "npm". */
json_t *program_lookup_command(enum side side, const char *type, const char **origin);
/* Whether running the program may download it from npm. */
bool program_lookup_is_download(enum side side, const char *type);
/* The types in the map and on the path, as the keys of an object. */
json_t *program_lookup_types(enum side side);
/* The type in a name such as "source-x"; NULL if the name has another form. */
const char *program_lookup_type_in(const char *name, enum side side);
