/* The Stripe source. docs/development/architecture.md says how its parts fit together. */
#pragma once

#include "engine/source.h"

extern const struct source stripe_source;
