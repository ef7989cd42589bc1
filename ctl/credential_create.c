#include "ctl/input.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    CREDENTIAL_FLAGS,
    {"type", "TYPE", "stripe (the default) or postgres", NULL, 0},
    {0},
};

static const char details[] =
    "Other users of a machine can see arguments, so prefer the environment or a file.\n"
    "\n"
    "Examples:\n"
    "  STRIPE_API_KEY=rk_live_... syncctl credential create live\n"
    "  pass show stripe | syncctl credential create live --stripe-api-key-file -\n"
    "  POSTGRES_URL=postgres://... syncctl credential create warehouse --type postgres\n"
    "  syncctl credential create -f live.json";

static bool handle(struct session *session, struct error *error)
{
    const char *type = flag_given(session->invocation, "type");
    AUTO_JSON json_t *credential = input_document(session, error);

    if (credential && type)
        json_object_set_new(credential, "type", json_string(type));
    if (!credential || !input_credential_secret(session, credential, error))
        return false;
    buffer_add_text(&session->path, "/credentials");
    return session_change(session, (struct request){"POST", .body = credential, .slow = true},
                          "created credential", error);
}

static const struct subcommand credential_create = {
    .command.name = "credential create",
    .command.arguments = "[ID]",
    .command.most_arguments = 1,
    .command.summary = "Store a secret for pipelines to share",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(credential_create.command);
