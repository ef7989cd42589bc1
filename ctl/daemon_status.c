#include "common/text.h"
#include "ctl/columns.h"
#include "ctl/session.h"

#include <inttypes.h>

static const struct flag flags[] = {
    {"check", NULL, "Exit with 1 on a failing, stale or drifted pipeline, or an unapplied file",
     NULL, 0},
    {0},
};

static const char details[] = "Without --check, the exit status is 0 whenever the daemon answers.\n"
                              "\n"
                              "Examples:\n"
                              "  syncctl status -o json\n"
                              "  syncctl status --check >/dev/null";

enum { MOST_SHOWN = 20 };

/* Such as "2 ready, 1 paused", without the counts that are 0. */
static char *format_counts(const json_t *counts)
{
    struct buffer text = {0};
    const char *name;
    json_t *count;

    json_object_foreach ((json_t *)counts, name, count)
        if (json_integer_value(count) && !text_equal(name, "total"))
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "",
                          count_format(json_integer_value(count)).text, name);
    return text.size ? text.data : xstrdup("none");
}

static char *format_workers(const json_t *workers)
{
    if (!workers)
        return NULL;
    return xasprintf("%" PRId64 " busy, %" PRId64 " idle, at most %" PRId64,
                     json_int_or(workers, "busy", 0), json_int_or(workers, "idle", 0),
                     json_int_or(workers, "limit", 0));
}

static char *format_problems(const json_t *problems)
{
    static const char *const others[] = {"stale", "warned", "drifted"};
    int64_t failing = json_int_or(problems, "failing", 0);
    AUTO_FREE char *causes = format_counts(json_at(problems, "causes"));
    struct buffer text = {0};

    if (failing)
        buffer_printf(&text, "%s failing (%s)", count_format(failing).text, causes);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (json_int_or(problems, others[i], 0))
            buffer_printf(&text, "%s%s %s", text.size ? ", " : "",
                          count_format(json_int_or(problems, others[i], 0)).text, others[i]);
    if (text.size)
        return text.data;
    return xstrdup(json_array_size(json_at(problems, "troubles"))
                       ? "no pipeline has failed; for the daemon, see below"
                       : "none");
}

static const struct column fields[] = {
    {"Version", "version", format_plain},      {"Started", "started_at", format_relative},
    {"Store", "store", format_plain},          {"Pipelines", "pipelines", format_counts},
    {"Jobs", "jobs", format_counts},           {"Workers", "workers", format_workers},
    {"Problems", "problems", format_problems}, {0},
};

static char *format_host(const json_t *daemon)
{
    return xasprintf("%s%s", json_text_or(daemon, "host", ""),
                     json_flag_or(daemon, "self", false) ? " (this one)" : "");
}

static char *format_yes_or_no(const json_t *flag)
{
    return xstrdup(json_is_true(flag) ? "yes" : "no");
}

static const struct column daemon_columns[] = {
    {"DAEMON", NULL, format_host},
    {"PID", "pid", format_plain},
    {"VERSION", "version", format_plain},
    {"WORKERS", "workers", format_count},
    {"NOTIFIES", "notifies", format_yes_or_no},
    {"STARTED", "started_at", format_relative},
    {"SEEN", "seen_at", format_relative},
    {0},
};

static void output_stale(const json_t *pipeline)
{
    AUTO_FREE char *synced = format_relative(json_at(pipeline, "synced_through"));

    putchar('\n');
    output_line(stdout, "%s is stale: %s", json_text_or(pipeline, "id", ""),
                json_text_or(pipeline, "reason", ""));
    output_line(stdout, "  synced: %s", synced ? synced : "never");
    output_line(stdout, "  hint: %s", json_text_or(pipeline, "hint", ""));
}

