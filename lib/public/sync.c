/* Runs a handle's pipeline through the driver, and tells the program's callbacks of it. */
#include "common/json.h"
#include "driver/driver.h"
#include "public/guest.h"
#include "public/handle.h"

#include <math.h>

struct sync {
    struct driver *driver;
    double seconds;
    bool follows;
    bool has_more, is_loaded;
};

static void tell_progress(const struct syncd *handle, const struct run_status *status)
{
    if (!handle->on_progress || !status->json)
        return;

    json_t *by_name = json_object_get(status->json, "streams"), *stream;
    AUTO_FREE struct syncd_stream_progress *streams =
        xcalloc(json_object_size(by_name), sizeof *streams);
    AUTO_FREE const struct syncd_stream_progress **list =
        xcalloc(json_object_size(by_name), sizeof(void *));
    AUTO_FREE char *text = json_compact(status->json);
    struct syncd_progress progress = {.is_loaded = status->is_loaded,
                                      .synced_through = status->synced_through,
                                      .streams = list,
                                      .json = text};
    const char *name;

    json_object_foreach (by_name, name, stream) {
        int64_t records = json_int_or(stream, "record_count", 0);
        struct syncd_stream_progress *each = &streams[progress.stream_count];

        *each = (struct syncd_stream_progress){name, json_text_or(stream, "status", "not_started"),
                                               records, json_text_or(stream, "message", "")};
        list[progress.stream_count++] = each;
        progress.records += records;
    }
    handle->on_progress(handle->progress_context, &progress);
}

static void tell_log(const struct syncd *handle, const json_t *payload)
{
    static const enum syncd_level levels[] = {[LOG_DEBUG] = SYNCD_DEBUG,
                                              [LOG_INFO] = SYNCD_INFO,
                                              [LOG_WARN] = SYNCD_WARN,
                                              [LOG_ERROR] = SYNCD_ERROR};
    enum log_level level;

    if (!log_level_parse(json_text(payload, "level"), &level))
        level = LOG_INFO;
    if (handle->on_log)
        handle->on_log(handle->log_context, levels[level], json_text_or(payload, "message", ""));
}

static void on_message(void *context, const struct run_report *report, const char *type,
                       json_t *payload)
{
    if (text_equal(type, "progress"))
        tell_progress(context, &report->status);
    if (text_equal(type, "log"))
        tell_log(context, payload);
}

/* The library listens on no port, so the changes that such a pipeline expects would not come. */
static bool check_no_webhooks(const json_t *pipeline, struct error *error)
{
    const struct source *source = resolve_source(pipeline, error);
    struct webhook_plan plan = {0};

    if (!source || !source->plan_webhooks)
        return source;
    if (source->plan_webhooks(pipeline_config(pipeline, SIDE_SOURCE), false, &plan, error) &&
        !plan.port && !plan.has_endpoint)
        return true;
    error_invalid(error, "source", "asks for webhooks, and the library takes none");
    return error_hint(error, "leave out its webhook settings, or run \"syncd sync --follow\"");
}

static bool run_pipeline(struct syncd *handle, void *argument)
{
    struct sync *sync = argument;
    struct run_request request = driver_sync_request(handle->pipeline, false);

    if (!guest_check_children(handle->pipeline, &handle->error) ||
        (sync->follows && !check_no_webhooks(handle->pipeline, &handle->error)))
        return false;
    request.state = handle->state ?: request.state;
    request.follow = sync->follows;
    request.time_limit = sync->seconds;

    double deadline = sync->seconds > 0 ? clock_monotonic() + sync->seconds : INFINITY;
    const struct run_report *report = sync->follows
                                          ? driver_retry(sync->driver, request, deadline).report
                                          : driver_execute(sync->driver, &request).report;

    tell_progress(handle, &report->status);
    if (report->state) {
        json_t *state = json_incref(report->state);

        json_decref(handle->state);
        handle->state = state;
    }
    sync->has_more = report->has_more;
    sync->is_loaded = report->status.is_loaded;
    if (report->error)
        handle->error = *report->error;
    return !report->error;
}

static bool take_stop(struct syncd *handle)
{
    return atomic_exchange(&handle->must_stop, false);
}

static enum syncd_status drive(struct syncd *handle, struct sync sync)
{
    struct driver_observer observer = {.message = on_message, .context = handle};

    if (!handle->pipeline)
        return handle_status(handle, error_usage(&handle->error, "no pipeline is loaded"));
    if (!isfinite(sync.seconds) || sync.seconds < 0)
        return handle_status(handle, error_usage(&handle->error, "the seconds must be 0 or more"));
    if (take_stop(handle))
        return SYNCD_STOPPED;
    handle->was_cut_short = false;
    sync.driver = driver_new(observer, &handle->error);

    bool is_done = sync.driver && handle_perform(handle, run_pipeline, &sync, sync.driver);

    driver_free(sync.driver);

    enum syncd_status status = handle_status(handle, is_done);
    bool would_go_on =
        sync.follows ? is_done || status == SYNCD_TRANSIENT : is_done && sync.has_more;

    if (would_go_on && take_stop(handle))
        return SYNCD_STOPPED;
    if (!is_done)
        return status;

    bool has_work_left = sync.follows ? !sync.is_loaded || handle->was_cut_short : sync.has_more;

    return has_work_left ? SYNCD_UNFINISHED : SYNCD_OK;
}

enum syncd_status syncd_run(struct syncd *handle, double seconds)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;
    return handle_leave(handle, drive(handle, (struct sync){.seconds = seconds}));
}

enum syncd_status syncd_follow(struct syncd *handle, double seconds)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;
    return handle_leave(handle, drive(handle, (struct sync){.seconds = seconds, .follows = true}));
}
