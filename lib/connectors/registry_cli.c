#include "connectors/registry_cli.h"

const struct connector_cli *const builtin_clis[] = {&stripe_cli, &postgres_cli, &sqlite_cli, NULL};
