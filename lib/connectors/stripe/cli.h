/* The command-line flags of the Stripe source. syncctl links cli.c too. */
#pragma once

#include "common/cli/connector_cli.h"

/* clang-format off */
#define STRIPE_SECRET_FLAG {"stripe-api-key", "KEY", "Stripe secret or restricted key", "STRIPE_API_KEY", 0}
#define STRIPE_SECRET_FILE_FLAG {"stripe-api-key-file", "FILE", "Read the key from a file, or -", NULL, 0}
#define STRIPE_FLAGS \
    STRIPE_SECRET_FLAG, {"stripe-base-url", "URL", "Call this address instead of Stripe's", NULL, 0}, \
    {"stripe-rate-limit", "N", "Limit on requests a second to Stripe", NULL, 0}, \
    {"backfill-limit", "N", "Load only this many of each stream's newest objects", NULL, 0}, \
    {"websocket", NULL, "Keep following changes, over Stripe's WebSocket", NULL, 0}
/* clang-format on */

extern const struct connector_cli stripe_cli;
