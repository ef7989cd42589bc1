#include "ctl/operation.h"

#include "common/cli/progress.h"
#include "common/text.h"
#include "ctl/output.h"
#include "ctl/request_batch.h"
#include "ctl/tally.h"
#include "ctl/targets.h"

struct display {
    bool json;
    struct progress_view *view;
};

static void show_log(struct display *display, const json_t *log)
{
    const char *level = json_text_or(log, "level", "info");

    if (text_equal(level, "debug"))
        return;
    progress_view_clear(display->view);
    output_line(stderr, "%s: %s", level, json_text_or(log, "message", ""));
}

static void show_verdict(struct display *display, const json_t *verdict)
{
    const char *message = json_text_or(verdict, "message", "");

    progress_view_clear(display->view);
    output_line(stdout, "%s: %s%s%s", json_text_or(verdict, "side", "connection"),
                text_equal(json_text(verdict, "status"), "succeeded") ? "ok" : "failed",
                *message ? ": " : "", message);
}

static void show_progress(struct display *display, const json_t *progress)
{
    progress_view_draw(display->view, progress);
}

static void show_eof(struct display *display, const json_t *eof)
{
    const json_t *progress = json_at(eof, "request_progress");
    json_t *streams = json_at(progress, "streams"), *stream;
    AUTO_FREE char *summary = progress_summary(progress);
    const char *name;

    progress_view_clear(display->view);
    json_object_foreach (streams, name, stream) {
        const char *status = json_text(stream, "status");

        if (text_equal(status, "errored") || text_equal(status, "skipped"))
            output_line(stdout, "%s %s: %s", name, status, json_text_or(stream, "message", ""));
    }
    if (json_object_size(streams))
        output_line(stdout, "%s", summary);
    if (json_flag_or(eof, "has_more", false) && !text_equal(json_text(eof, "status"), "failed"))
        output_line(stdout, "stopped with more to do");
}

static void on_message(void *context, const json_t *message)
{
    static const struct {
        const char *type;
        void (*show)(struct display *display, const json_t *payload);
    } handlers[] = {{"log", show_log},
                    {"connection_status", show_verdict},
                    {"progress", show_progress},
                    {"eof", show_eof}};
    struct display *display = context;

    if (display->json) {
        output_json_line(message);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(handlers); i++)
        if (text_equal(json_text(message, "type"), handlers[i].type))
            handlers[i].show(display, json_object_get(message, handlers[i].type));
}

static bool has_succeeded(const json_t *eof, struct error *error)
{
    if (!text_equal(json_text(eof, "status"), "failed"))
        return true;
    error_from_json(error, json_at(eof, "error"));
    error->kind = ERROR_BLOCKED;
    return false;
}

/* Returns the run's `eof`, or NULL. */
static json_t *follow_run(struct session *session, struct error *error)
{
    struct display display = {session->json, flag_given(session->invocation, "plain")
                                                 ? progress_view_new_plain(stdout)
                                                 : progress_view_new(stdout)};
    struct request request = {"POST", session->path.data, .slow = true, .on_message = on_message,
                              .context = &display};
    json_t *eof = client_send(&session->client, &request, error);

    progress_view_free(display.view);
    return eof;
}

bool operation_run(struct session *session, struct error *error)
{
    AUTO_JSON json_t *eof = follow_run(session, error);

    return eof && has_succeeded(eof, error);
}

/* A run that was stopped, as by a shutdown or its time limit, has shown nothing. */
static bool has_finished(const json_t *eof, struct error *error)
{
    return has_succeeded(eof, error) &&
           (!json_flag_or(eof, "has_more", false) ||
            error_set(error, ERROR_BLOCKED, "stopped", "the run was stopped before it finished"));
}

/* One step of several pipelines. */
struct steps {
    const json_t *ids;
    const char *path; /* after each pipeline's own */
    struct tally tally;
};

/* `context` is the pipeline's id. */
static void show_warning(void *context, const json_t *message)
{
    const json_t *log = json_object_get(message, "log");

    if (text_equal(json_text(log, "level"), "warn"))
        output_line(stderr, "warn: pipeline \"%s\": %s", json_string_value(context),
                    json_text_or(log, "message", ""));
}

static void prepare_step(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct steps *steps = context;
    json_t *id = json_array_get(steps->ids, index);

    *request = (struct request){"POST", .slow = true, .on_message = show_warning, .context = id};
    path_set(path, "pipelines", json_string_value(id), steps->path);
}

static void finish_step(void *context, size_t index, json_t *eof, const struct error *refusal)
{
    struct steps *steps = context;
    const char *id = json_string_value(json_array_get(steps->ids, index));
    struct error error;

    if (eof && has_finished(eof, &error))
        tally_succeed(&steps->tally, id, eof, "ok");
    else
        tally_fail(&steps->tally, id, eof, eof ? &error : refusal);
}

bool operation_run_step(struct session *session, const char *step, const char *failed,
                        struct error *error)
{
    static const char *const sides[] = {"source", "destination", NULL};
    AUTO_BUFFER struct buffer path = {0};

    if (!session_check_choice(session, "only", sides, error))
        return false;
    buffer_add_text(&path, step);
    path_add_query(&path, "only", flag_given(session->invocation, "only"));
    if (targets_is_single(session)) {
        session_pipeline_path(session, path.data);

        AUTO_JSON json_t *eof = follow_run(session, error);

        return eof && has_finished(eof, error);
    }

    AUTO_JSON json_t *ids = targets_find(session, false, error);

    if (!ids)
        return false;

    struct steps steps = {ids, path.data, tally_begin(session, json_array_size(ids))};
    struct request_batch batch = {steps.tally.count, prepare_step, finish_step, &steps};

    return tally_end(&steps.tally, request_batch_send(&session->client, &batch, error), failed,
                     error);
}
