#include "common/cli/anchor.h"

#include "common/cli/connector_cli.h"
#include "common/json.h"

#include <string.h>
#include <sys/stat.h>

static bool has_link(const char *folder)
{
    AUTO_FREE char *path = xstrdup(folder);
    struct stat status;

    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
            return true;
    }
    return false;
}

static bool anchor(enum anchoring how, json_t *pipeline, const json_t *stored, const char *field,
                   const char *folder, struct error *error)
{
    json_t *path = json_at(pipeline, field);
    const char *text = json_string_value(path);

    if (!text || !*text || *text == '/' || json_equal(path, json_at(stored, field)))
        return true;

    AUTO_FREE char *start = realpath(folder, NULL);
    AUTO_FREE char *absolute = start ? xasprintf("%s/%s", start, text) : NULL;

    if (how == ANCHOR_NEVER)
        error_invalid(error, field, "is relative, and the daemon may be on another machine");
    else if (how == ANCHOR_UNLESS_LINKED && has_link(folder))
        error_invalid(error, field, "is relative to a folder behind a link, which may move");
    else if (json_string_set(path, absolute) != 0)
        error_invalid(error, field, "is relative to a folder that has no usable name");
    else
        return true;
    return error_hint(error, "give an absolute path");
}

bool anchor_paths(enum anchoring how, json_t *pipeline, const json_t *stored, const char *folder,
                  struct error *error)
{
    FOR_EACH_CONNECTOR_CLI (cli) {
        AUTO_FREE char *field = cli->path_key ? connector_cli_field(cli, cli->path_key) : NULL;

        if (field && !anchor(how, pipeline, stored, field, folder, error))
            return false;
    }
    return true;
}
