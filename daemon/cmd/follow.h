/* `syncd sync --follow`: one run after another, for as long as what ends them can pass. */
#pragma once

#include <jansson.h>

/*
 * `request` is that of a sync, and is changed. `address` is where to take webhooks, or NULL for the
 * pipeline's webhook_port on loopback, if it has one. Returns the exit status.
 */
int follow_run(json_t *request, const char *address);
