#include "cmd/foreground.h"
#include "cmd/given_pipeline.h"
#include "common/cli/command.h"
#include "common/json.h"
#include "common/text.h"
#include "export/s3.h"

#include <string.h>

static const struct flag flags[] = {
    GIVEN_PIPELINE_FLAGS,
    {"to", "TARGET", "A folder, or s3://BUCKET/PREFIX", NULL, 0},
    {0},
};

/* The target is not quoted, since a mistaken URL may hold a key. */
static bool check_target(const char *to, struct error *error)
{
    AUTO_FREE char *bucket = to ? s3_normal_address(to) : NULL;

    if (bucket || (to && *to && !strstr(to, "://")))
        return true;
    error_usage(error, "--to must be a folder, or like s3://BUCKET/PREFIX");
    return to && error_hint(error, "for another S3-compatible store, also set AWS_ENDPOINT_URL");
}

static int run(struct invocation *invocation)
{
    struct error error;
    const char *to = flag_given(invocation, "to");
    AUTO_JSON json_t *pipeline =
        check_target(to, &error) ? given_pipeline(invocation, &error) : NULL;

    if (!pipeline)
        return error_report(&error);
    return foreground_run(&(struct run_request){
        .operation = OPERATION_EXPORT, .pipeline = pipeline, .export_to = to});
}

static const struct command cmd_export = {
    .name = "export",
    .summary = "Export a copy's rows and changes as files for a warehouse",
    .details =
        "Writes STREAM/*.ndjson.gz: first the whole table, and from then on what has changed.\n"
        "The destination needs \"changes\": true. S3 takes AWS_ACCESS_KEY_ID,\n"
        "AWS_SECRET_ACCESS_KEY, AWS_SESSION_TOKEN, AWS_REGION and AWS_ENDPOINT_URL.\n\n"
        "  syncd export --config billing.json --to /srv/lake/stripe\n"
        "  syncd export --config billing.json --to s3://lake/stripe",
    .flags = flags,
    .run = run,
};
REGISTER_COMMAND(cmd_export);
