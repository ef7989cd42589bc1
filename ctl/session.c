#include "ctl/session.h"

#include "common/text.h"
#include "ctl/address.h"
#include "ctl/output.h"

#include <limits.h>

enum { DEFAULT_TIMEOUT = 30 };

const struct flag session_flags[] = {
    {"socket", "PATH", "The daemon's socket", "SYNCD_SOCKET", 0},
    {"url", "URL", "A daemon's --listen address; https unless on loopback", "SYNCD_URL", 0},
    {"token-file", "FILE", "The token for --url (default: $SYNCD_TOKEN)", NULL, 0},
    {"ca-file", "FILE", "Trust only these CAs for --url", "SYNCD_CA_FILE", 0},
    {"output", "FORMAT", "table (the default) or json", NULL, 'o'},
    {"request-timeout", "SECONDS", "How long the daemon may be silent (default: 30)", NULL, 0},
    {0},
};

static bool check_settings(struct session *session, struct error *error)
{
    static const char *const formats[] = {"table", "json", NULL};
    struct client *client = &session->client;

    if (!session_check_choice(session, "output", formats, error) ||
        !flag_positive_duration(session->invocation, "request-timeout", &client->timeout, error))
        return false;
    for (char **argument = session->invocation->arguments; *argument; argument++)
        if (!**argument)
            return error_usage(error, "the id is empty");
    return address_find(client, session->invocation, error);
}

int session_run(struct invocation *invocation)
{
    const struct subcommand *subcommand = (const struct subcommand *)invocation->command;
    struct session session = {
        .invocation = invocation,
        .id = invocation->arguments[0],
        .json = text_equal(flag_value(invocation, "output"), "json"),
        .client = {.timeout = DEFAULT_TIMEOUT},
    };
    struct error error;
    bool succeeded = check_settings(&session, &error) && subcommand->handle(&session, &error) &&
                     output_flush(&error);

    buffer_free(&session.path);
    documents_free(&session.input);
    address_free(&session.client);
    return succeeded ? 0 : error_report(&error);
}

const char *session_pipeline_path(struct session *session, const char *rest)
{
    return path_set(&session->path, "pipelines", session->id, rest);
}

json_t *session_send(struct session *session, struct request request, const struct document *source,
                     struct error *error)
{
    path_add_query(&session->path, "skip_check",
                   flag_given(session->invocation, "skip-check") ? "true" : NULL);

    AUTO_MISTAKES struct mistakes mistakes = {0};

    request.path = session->path.data;
    request.mistakes = &mistakes;

    json_t *answer = client_send(&session->client, &request, error);

    if (!answer && !client_is_cut_off(error) && document_report(source, &mistakes, error))
        document_blame(source, error);
    return answer;
}

bool session_change(struct session *session, struct request request, const char *done,
                    struct error *error)
{
    AUTO_JSON json_t *answer = session_send(session, request, session->input.items, error);

    if (answer && session->json)
        output_json(answer);
    else if (answer)
        output_line(stdout, "%s %s", done, json_text_or(answer, "id", session->id));
    return answer != NULL;
}

json_t *session_list(struct session *session, long limit, struct error *error)
{
    if (!flag_integer(session->invocation, "limit", 1, INT_MAX, &limit, error))
        return NULL;
    return client_list(&session->client, session->path.data,
                       flag_given(session->invocation, "starting-after"), (size_t)limit, error);
}

bool session_print_list(struct session *session, const struct column *columns, const char *plural,
                        struct error *error)
{
    AUTO_JSON json_t *list = session_list(session, 0, error);

    if (list)
        output_list(session->json, columns, list, plural);
    return list != NULL;
}

bool session_check_choice(const struct session *session, const char *flag,
                          const char *const *choices, struct error *error)
{
    const char *value = flag_value(session->invocation, flag);
    AUTO_BUFFER struct buffer all = {0};

    for (; value && *choices; choices++) {
        if (text_equal(value, *choices))
            return true;
        buffer_printf(&all, "%s%s", !all.size ? "" : choices[1] ? ", " : " or ", *choices);
    }
    return !value || error_usage(error, "--%s must be %s, not \"%s\"", flag, all.data, value);
}

bool session_should_retry(struct session *session, const struct error *error)
{
    if (error->kind != ERROR_TRANSIENT || !session->client.answered)
        return false;
    if (!session->in_outage)
        output_line(stderr, "%s; trying again", error->message);
    session->in_outage = true;
    return true;
}
