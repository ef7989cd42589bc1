/* Runs a built-in connector as a program of the connector protocol, for another engine to drive. */
#include "cmd/connector_catalog.h"
#include "cmd/connector_flags.h"
#include "cmd/connector_run.h"
#include "common/cli/command.h"
#include "common/file.h"
#include "common/json.h"
#include "common/mapping.h"
#include "common/text.h"
#include "engine/program_lookup.h"
#include "engine/resolve.h"
#include "engine/schema.h"
#include "engine/tidy.h"
#include "engine/wire.h"

#include <stdio.h>
#include <string.h>

static const struct flag flags[] = {
    {"config", "JSON|FILE", "The connector's config", NULL, 0},
    {"catalog", "JSON|FILE", "The configured catalog", NULL, 0},
    {"state", "JSON|FILE", "The source's state", NULL, 0},
    CONNECTOR_FLAGS,
    {0},
};

static const struct verb {
    const char *name;
    bool of_side[2], needs_catalog;
} verbs[] = {
    {"spec", {true, true}, false},      {"check", {true, true}, false},
    {"discover", {true, false}, false}, {"setup", {true, true}, true},
    {"read", {true, false}, true},      {"write", {false, true}, true},
    {"teardown", {true, true}, false},
};

static int list_connectors(void)
{
    printf("%-32s %-9s %s\n", "NAME", "FROM", "COMMAND");
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        AUTO_JSON json_t *types = resolve_types(side);
        const char *type, *origin;
        json_t *is_program;

        json_object_foreach (types, type, is_program) {
            AUTO_JSON json_t *words =
                json_is_true(is_program) ? program_lookup_command(side, type, &origin) : NULL;
            AUTO_FREE char *name = xasprintf("%s-%s", side_name(side), type);

            printf("%-32s %-8s", name, words ? origin : "built-in");
            for (size_t i = 0; i < json_array_size(words); i++) {
                AUTO_FREE char *word = text_printable(json_string_value(json_array_get(words, i)));

                printf("%s %s", i ? "" : " ", word);
            }
            putchar('\n');
        }
    }
    return 0;
}

static json_t *read_value(const struct invocation *invocation, const char *flag,
                          struct error *error)
{
    const char *given = flag_given(invocation, flag);
    AUTO_FREE char *name = xasprintf("--%s", flag);

    if (!given) {
        error_usage(error, "%s is needed", name);
        return NULL;
    }
    return given[strspn(given, " \t\r\n")] == '{' ? json_parse(given, strlen(given), name, error)
                                                  : file_read_json(given, error);
}

/* A catalog's entries have the options of a pipeline's streams, and get the same checks. */
static bool check_catalog(const json_t *catalog, struct error *error)
{
    AUTO_JSON json_t *schema =
        json_pack("{s[s] s{s{ss s{ss s[s] s{s{ss}}}}}}", "required", "streams", "properties",
                  "streams", "type", "array", "items", "type", "object", "required", "stream",
                  "properties", "stream", "type", "object");
    AUTO_JSON json_t *pipeline =
        json_pack("{s{ss} s{ss} s[]}", "source", "type", "", "destination", "type", "", "streams");
    json_t *entry;
    size_t i;

    if (!schema_check(schema, catalog, "catalog", error))
        return false;
    json_array_foreach (json_object_get(catalog, "streams"), i, entry)
        json_array_append_new(json_object_get(pipeline, "streams"),
                              json_pack("{sO* sO* sO* sO* sO* sO*}", "name",
                                        json_at(entry, "stream.name"), "fields",
                                        json_object_get(entry, "fields"), "exclude_fields",
                                        json_object_get(entry, "exclude_fields"), "expand",
                                        json_object_get(entry, "expand"), "time_range",
                                        json_object_get(entry, "time_range"), "backfill_limit",
                                        json_object_get(entry, "backfill_limit")));
    return pipeline_validate_shape(pipeline, error);
}

static bool complete_catalog(const struct run_request *request, struct error *error)
{
    const struct source *source = resolve_source(request->pipeline, error);
    AUTO_JSON json_t *discovered =
        source ? source->discover(&source->connector,
                                  pipeline_config(request->pipeline, SIDE_SOURCE), error)
               : NULL;

    if (discovered)
        connector_catalog_complete(request->catalog, discovered,
                                   json_object_get(request->state, "source"));
    return discovered;
}

