/* The verdict needs every connector and its libraries, which only syncd links. So syncd gives it.
 */
#include "common/cli/command.h"
#include "common/json.h"

#include <libgen.h>
#include <unistd.h>

static const struct flag flags[] = {
    {"file", "PATH", "A JSON or YAML file, a folder of them, or -; may be repeated", NULL, 'f'},
    {0},
};

/* Returns only on failure. The syncd that came with this program goes before the one on PATH. */
static void execute_syncd(char **arguments)
{
    static const char *const places[] = {"syncd", "../daemon/syncd" /* in a build tree */};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *folder = self ? dirname(self) : NULL;

    for (size_t i = 0; folder && i < COUNT_OF(places); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, places[i]);

        execv(path, arguments);
    }
    execvp("syncd", arguments);
}

static int run(struct invocation *invocation)
{
    const json_t *paths = json_object_get(invocation->given, "file");
    AUTO_FREE const char **arguments = xcalloc(2 * json_array_size(paths) + 3, sizeof *arguments);
    size_t count = 0;
    struct error error;

    arguments[count++] = "syncd";
    arguments[count++] = "validate";
    for (size_t i = 0; i < json_array_size(paths); i++) {
        arguments[count++] = "--file";
        arguments[count++] = json_string_value(json_array_get(paths, i));
    }
    execute_syncd((char **)arguments);
    error_set(&error, ERROR_BLOCKED, "no_syncd", "cannot run syncd, which checks the files: %m");
    error_hint(&error, "install it beside syncctl, or on PATH; it need not be running");
    return error_report(&error);
}

static const struct command validate = {
    .name = "validate",
    .summary = "Check pipeline and credential files, offline",
    .details = "Reads what \"pipeline apply\" reads, and lists every mistake with its file, line\n"
               "and key. Exits with 2 if there is one. It needs syncd installed, but no daemon.\n"
               "It does not check absent secrets or the allow list; \"pipeline apply --dry-run\"\n"
               "does.\n\n"
               "Example:\n"
               "  syncctl validate -f fleet/",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(validate);
