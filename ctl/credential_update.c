#include "ctl/input.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    CREDENTIAL_FLAGS,
    {0},
};

static const char details[] =
    "The new secret is tested for each pipeline that uses it, and nothing changes if\n"
    "a test fails. Otherwise they switch at once. Keys that you leave out keep their\n"
    "values.\n\n"
    "Examples:\n"
    "  STRIPE_API_KEY=rk_live_... syncctl credential update live\n"
    "  syncctl credential update live --stripe-api-key-file new.key";

static bool handle(struct session *session, struct error *error)
{
    const char *path = path_set(&session->path, "credentials", session->id, "");
    AUTO_JSON json_t *change = input_document(session, error);
    AUTO_JSON json_t *stored = change ? client_get(&session->client, path, error) : NULL;

    if (!stored)
        return false;
    /* The stored type says which variable holds the new secret. */
    json_object_set(change, "type", json_at(stored, "type"));
    if (!input_credential_secret(session, change, error))
        return false;
    json_object_del(change, "id");
    json_object_del(change, "type");
    return session_change(session, (struct request){"PATCH", .body = change, .slow = true},
                          "updated credential", error);
}

static const struct subcommand credential_update = {
    .command.name = "credential update",
    TAKES_ID,
    .command.summary = "Replace a credential's secret",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(credential_update.command);
