#include "common/cli/progress.h"
#include "common/text.h"
#include "ctl/columns.h"
#include "ctl/session.h"

#include <math.h>

static const char details[] =
    "WRITES counts the rows written or deleted so far, and is not the table's size.\n"
    "LISTED is when the stream was last listed in full. With -o json it prints the\n"
    "pipeline's status, with each stream's progress.\n\n"
    "Example:\n"
    "  syncctl pipeline describe billing";

enum { RECENT_HISTORY = 5 };

static char *format_side(const json_t *side)
{
    AUTO_FREE char *config = format_config(side);

    return xasprintf("%s (%s)", json_text_or(side, "type", "unknown"), config ? config : "");
}

static char *format_next_run(const json_t *status)
{
    if (json_flag_or(status, "running", false))
        return xstrdup("running now");
    return format_relative(json_at(status, "next_run_at"));
}

static char *format_reads(const json_t *reads)
{
    if (!json_is_object(reads))
        return NULL;
    return xasprintf("%s in the last 30 days, %s projected",
                     count_format(json_int_or(reads, "last_30_days", 0)).text,
                     count_format(json_int_or(reads, "projected", 0)).text);
}

static char *format_percent(const json_t *fraction)
{
    return json_is_number(fraction) ? xasprintf("%.0f%%", floor(json_number_value(fraction) * 100))
                                    : NULL;
}

static char *format_waiting(const json_t *depth)
{
    return json_integer_value(depth) ? format_count(depth) : NULL;
}

static char *format_relist(const json_t *job)
{
    if (!json_is_object(job))
        return NULL;

    bool over = json_text(job, "finished_at");
    AUTO_FREE char *detail = over ? format_relative(json_at(job, "finished_at"))
                                  : format_percent(json_at(job, "fraction"));
    AUTO_FREE char *differing = NULL;
    int64_t remaining = progress_differences(job);

    if (remaining)
        differing = xasprintf("; differences left: %s", count_format(remaining).text);
    return xasprintf("%s, %s (job %lld)%s", json_text_or(job, "state", ""), detail ? detail : "",
                     (long long)json_int_or(job, "id", 0), differing ? differing : "");
}

static const struct column pipeline_fields[] = {
    {"Pipeline", "id", format_plain},
    {"Labels", "labels", format_pairs},
    {"Source", "source", format_side},
    {"Destination", "destination", format_side},
    {"Created", "created_at", format_relative},
    {"Generation", "generation", format_plain},
    {0},
};

static const struct column status_fields[] = {
    {"Status", NULL, format_pipeline_status},
    {"Synced through", "synced_through", format_relative},
    {"Next run", NULL, format_next_run},
    {"Waiting on", "waiting_on", format_plain},
    {"Stripe reads", "reads", format_reads},
    {"Accounts", "accounts", format_pairs},
    {"Inbox", "inbox_depth", format_waiting},
    {"Verify", "verify", format_relist},
    {"Resync", "resync", format_relist},
    {"Drift", "drift", format_drift},
    {"Warning", "warning.message", format_plain},
    {"Advice", "warning.hint", format_plain},
    {"Failing since", "failing_since", format_relative},
    {"Error", "last_error", format_error},
    {"Hint", "last_error.hint", format_plain},
    {0},
};

static const struct column stream_columns[] = {
    {"STREAM", "name", format_plain},
    {"STATUS", "status", format_plain},
    {"WRITES", "record_count", format_count},
    {"LOADED", "fraction", format_percent},
    {"SYNCED", "synced_through", format_relative},
    {"LISTED", "listed_at", format_relative},
    {"MENDED", "mended", format_count},
    {"NOTE", "message", format_plain},
    {0},
};

static const struct column owed_columns[] = {
    {"OWED", "what", format_plain},      {"COUNT", "count", format_count},
    {"STREAM", "stream", format_plain},  {"ACCOUNT", "account_id", format_plain},
    {"SINCE", "since", format_relative}, {"NEXT TRY", "retry_at", format_relative},
    {"CAUSE", "error", format_error},    {0},
};

static char *format_next_time(const json_t *schedule)
{
    if (text_equal(json_text(schedule, "state"), "started"))
        return xstrdup("running now");
    return format_relative(json_at(schedule, "next_run_at"));
}

static char *format_stream_names(const json_t *names)
{
    struct buffer text = {0};

    for (size_t i = 0; i < json_array_size(names); i++)
        buffer_printf(&text, "%s%s", i ? "," : "", json_string_value(json_array_get(names, i)));
    return text.size ? text.data : xstrdup("all");
}

static char *format_result(const json_t *run)
{
    const char *said = json_text(json_at(run, "error"), "message");

    if (!json_is_object(run))
        return NULL;
    return xasprintf("%s: %s", json_text_or(run, "state", ""),
                     said ? said : json_text_or(run, "summary", ""));
}

static const struct column schedule_columns[] = {
    {"SCHEDULE", "cron", format_plain},
    {"RUN", "run", format_plain},
    {"STREAMS", "streams", format_stream_names},
    {"NEXT", NULL, format_next_time},
    {"LAST", "last_run.finished_at", format_relative},
    {"RESULT", "last_run", format_result},
    {0},
};

static void print_section(const struct column *columns, const json_t *items)
{
    if (!json_array_size(items))
        return;
    putchar('\n');
    output_table(columns, items);
}

static bool print_description(struct session *session, const json_t *status, struct error *error)
{
    struct client *client = &session->client;
    AUTO_JSON json_t *pipeline = client_get(client, session_pipeline_path(session, ""), error);

    if (!pipeline)
        return false;

    AUTO_JSON json_t *history = client_list(client, session_pipeline_path(session, "/history"),
                                            NULL, RECENT_HISTORY, error);
    AUTO_JSON json_t *streams = stream_rows(status);

    if (!history)
        return false;
    output_fields(pipeline_fields, pipeline);
    output_fields(status_fields, status);
    print_section(stream_columns, streams);
    print_section(owed_columns, json_at(status, "owed"));
    print_section(schedule_columns, json_at(status, "schedules"));
    print_section(history_columns, json_at(history, "data"));
    return true;
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *status =
        client_get(&session->client, session_pipeline_path(session, "/status"), error);

    if (status && session->json)
        output_json(status);
    return status && (session->json || print_description(session, status, error));
}

static const struct subcommand pipeline_describe = {
    .command.name = "pipeline describe",
    TAKES_ID,
    .command.summary = "Show a pipeline's settings, streams and recent history",
    .command.details = details,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_describe.command);
