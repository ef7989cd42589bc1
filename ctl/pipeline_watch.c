#include "common/cli/progress.h"
#include "common/clock.h"
#include "common/text.h"
#include "ctl/await.h"
#include "ctl/columns.h"
#include "ctl/session.h"

#include <math.h>

static const struct flag flags[] = {
    {"until", "STATUS", "End when the pipeline has this status", NULL, 0},
    {"timeout", "SECONDS", "End after this long (default: never)", NULL, 0},
    {0},
};

static const char details[] =
    "On a terminal it draws a bar for each stream that is loading. Otherwise it prints\n"
    "a line for each change. With --until it ends as \"pipeline wait\" does.\n"
    "\n"
    "Example:\n"
    "  syncctl pipeline watch billing --until ready";

struct watch {
    const struct session *session;
    struct progress_view *view;
    char *last_line;
};

static char *headline(const char *id, const json_t *status)
{
    AUTO_FREE char *state = format_pipeline_status(status);
    AUTO_FREE char *problem = format_error(json_at(status, "last_error"));
    const char *waiting_on = json_text(status, "waiting_on");

    if (problem)
        return xasprintf("%s: %s: %s", id, state, problem);
    return xasprintf("%s: %s%s%s", id, state, waiting_on ? ", waiting on " : "",
                     waiting_on ? waiting_on : "");
}

static void draw_bars(struct watch *watch, const json_t *status, const char *title)
{
    AUTO_JSON json_t *progress = json_pack("{so}", "title", json_lossy_string(title));

    json_object_update_missing(progress, json_at(status, "progress"));
    progress_view_draw(watch->view, progress);
}

static void print_change(struct watch *watch, const json_t *status, const char *title)
{
    AUTO_FREE char *summary = progress_summary(status);
    bool has_streams = json_object_size(json_at(status, "streams")) > 0;
    AUTO_FREE char *line = has_streams ? xasprintf("%s; %s", title, summary) : xstrdup(title);

    if (text_equal(line, watch->last_line))
        return;
    if (watch->session->json)
        output_json_line(status);
    else
        output_line(stdout, "%s %s", time_format(clock_wall_ms() / 1000).text, line);
    free(watch->last_line);
    watch->last_line = xstrdup(line);
}

static void on_status(void *context, const json_t *status)
{
    struct watch *watch = context;
    AUTO_FREE char *title = headline(watch->session->id, status);

    if (!status)
        progress_view_clear(watch->view);
    else if (watch->view)
        draw_bars(watch, status, title);
    else
        print_change(watch, status, title);
}

static bool handle(struct session *session, struct error *error)
{
    struct watch watch = {.session = session};
    struct await await = {flag_given(session->invocation, "until"), .timeout = INFINITY,
                          .interval = 0.25, .on_status = on_status, .context = &watch};

    if (!session_check_choice(session, "until", await_targets, error) ||
        !flag_duration(session->invocation, "timeout", &await.timeout, error))
        return false;
    watch.view = session->json ? NULL : progress_view_new(stdout);

    AUTO_JSON json_t *last = await_pipeline(session, &await, error);

    if (json_at(last, "deleted") && session->json)
        output_json_line(last);
    else if (json_at(last, "deleted"))
        output_line(stdout, "%s: deleted", session->id);
    progress_view_free(watch.view);
    free(watch.last_line);
    return last != NULL;
}

static const struct subcommand pipeline_watch = {
    .command.name = "pipeline watch",
    TAKES_ID,
    .command.summary = "Follow a pipeline's progress",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_watch.command);
