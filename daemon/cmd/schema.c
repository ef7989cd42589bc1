#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/pipeline.h"
#include "engine/resolve.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct flag flags[] = {GIVEN_PIPELINE_FLAGS, {0}};

/* A pipe gets the names unchanged. On a terminal, their control characters are replaced. */
static void print_ddl(char *ddl)
{
    if (!isatty(STDOUT_FILENO)) {
        fputs(ddl, stdout);
        return;
    }
    while (ddl && *ddl) {
        AUTO_FREE char *line = text_printable(strsep(&ddl, "\n"));

        puts(line);
    }
}

static bool print_schema(const json_t *pipeline, struct error *error)
{
    const struct destination *destination = resolve_destination(pipeline, error);

    if (destination && !destination->schema)
        return error_invalid(error, "destination.type", "%s has no SQL schema",
                             destination->connector.type);

    struct catalog *catalog = destination ? resolve_catalog(pipeline, error) : NULL;

    if (!catalog)
        return false;

    AUTO_FREE char *ddl = destination->schema(&(struct destination_request){
        .self = &destination->connector,
        .config = pipeline_config(pipeline, SIDE_DESTINATION),
        .catalog = catalog,
    });

    print_ddl(ddl);
    catalog_free(catalog);
    return true;
}

static int run(struct invocation *invocation)
{
    struct error error;
    AUTO_JSON json_t *pipeline = given_pipeline_offline(invocation, &error);

    return pipeline && print_schema(pipeline, &error) ? 0 : error_report(&error);
}

static const struct command cmd_schema = {
    .name = "schema",
    .summary = "Print the SQL that makes a pipeline's tables",
    .details = "It connects to nothing and needs no key. With no destination, the SQL is for the\n"
               "Postgres schema \"stripe\".",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_schema);
