/* The words for a shell's completion that no table of flags holds: ids and choices. */
#pragma once

#include "common/cli/command.h"

/* For `struct program`. Prints nothing if the daemon cannot be asked. */
void suggest_values(const struct invocation *invocation, const struct flag *flag);
