/* Tries what syncd assumes about an account, with a bounded number of GET requests. */
#pragma once

#include "engine/source.h"

/* The source's `diagnose`. */
bool stripe_diagnose(const struct source_request *request, struct error *error) MUST_CHECK;
