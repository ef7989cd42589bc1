/* Showing what a PUT changes. The daemon has redacted the secrets. */
#pragma once

#include "common/json.h"

/* Lines such as "  ~ labels.team: "a" -> "b"", for the `diff` of an answer's `change`. */
void changes_print(const json_t *diff);
/* A line for each of the `reloads` in the `change` of a dry run. */
void changes_print_reloads(const json_t *reloads);
