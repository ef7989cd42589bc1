#include "cmd/given_pipeline.h"
#include "cmd/output.h"
#include "common/cli/command.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/run.h"

#include <stdio.h>
#include <unistd.h>

static const struct flag flags[] = {GIVEN_PIPELINE_FLAGS, {0}};

static void print_table(const json_t *catalog)
{
    json_t *stream;
    size_t i;

    printf("%-44s %-8s %s\n", "STREAM", "DEFAULT", "PARENT");
    json_array_foreach (json_object_get(catalog, "streams"), i, stream) {
        const json_t *metadata = json_object_get(stream, "metadata");
        AUTO_FREE char *name = text_printable(json_text_or(stream, "name", ""));
        AUTO_FREE char *parent = text_printable(json_text_or(metadata, "parent", "-"));

        printf("%-44s %-8s %s\n", name, json_flag_or(metadata, "default", true) ? "yes" : "no",
               parent);
    }
}

/* Standard output is for the catalog alone. */
static void print(void *context, const char *type, json_t *payload)
{
    AUTO_FREE char *said = text_printable(json_text_or(payload, "message", ""));

    (void)context;
    if (text_equal(type, "log"))
        fprintf(stderr, "%s\n", said);
    else if (text_equal(type, "catalog") && isatty(STDOUT_FILENO))
        print_table(payload);
    else if (text_equal(type, "catalog"))
        output_line(type, payload);
    json_decref(payload);
}

static int run(struct invocation *invocation)
{
    struct error error;
    AUTO_JSON json_t *pipeline = given_pipeline_offline(invocation, &error);

    if (!pipeline)
        return error_report(&error);

    struct run_request request = {.operation = OPERATION_DISCOVER, .pipeline = pipeline};
    struct run *run = run_new(&request, NULL, &(struct sink){print, NULL});
    AUTO_JSON json_t *eof = run_execute(run);

    run_free(run);
    return output_exit_status(eof);
}

static const struct command cmd_discover = {
    .name = "discover",
    .summary = "List the streams that can be synced",
    .details = "Prints a table on a terminal, or else a \"catalog\" message with each stream's\n"
               "fields. It needs no key.",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_discover);
