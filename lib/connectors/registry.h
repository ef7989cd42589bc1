/* The one place that knows which connectors are built in. main() hands them to the engine. */
#pragma once

#include "engine/resolve.h"

extern const struct registry builtin_registry;
