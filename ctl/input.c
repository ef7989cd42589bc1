#include "ctl/input.h"

#include "common/file.h"
#include "common/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

/* The flag that gives the secret of a connector's credentials; NULL if it has none. */
static const struct config_flag *secret_of(const struct connector_cli *cli)
{
    for (const struct config_flag *flag = cli->flags; flag->name; flag++)
        if (flag->file_flag)
            return flag;
    return NULL;
}

static bool read_secret_file(const struct invocation *invocation, const struct config_flag *secret,
                             struct error *error)
{
    const char *path = flag_given(invocation, secret->file_flag);

    if (!path)
        return true;
    if (flag_given(invocation, secret->name))
        return error_usage(error, "give --%s or --%s, not both", secret->name, secret->file_flag);

    AUTO_FREE char *content = file_read_text(path, error);
    const char *value = content ? text_trim(content) : NULL;

    if (!value)
        return false;
    if (!*value || strpbrk(value, "\r\n"))
        return error_usage(error, "--%s: %s must hold one line, with the secret alone",
                           secret->file_flag, text_equal(path, "-") ? "standard input" : path);
    json_object_set_new(invocation->given, secret->name, json_pack("[s]", value));
    return true;
}

static bool read_secret_files(const struct invocation *invocation, struct error *error)
{
    int readers = text_equal(flag_given(invocation, "file"), "-");

    FOR_EACH_CONNECTOR_CLI (cli)
        readers +=
            secret_of(cli) && text_equal(flag_given(invocation, secret_of(cli)->file_flag), "-");
    if (readers > 1)
        return error_usage(error, "only one option can read standard input");
    FOR_EACH_CONNECTOR_CLI (cli)
        if (secret_of(cli) && !read_secret_file(invocation, secret_of(cli), error))
            return false;
    return true;
}

json_t *input_document(struct session *session, struct error *error)
{
    const char *path = flag_given(session->invocation, "file");

    if (!path && !session->id) {
        error_usage(error, "give an id, or a file with -f");
        error_hint(error, "\"syncctl %s --help\" has examples", session->invocation->command->name);
        return NULL;
    }
    if (!read_secret_files(session->invocation, error))
        return NULL;

    AUTO_JSON json_t *document =
        path ? json_incref(documents_read_one(&session->input, path, error)) : json_object();

    if (!document)
        return NULL;
    if (session->id)
        json_object_set_new(document, "id", json_lossy_string(session->id));
    return json_incref(document);
}

static bool set_secret(json_t *credential, const struct connector_cli *cli, const char *value,
                       struct error *error)
{
    const struct config_flag *secret = secret_of(cli);
    const char *type = json_text_or(credential, "type", cli->type);

    if (!text_equal(type, cli->type))
        return error_usage(error, "--%s does not fit a credential of type %s", secret->name, type);
    json_object_set_new(credential, "type", json_string(cli->type));
    json_object_set_new(json_child(credential, cli->type), secret->key, json_lossy_string(value));
    return true;
}

static bool take_environment(json_t *credential, struct error *error)
{
    const char *type = json_text_or(credential, "type", connector_cli_list()[0]->type);
    const struct connector_cli *cli = connector_cli_find(type);
    const struct config_flag *secret = cli ? secret_of(cli) : NULL;

    if (!secret)
        return error_usage(error, "a credential of type %s needs -f FILE", type);

    const char *value = getenv(secret->variables[0]);

    if (value && *value)
        return set_secret(credential, cli, value, error);
    error_usage(error, "no secret is given");
    return error_hint(error, "set %s, or use --%s FILE or -f FILE", secret->variables[0],
                      secret->file_flag);
}

bool input_credential_secret(const struct session *session, json_t *credential, struct error *error)
{
    bool is_given = flag_given(session->invocation, "file") != NULL;

    FOR_EACH_CONNECTOR_CLI (cli) {
        const char *value =
            secret_of(cli) ? flag_given(session->invocation, secret_of(cli)->name) : NULL;

        if (value && !set_secret(credential, cli, value, error))
            return false;
        is_given |= value != NULL;
    }
    return is_given || take_environment(credential, error);
}

bool input_check_read(struct session *session, const struct document *document, json_t *pipeline,
                      struct error *error)
{
    if (!document || !mistakes_count(&document->mistakes))
        return true;

    AUTO_MISTAKES struct mistakes all = {.list = json_copy(document->mistakes.list)}, found = {0};
    const char *id = session->id ?: json_text_or(pipeline, "id", "new-pipeline");
    struct request request = {"PUT", path_set(&session->path, "pipelines", id, "?dry_run=true"),
                              .body = pipeline, .mistakes = &found};
    AUTO_JSON json_t *plan = client_send(&session->client, &request, error);

    if (!plan && !mistakes_count(&found) && error->kind == ERROR_INVALID)
        mistakes_add(&found, error);
    for (size_t i = 0; i < mistakes_count(&found); i++) {
        struct error each = mistakes_get(&found, i);

        if (!document_is_unread(pipeline, each.field))
            mistakes_add(&all, &each);
    }
    return document_report(document, &all, error);
}

enum anchoring input_anchoring(const struct session *session)
{
    return session->client.token ? ANCHOR_NEVER : ANCHOR_ALWAYS;
}

bool input_agrees(const char *question, bool usual)
{
    AUTO_FREE char *answer = NULL;
    size_t capacity = 0;

    fprintf(stderr, "%s [%s] ", question, usual ? "Y/n" : "y/N");

    const char *word = getline(&answer, &capacity, stdin) > 0 ? text_trim(answer) : "no";

    return *word ? strcasecmp(word, "y") == 0 || strcasecmp(word, "yes") == 0 : usual;
}
