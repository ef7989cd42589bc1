/* Verifies the signature of a Stripe webhook, which rejects forgeries and replays. No I/O. */
#pragma once

#include "common/error.h"

#include <stdint.h>

/* The source's `authenticate`: see engine/source.h. `header` may be NULL. */
char *signature_authenticate(const json_t *config, const char *header, const char *body,
                             size_t size, int64_t now, struct error *error) MUST_CHECK;

/* How far a signature's time may be from this machine's. */
enum { SIGNATURE_TOLERANCE_SECONDS = 300 };
