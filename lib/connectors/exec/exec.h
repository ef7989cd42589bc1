/* Connectors that are programs, which speak the protocol of docs/connectors.md. */
#pragma once

#include "engine/connector.h"

/* See `struct program_runner`. */
struct connector *exec_engage(const struct engagement *engagement, struct error *error);
void exec_dismiss(struct connector *connector);
