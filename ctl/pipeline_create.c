#include "common/cli/pipeline_flags.h"
#include "common/text.h"
#include "ctl/columns.h"
#include "ctl/input.h"
#include "ctl/session.h"

#include <string.h>

static const struct flag flags[] = {
    FILE_FLAG,
    PIPELINE_FLAGS,
    SECRET_FILE_FLAGS,
    {"credential", "ID", "Use a stored credential; one for each side", NULL, 0},
    {"label", "NAME=VALUE", "Add a label; may be repeated", NULL, 'l'},
    {"paused", NULL, "Create it paused", NULL, 0},
    SKIP_CHECK_FLAG,
    {0},
};

static const char details[] =
    "The daemon tests the source and destination first, and creates nothing if either\n"
    "fails. Options override the file, and the environment is read only when there is\n"
    "no file. A relative path starts from the current folder.\n\n"
    "Examples:\n"
    "  export STRIPE_API_KEY=rk_live_... POSTGRES_URL=postgres://...\n"
    "  syncctl pipeline create billing\n"
    "  syncctl pipeline create small --credential live --sqlite-path stripe.db \\\n"
    "      --streams customer,invoice\n"
    "  syncctl pipeline create -f billing.json --paused";

/* Puts the credential on the side that fits its type, and records that side in `used`. */
static bool use_credential(struct session *session, json_t *pipeline, const char *id, json_t *used,
                           struct error *error)
{
    if (!*id)
        return error_usage(error, "--credential is empty");

    AUTO_JSON json_t *credential =
        client_get(&session->client, path_set(&session->path, "credentials", id, ""), error);

    if (!credential) {
        error->kind = error->kind == ERROR_NOT_FOUND ? ERROR_INVALID : error->kind;
        return false;
    }
    const char *type = json_text_or(credential, "type", "");
    const struct connector_cli *cli = connector_cli_find(type);
    const struct connector_cli plain = {.side = "destination", .type = type};
    const char *side = (cli ? cli : &plain)->side;

    if (!text_equal(json_text(json_at(pipeline, side), "type"), type))
        connector_cli_replace_side(cli ? cli : &plain, pipeline, NULL);

    json_t *config = json_child(json_at(pipeline, side), type), *value;
    const char *key;

    json_object_foreach (typed_config(credential), key, value)
        json_object_del(config, key);
    json_object_set_new(config, "credential_id", json_string(id));
    json_object_set_new(used, id, json_string(side));
    return true;
}

static bool apply_sides(struct session *session, json_t *pipeline, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    AUTO_JSON json_t *used = json_object();
    json_t *value;
    const char *id;
    size_t i;

    json_array_foreach (json_object_get(invocation->given, "credential"), i, value)
        if (!use_credential(session, pipeline, json_string_value(value), used, error))
            return false;
    if (!(flag_given(invocation, "file") ? pipeline_flags_apply_given(invocation, pipeline, error)
                                         : pipeline_flags_apply(invocation, pipeline, error)))
        return false;
    json_object_foreach (used, id, value) {
        const char *side = json_string_value(value);

        if (!text_equal(json_text(typed_config(json_at(pipeline, side)), "credential_id"), id))
            return error_usage(error, "both --credential %s and another option give the %s", id,
                               side);
    }
    return true;
}

static bool require_sides(const json_t *pipeline, struct error *error)
{
    if (!json_at(pipeline, "source")) {
        error_usage(error, "the pipeline has no source");
        return error_hint(error, "use --credential or --stripe-api-key-file, or without -f set "
                                 "STRIPE_API_KEY");
    }
    if (!json_at(pipeline, "destination")) {
        error_usage(error, "the pipeline has no destination");
        return error_hint(error, "use --sqlite-path or --postgres-url, or without -f set "
                                 "POSTGRES_URL");
    }
    return true;
}

static bool apply_labels(const struct invocation *invocation, json_t *pipeline, struct error *error)
{
    json_t *value;
    size_t i;

    json_array_foreach (json_object_get(invocation->given, "label"), i, value) {
        const char *label = json_string_value(value);
        size_t size = strcspn(label, "=");

        if (!size || !label[size])
            return error_usage(error, "--label must be NAME=VALUE, not \"%s\"", label);
        json_object_setn_new(json_child(pipeline, "labels"), label, size,
                             json_string(label + size + 1));
    }
    return true;
}

static bool handle(struct session *session, struct error *error)
{
    const struct invocation *invocation = session->invocation;

    session->input.leniency = LENIENT;

    AUTO_JSON json_t *pipeline = input_document(session, error);

    if (!pipeline || !apply_labels(invocation, pipeline, error) ||
        !apply_sides(session, pipeline, error) || !require_sides(pipeline, error) ||
        !anchor_paths(input_anchoring(session), pipeline, NULL, ".", error) ||
        !input_check_read(session, session->input.items, pipeline, error))
        return false;
    if (flag_given(invocation, "paused"))
        json_object_set_new(pipeline, "desired_status", json_string("paused"));
    buffer_truncate(&session->path, 0);
    buffer_add_text(&session->path, "/pipelines");
    return session_change(session, (struct request){"POST", .body = pipeline, .slow = true},
                          "created pipeline", error);
}

static const struct subcommand pipeline_create = {
    .command.name = "pipeline create",
    .command.arguments = "[ID]",
    .command.most_arguments = 1,
    .command.summary = "Create a pipeline and start it",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_create.command);
