#include "ctl/output.h"
#include "ctl/session.h"

#include <unistd.h>

static const struct flag flags[] = {
    {"follow", NULL, "Keep printing new lines", NULL, 'f'},
    {"level", "LEVEL", "The lowest level: debug, info, warn or error", NULL, 0},
    LIMIT_FLAG,
    {0},
};

static const char details[] =
    "The newest line comes last. --follow begins with the last 20 lines, or with as\n"
    "many as --limit says, and with -o json prints an object a line.\n"
    "\n"
    "Example:\n"
    "  syncctl pipeline logs billing --follow --level warn";

enum { FOLLOW_BACKLOG = 20, FOLLOW_INTERVAL_US = 500000 };

static void set_path(struct session *session)
{
    session_pipeline_path(session, "/logs");
    path_add_query(&session->path, "level", flag_given(session->invocation, "level"));
}

static void print_entry(const struct session *session, const json_t *entry)
{
    if (session->json)
        output_json_line(entry);
    else
        output_line(stdout, "%s %-5s %s", json_text_or(entry, "at", "-"),
                    json_text_or(entry, "level", "-"), json_text_or(entry, "message", ""));
}

/* Returns only on failure, as when the pipeline is deleted. */
static bool follow(struct session *session, int64_t after, struct error *error)
{
    while (output_flush(error)) {
        set_path(session);
        path_add_number(&session->path, "after", (double)after);

        AUTO_JSON json_t *page = client_get(&session->client, session->path.data, error);
        json_t *entry;
        size_t i;

        if (!page && !session_should_retry(session, error))
            break;
        session->in_outage = !page;
        json_array_foreach (json_at(page, "data"), i, entry) {
            print_entry(session, entry);
            after = json_int_or(entry, "id", after);
        }
        if (!json_flag_or(page, "has_more", false))
            usleep(FOLLOW_INTERVAL_US);
    }
    return false;
}

static bool handle(struct session *session, struct error *error)
{
    static const char *const levels[] = {"debug", "info", "warn", "error", NULL};
    bool follows = flag_given(session->invocation, "follow") != NULL;

    if (!session_check_choice(session, "level", levels, error))
        return false;
    set_path(session);

    AUTO_JSON json_t *list = session_list(session, follows ? FOLLOW_BACKLOG : 0, error);
    const json_t *entries = json_at(list, "data");

    if (!list)
        return false;
    if (session->json && !follows) {
        output_json(list);
        return true;
    }
    for (size_t i = json_array_size(entries); i > 0; i--)
        print_entry(session, json_array_get(entries, i - 1));
    return !follows || follow(session, json_int_or(json_array_get(entries, 0), "id", 0), error);
}

static const struct subcommand pipeline_logs = {
    .command.name = "pipeline logs",
    TAKES_ID,
    .command.summary = "Show a pipeline's log",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_logs.command);
