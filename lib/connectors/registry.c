#include "connectors/registry.h"

#include "connectors/exec/exec.h"
#include "connectors/stripe/stripe.h"

/* Each row names a `const struct destination` that a connector defines. */
#define DESTINATIONS(ROW)                                                                          \
    ROW(postgres_destination)                                                                      \
    ROW(sqlite_destination)                                                                        \
    ROW(sheets_destination)

#define DECLARE(name) extern const struct destination name;
#define ADDRESS(name) &(name),

DESTINATIONS(DECLARE)

static const struct source *const sources[] = {&stripe_source, NULL};
static const struct destination *const destinations[] = {DESTINATIONS(ADDRESS) NULL};

const struct registry builtin_registry = {sources,   destinations, &program_source,
                                          exec_load, exec_unload,  &stripe_source};