static void output_daemon_problem(const json_t *problem)
{
    AUTO_FREE char *seen = format_relative(json_at(problem, "last_seen_at"));

    putchar('\n');
    output_line(stdout, "The daemon: %s", json_text_or(problem, "message", ""));
    output_line(stdout, "  last seen: %s", seen ? seen : "");
    output_line(stdout, "  hint: %s", json_text_or(problem, "hint", ""));
}

static void output_warned(const json_t *pipeline)
{
    const json_t *warning = json_at(pipeline, "warning");

    putchar('\n');
    output_line(stdout, "%s has a warning: %s", json_text_or(pipeline, "id", ""),
                json_text_or(warning, "message", ""));
    if (json_text(warning, "hint"))
        output_line(stdout, "  hint: %s", json_text(warning, "hint"));
}

static void output_drifted(const json_t *pipeline)
{
    AUTO_FREE char *drift = format_drift(json_at(pipeline, "drift"));
    const char *id = json_text_or(pipeline, "id", "");

    putchar('\n');
    output_line(stdout, "%s has drifted: %s", id, drift ? drift : "");
    output_line(stdout, "  hint: run: syncctl pipeline verify %s --repair", id);
}

static void output_unlisted(const json_t *status, const char *problem, size_t listed)
{
    int64_t more = json_int_or(json_at(status, "problems"), problem, 0) - (int64_t)listed;

    if (more <= 0)
        return;
    putchar('\n');
    output_line(stdout, "%s more are %s; to see all, run: syncctl pipeline list",
                count_format(more).text, problem);
}

static void output_some(const json_t *status, const char *problem, void (*output)(const json_t *))
{
    const json_t *pipelines = json_at(status, problem);
    size_t listed = 0;

    for (; listed < json_array_size(pipelines) && listed < MOST_SHOWN; listed++)
        output(json_array_get(pipelines, listed));
    output_unlisted(status, problem, listed);
}

static void output_status(const json_t *status)
{
    json_object_set(json_at(status, "problems"), "troubles", json_at(status, "troubles"));
    output_fields(fields, status);
    if (json_array_size(json_at(status, "daemons"))) {
        putchar('\n');
        output_table(daemon_columns, json_at(status, "daemons"));
    }
    for (size_t i = 0; i < json_array_size(json_at(status, "troubles")); i++)
        output_daemon_problem(json_array_get(json_at(status, "troubles"), i));
    output_problems(json_at(status, "failing"));
    output_unlisted(status, "failing", json_array_size(json_at(status, "failing")));
    output_some(status, "stale", output_stale);
    output_some(status, "warned", output_warned);
    output_some(status, "drifted", output_drifted);
}

static bool has_unapplied_file(const json_t *troubles)
{
    for (size_t i = 0; i < json_array_size(troubles); i++)
        if (text_equal(json_text(json_array_get(troubles, i), "code"), "file_not_applied"))
            return true;
    return false;
}

static bool check(const json_t *status, struct error *error)
{
    const json_t *problems = json_at(status, "problems");
    AUTO_JSON json_t *counts =
        json_pack("{sO* sO* sO*}", "failing", json_at(problems, "failing"), "stale",
                  json_at(problems, "stale"), "drifted", json_at(problems, "drifted"));
    AUTO_FREE char *text = format_counts(counts);

    if (!text_equal(text, "none"))
        return error_set(error, ERROR_BLOCKED, "unhealthy", "pipelines need attention: %s", text);
    return !has_unapplied_file(json_at(status, "troubles")) ||
           error_set(error, ERROR_BLOCKED, "unhealthy", "a file of --pipelines is not applied");
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *status = client_get(&session->client, "/status", error);

    if (!status)
        return false;
    if (session->json)
        output_json(status);
    else
        output_status(status);
    return !flag_given(session->invocation, "check") ||
           (output_flush(error) && check(status, error));
}

static const struct subcommand daemon_status = {
    .command.name = "status",
    .command.summary = "Show how the daemon is doing, and what is failing or stale",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(daemon_status.command);
