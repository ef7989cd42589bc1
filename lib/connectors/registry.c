/* The one place that knows which connectors are built in. */
#include "connectors/exec/exec.h"
#include "connectors/stripe/stripe.h"
#include "engine/destination.h"

/* Each row names a `const struct destination` that a connector defines. */
#define DESTINATIONS(ROW)                                                                          \
    ROW(postgres_destination)                                                                      \
    ROW(sqlite_destination)                                                                        \
    ROW(sheets_destination)

#define DECLARE(name) extern const struct destination name;
#define ADDRESS(name) &(name),

DESTINATIONS(DECLARE)

const struct source *const builtin_sources[] = {&stripe_source, NULL};
const struct destination *const builtin_destinations[] = {DESTINATIONS(ADDRESS) NULL};
const struct program_runner program_runner = {exec_engage, exec_dismiss};