static bool read_state(const struct invocation *invocation, const struct run_request *request,
                       struct error *error)
{
    json_t *state = read_value(invocation, "state", error);

    json_object_set_new(request->state, "source", state);
    return state && (json_numbers_are_bounded(state, "digest") ||
                     error_invalid(error, "--state", "has a number that is out of range"));
}

/* The request borrows from the arena. */
static bool read_request(const struct invocation *invocation, enum side side, const char *type,
                         const struct verb *verb, struct run_request *request, struct arena *arena,
                         struct error *error)
{
    json_t *config = read_value(invocation, "config", error);

    *request = (struct run_request){
        .operation = name_index(operation_names, verb->name),
        .only = side == SIDE_SOURCE ? RUN_SOURCE_ONLY : RUN_DESTINATION_ONLY,
        .pipeline = arena_own(arena, json_pack("{ss s{ss so*}}", "id", "connector", side_name(side),
                                               "type", type, type, config)),
        .state = arena_own(arena, json_object()),
        /* The other engine keeps the state, and runs that it starts side by side share an epoch. */
        .no_state = true,
        .epoch = 1,
        .drop_data = true,
    };
    if (!config || !pipeline_validate_side(request->pipeline, side, error))
        return false;
    if (flag_given(invocation, "state") && !read_state(invocation, request, error))
        return false;
    if (!verb->needs_catalog &&
        (request->operation != OPERATION_DISCOVER || !flag_given(invocation, "catalog")))
        return true;
    request->catalog = arena_own(arena, read_value(invocation, "catalog", error));
    tidy_fields(json_object_get(request->catalog, "streams"));
    return request->catalog && check_catalog(request->catalog, error) &&
           (side != SIDE_SOURCE || complete_catalog(request, error));
}

static int print_spec(const struct connector *connector, bool reads_back)
{
    json_t *spec = json_loads(connector->spec, 0, NULL), *additions = wire_additions();

    for (size_t i = 0; !reads_back && i < json_array_size(additions); i++)
        if (text_equal(json_string_value(json_array_get(additions, i)), ADDITION_STALE_ROWS))
            json_array_remove(additions, i);
    json_object_set_new(spec, "additions", additions);
    connector_print("spec", spec);
    return 0;
}

static const struct connector *find_builtin(const char *name, enum side side, struct error *error)
{
    const char *dashed = program_lookup_type_in(name, side);

    if (!dashed) {
        error_usage(error, "a name is source-TYPE or destination-TYPE");
        return NULL;
    }
    AUTO_FREE char *type = text_replace_char(dashed, '-', '_');

    return resolve_connector(side, type, error);
}

static int run(struct invocation *invocation)
{
    struct error error;

    if (!invocation->argument_count)
        return connector_flags_apply(invocation, &error) ? list_connectors() : error_report(&error);

    const char *name = invocation->arguments[0];
    const char *command = invocation->argument_count > 1 ? invocation->arguments[1] : "";
    enum side side = program_lookup_type_in(name, SIDE_SOURCE) ? SIDE_SOURCE : SIDE_DESTINATION;
    const struct connector *connector = find_builtin(name, side, &error);
    const struct verb *verb = verbs;

    if (!connector)
        return error_report(&error);
    while (!text_equal(verb->name, command) || !verb->of_side[side])
        if (++verb == verbs + COUNT_OF(verbs)) {
            error_usage(&error, "Unknown command \"%s\" for %s", command, name);
            error_hint(&error, "\"syncd connector --help\" lists them");
            return error_report(&error);
        }
    if (text_equal(command, "spec"))
        return print_spec(connector, side == SIDE_SOURCE ||
                                         ((const struct destination *)connector)->stale_rows);

    AUTO_ARENA struct arena arena = {0};
    struct run_request request;

    if (!read_request(invocation, side, connector->type, verb, &request, &arena, &error))
        return error_report(&error);
    return connector_run(&request);
}

static const struct command cmd_connector = {
    .name = "connector",
    .arguments = "[NAME COMMAND]",
    .most_arguments = 2,
    .summary = "List the connectors, or run a built-in one as a program",
    .details =
        "A source takes spec, check, discover, setup, read and teardown. A destination takes\n"
        "spec, check, setup, write, and teardown, which deletes the rows that it wrote.\n\n"
        "  syncd connector source-stripe discover --config stripe.json",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_connector);
