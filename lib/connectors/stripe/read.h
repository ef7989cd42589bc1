/* The source's read: one loop that drives all requests until the copy has caught up. */
#pragma once

#include "engine/source.h"

bool stripe_read(const struct source_request *request, json_t *checkpoint, bool *has_more,
                 struct error *error);
