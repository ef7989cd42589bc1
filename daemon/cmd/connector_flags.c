#include "cmd/connector_flags.h"

#include "common/file.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/program_lookup.h"

#include <string.h>

static const char white_space[] = " \t\r\n";

static json_t *read_map(const char *given, struct error *error)
{
    AUTO_JSON json_t *map = given[strspn(given, white_space)] == '{'
                                ? json_parse(given, strlen(given), "the map", error)
                                : file_read_json(given + (*given == '@'), error);
    const char *name;
    json_t *command;

    if (map && !json_is_object(map)) {
        error_invalid(error, "", "must be a JSON object");
        return NULL;
    }
    json_object_foreach (map, name, command) {
        const char *text = json_string_value(command);
        bool named = program_lookup_type_in(name, SIDE_SOURCE) ||
                     program_lookup_type_in(name, SIDE_DESTINATION);

        if (!named || !text || !text[strspn(text, white_space)]) {
            error_invalid(error, name, "%s",
                          named ? "must be a command, as one string"
                                : "must be named source-TYPE or destination-TYPE");
            return NULL;
        }
    }
    return json_incref(map);
}

bool connector_flags_apply(const struct invocation *invocation, struct error *error)
{
    const char *given = flag_value(invocation, "connectors-from-command-map");
    AUTO_JSON json_t *map = given ? read_map(given, error) : json_object();
    double timeout = PROGRAM_TIMEOUT;
    bool no_path, npm;

    if (!map)
        return error_prefix(error, "--connectors-from-command-map");
    if (!flag_switch(invocation, "no-connectors-from-path", &no_path, error) ||
        !flag_switch(invocation, "connectors-from-npm", &npm, error) ||
        !flag_positive_duration(invocation, "connector-timeout", &timeout, error))
        return false;
    program_lookup_configure(
        json_pack("{sO sb sb sf}", "map", map, "path", !no_path, "npm", npm, "timeout", timeout));
    return true;
}
