/* Reads a request's body as its route says. */
#pragma once

#include "http/call.h"

/* Checks the body's size, and sets the call's `body` and `texts`. */
bool body_read(struct call *call, struct error *error) MUST_CHECK;
