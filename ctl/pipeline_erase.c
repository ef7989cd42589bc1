#include "ctl/output.h"
#include "ctl/session.h"

static const struct flag flags[] = {
    {"give-up-after", "SECONDS", "Wait this long at most (default: 600)", NULL, 0},
    {0},
};

static const char details[] =
    "Ends once the data is gone from every table, history and feed. The destination\n"
    "remembers the customer, so this cannot be undone. Interrupting it leaves the job running.\n"
    "\n"
    "Example:\n"
    "  syncctl pipeline erase billing cus_123";

static bool handle(struct session *session, struct error *error)
{
    const char *customer = session->invocation->arguments[1];
    AUTO_JSON json_t *body = json_pack("{so}", "customer", json_lossy_string(customer));

    session_pipeline_path(session, "/erase");
    path_add_query(&session->path, "timeout", flag_given(session->invocation, "give-up-after"));

    AUTO_JSON json_t *answer =
        session_send(session, (struct request){"POST", .body = body, .slow = true}, NULL, error);

    if (answer && session->json)
        output_json(answer);
    else if (answer)
        output_line(stdout, "erased the personal data of %s", customer);
    for (size_t i = 0; i < json_array_size(json_object_get(answer, "warnings")); i++) {
        const json_t *warning = json_array_get(json_object_get(answer, "warnings"), i);

        output_line(stderr, "warn: %s", json_text_or(warning, "message", ""));
        output_line(stderr, "hint: %s", json_text_or(warning, "hint", ""));
    }
    return answer != NULL;
}

static const struct subcommand pipeline_erase = {
    .command.name = "pipeline erase",
    .command.arguments = "ID CUSTOMER",
    .command.fewest_arguments = 2,
    .command.most_arguments = 2,
    .command.summary = "Permanently remove a customer's personal data",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_erase.command);
