/* Asks whether an account has events that its last run has not seen. */
#pragma once

#include "engine/probe.h"

extern const struct probe_calls stripe_probe;
