/*
 * Changes that must pass checks of their connections. A change is first made as a dry run, to learn
 * which checks it needs. Once those have passed it is made again, so no transaction waits for the
 * network, and what is stored is what was checked.
 */
#pragma once

#include "api/handler.h"

enum { LONGEST_CHECK = 60 }; /* seconds */

/* A route's handler and action. `function` may be run several times for one call. */
#define CHANGE(function) handle_change, ACTION(.change = (function))

/* Reads the parameters `skip_check` and `dry_run`. */
void handle_change(struct call *call);
