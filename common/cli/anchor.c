#include "common/cli/anchor.h"

#include "common/cli/connector_cli.h"
#include "common/json.h"

static bool anchor(bool is_remote, json_t *pipeline, const json_t *stored, const char *field,
                   const char *folder, struct error *error)
{
    json_t *path = json_at(pipeline, field);
    const char *text = json_string_value(path);

    if (!text || !*text || *text == '/' || json_equal(path, json_at(stored, field)))
        return true;

    AUTO_FREE char *start = realpath(folder, NULL);
    AUTO_FREE char *absolute = start ? xasprintf("%s/%s", start, text) : NULL;

    if (is_remote)
        error_invalid(error, field, "is relative, and the daemon may be on another machine");
    else if (json_string_set(path, absolute) != 0)
        error_invalid(error, field, "is relative to a folder that has no usable name");
    else
        return true;
    return error_hint(error, "give an absolute path");
}

bool anchor_paths(bool is_remote, json_t *pipeline, const json_t *stored, const char *folder,
                  struct error *error)
{
    FOR_EACH_CONNECTOR_CLI (cli) {
        AUTO_FREE char *field = cli->path_key ? connector_cli_field(cli, cli->path_key) : NULL;

        if (field && !anchor(is_remote, pipeline, stored, field, folder, error))
            return false;
    }
    return true;
}
