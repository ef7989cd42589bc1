/*
 * The records of a stream that have been printed since its last state. Another engine's destination
 * may write those in one statement, which cannot take a key twice.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/*
 * Adds a record's key to `keys`, an object. False if a state of the stream must be printed first:
 * the key is there already, or there are too many to remember. The caller then clears `keys`, and
 * calls again.
 */
bool unwritten_add(json_t *keys, const char *account_id, const char *id);
