/* Runs a command of `syncd connector`, and prints only what a connector may print. */
#pragma once

#include "engine/run_request.h"

/* Returns the exit status. The request's catalog and state are changed. */
int connector_run(const struct run_request *request);
/* Consumes the payload. */
void connector_print(const char *type, json_t *payload);
