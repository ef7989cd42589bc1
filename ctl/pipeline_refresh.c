#include "ctl/output.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    {"references", NULL, "Also refresh the objects that they refer to", NULL, 0},
    {"account", "ACCOUNT", "The connected account that owns them", NULL, 0},
    {"give-up-after", "SECONDS", "Wait this long at most (default: 20)", NULL, 0},
    {0},
};

static const char details[] =
    "Fetches the objects from Stripe now, and ends once their rows and their children's\n"
    "are committed.\n"
    "\n"
    "Example:\n"
    "  syncctl pipeline refresh billing checkout_session cs_123 --references";

static char *format_row(const json_t *deleted)
{
    return xstrdup(json_is_true(deleted) ? "deleted" : "stored");
}

static const struct column columns[] = {
    {"STREAM", "stream", format_plain},
    {"ID", "id", format_plain},
    {"ROW", "deleted", format_row},
    {0},
};

static json_t *body_of(const struct invocation *invocation)
{
    const char *account = flag_given(invocation, "account");
    json_t *objects = json_array();

    for (size_t i = 2; i < invocation->argument_count; i++)
        json_array_append_new(
            objects, json_pack("{so so so*}", "stream", json_lossy_string(invocation->arguments[1]),
                               "id", json_lossy_string(invocation->arguments[i]), "account_id",
                               account ? json_lossy_string(account) : NULL));
    return json_pack("{so sb}", "objects", objects, "references",
                     flag_given(invocation, "references") != NULL);
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *body = body_of(session->invocation);

    session_pipeline_path(session, "/refresh");
    path_add_query(&session->path, "timeout", flag_given(session->invocation, "give-up-after"));

    AUTO_JSON json_t *answer =
        session_send(session, (struct request){"POST", .body = body, .slow = true}, NULL, error);

    if (answer && session->json)
        output_json(answer);
    else if (answer)
        output_table(columns, json_object_get(answer, "objects"));
    return answer != NULL;
}

static const struct subcommand pipeline_refresh = {
    .command.name = "pipeline refresh",
    .command.arguments = "ID STREAM OBJECT...",
    .command.fewest_arguments = 3,
    .command.most_arguments = SIZE_MAX,
    .command.summary = "Fetch some objects now, and wait for their rows",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_refresh.command);
