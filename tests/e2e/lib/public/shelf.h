/* A destination written from syncd.h alone: one SQLite table, in the file of its "path". */
#pragma once

#include "public/syncd.h"

/* Its context is a `sqlite3 **`, which the caller closes. */
extern const struct syncd_destination shelf;
