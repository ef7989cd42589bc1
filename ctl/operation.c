#include "ctl/operation.h"

#include "common/cli/progress.h"
#include "common/text.h"
#include "ctl/output.h"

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

bool operation_run(struct session *session, struct error *error)
{
    struct display display = {session->json, progress_view_new(stdout)};
    struct request request = {"POST", session->path.data, .slow = true, .on_message = on_message,
                              .context = &display};
    AUTO_JSON json_t *eof = client_send(&session->client, &request, error);

    progress_view_free(display.view);
    if (!eof || !text_equal(json_text(eof, "status"), "failed"))
        return eof != NULL;
    error_from_json(error, json_at(eof, "error"));
    error->kind = ERROR_BLOCKED;
    return false;
}
