/* Connectors that are programs, which speak the protocol of docs/connectors.md. */
#pragma once

#include "engine/connector.h"

/* See `struct registry`. */
struct connector *exec_load(const struct program_request *request, struct error *error);
void exec_unload(struct connector *connector);
