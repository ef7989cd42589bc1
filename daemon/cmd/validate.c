/* Judges files as a daemon would, with no daemon. `syncctl validate` runs this command. */
#include "cmd/connector_flags.h"
#include "common/cli/manifest.h"
#include "common/text.h"
#include "pipeline/verdict.h"

#include <stdio.h>

static const struct flag flags[] = {
    {"file", "PATH", "A JSON or YAML file, a folder of them, or -; may be repeated", NULL, 'f'},
    CONNECTOR_FLAGS,
    {0},
};

static void report(void *context, const char *file, const struct error *error)
{
    size_t *count = context;

    (void)file;
    error_report(error);
    ++*count;
}

static void print_summary(const struct manifest *manifest)
{
    size_t pipelines = json_object_size(manifest->places[DECLARED_PIPELINE]);
    size_t credentials = manifest->count - pipelines;

    printf("valid: %zu pipeline%s, %zu credential%s\n", pipelines, pipelines == 1 ? "" : "s",
           credentials, credentials == 1 ? "" : "s");
}

static int run(struct invocation *invocation)
{
    size_t count = 0;
    struct manifest_input input = {.paths = json_object_get(invocation->given, "file"),
                                   .leniency = LENIENT_WITHOUT_SECRETS,
                                   .on_mistake = report,
                                   .context = &count};
    struct manifest manifest;
    struct error error;

    if (!connector_flags_apply(invocation, &error))
        return error_report(&error);
    if (!manifest_read(&manifest, &input, &error) && !count)
        report(&count, NULL, &error);
    count += verdict_report_manifest(&manifest);
    if (!count)
        print_summary(&manifest);
    manifest_free(&manifest);
    return count ? 2 : 0;
}

static const struct command cmd_validate = {
    .name = "validate",
    .summary = "Check pipeline and credential files, offline",
    .details = "Does the work of \"syncctl validate\", whose help says what is checked.\n\n"
               "  syncd validate -f fleet/",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_validate);
