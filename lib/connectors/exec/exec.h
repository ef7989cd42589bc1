/* Connectors that are programs, which speak the protocol of docs/reference/connectors.md. */
#pragma once

#include "engine/source.h"

/* See `struct registry`. */
extern const struct source program_source;
struct connector *exec_load(const struct program_request *request, struct error *error);
void exec_unload(struct connector *connector);
