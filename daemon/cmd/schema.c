#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/cli/yaml_text.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/pipeline.h"
#include "engine/resolve.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {.name = "dbt", .help = "Print a sources.yml for dbt instead"},
    {.name = "connect", .help = "Ask the database which tables a Sync Engine has left"},
    {0},
};

/* A pipe gets the names unchanged. On a terminal, their control characters are replaced. */
static void print_text(char *text)
{
    if (!isatty(STDOUT_FILENO)) {
        fputs(text, stdout);
        return;
    }
    while (text && *text) {
        AUTO_FREE char *line = text_printable(strsep(&text, "\n"));

        puts(line);
    }
}

static void discard(void *context, const char *type, json_t *payload)
{
    (void)context;
    (void)type;
    json_decref(payload);
}

/* Gives the request the names of an engine's tables, and `*catalog` the streams that they add. */
static bool follow_tables(const json_t *pipeline, struct destination_request *request,
                          struct catalog **catalog, struct error *error)
{
    AUTO_JSON json_t *sample = ((const struct destination *)request->self)->sample(request, error);
    AUTO_JSON json_t *inherited = json_object();
    const char *stream;
    json_t *unused;

    if (!sample)
        return false;
    request->table_names = json_incref(json_object_get(sample, "table_names"));
    json_object_foreach (request->table_names, stream, unused)
        if (json_object_get((*catalog)->optional, stream))
            json_object_set_new(inherited, stream, json_object());
    catalog_free(*catalog);
    request->catalog = *catalog =
        source_catalog(resolve_source(pipeline, error), pipeline, inherited, error);
    return *catalog;
}

static bool print_schema(const json_t *pipeline, bool for_dbt, bool connects, struct error *error)
{
    const struct destination *destination = resolve_destination(pipeline, error);

    if (destination && !destination->schema)
        return error_invalid(error, "destination.type", "%s has no SQL schema",
                             destination->connector.type);

    struct catalog *catalog = destination ? resolve_catalog(pipeline, error) : NULL;

    if (!catalog)
        return false;

    struct destination_request request = {
        .self = &destination->connector,
        .config = pipeline_config(pipeline, SIDE_DESTINATION),
        .catalog = catalog,
        .owner = {.pipeline_id = json_text_or(pipeline, "id", "default"), .account_id = ""},
        .sink = &(struct sink){discard, NULL},
    };
    const char *source = json_string_value(json_at(pipeline, "source.type"));
    bool ok = !connects || follow_tables(pipeline, &request, &catalog, error);

    if (ok) {
        AUTO_JSON json_t *sources = for_dbt ? destination->dbt_sources(&request, source) : NULL;
        AUTO_FREE char *text = for_dbt ? yaml_text_write(sources) : destination->schema(&request);

        print_text(text);
    }
    json_decref(request.table_names);
    catalog_free(catalog);
    return ok;
}

static int run(struct invocation *invocation)
{
    struct error error;
    bool connects = flag_given(invocation, "connect");
    AUTO_JSON json_t *pipeline =
        (connects ? given_pipeline : given_pipeline_offline)(invocation, &error);

    return pipeline && print_schema(pipeline, flag_given(invocation, "dbt"), connects, &error)
               ? 0
               : error_report(&error);
}

static const struct command cmd_schema = {
    .name = "schema",
    .summary = "Print the SQL that makes a pipeline's tables and views",
    .details = "With --connect, it asks the database which tables a Sync Engine has left.\n"
               "Otherwise it needs no connection and no key. With no destination, the SQL is for\n"
               "the Postgres schema \"stripe\".",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_schema);
