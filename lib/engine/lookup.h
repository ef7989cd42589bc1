/*
 * Finding the command of a connector that is a program. It looks at files, and runs nothing. Like
 * PATH, the settings belong to the process, and are set before any thread starts:
 * {"map": commands by "source-x" or "destination-x", "path", "npm", "patience": seconds}.
 */
#pragma once

#include "engine/connector.h"

/* Consumes the settings. Until then no program is found. */
void lookup_configure(json_t *settings);
/* Borrowed, for handing to a worker. */
json_t *lookup_settings(void);

/* The words of the command, or NULL. `origin`, unless NULL, is set to "map", "path" or "npm". */
json_t *lookup_command(enum side side, const char *type, const char **origin);
/* Whether running it may fetch it from npm. */
bool lookup_is_download(enum side side, const char *type);
/* The types in the map and on the path, as the keys of an object. */
json_t *lookup_types(enum side side);
/* The type in a name such as "source-x"; NULL if the name is no such thing. */
const char *lookup_type_in(const char *name, enum side side);
