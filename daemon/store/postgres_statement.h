/* Turns a store's statement, with its named parameters, into what libpq sends. */
#pragma once

#include "common/arena.h"
#include "pg/connection.h"
#include "store/driver.h"

/* Sets the `sql` and `values` of `bound`, which live in the arena. Fails if a parameter is absent.
 */
bool postgres_bind(const struct statement *statement, struct pg_statement *bound,
                   struct arena *arena, struct error *error) MUST_CHECK;
/* Appends the result's rows, in the form that a driver's `query` gives. */
void postgres_read_rows(const PGresult *result, json_t *rows);
