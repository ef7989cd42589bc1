#include "engine/run_report.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/relist_result.h"
#include "engine/run_progress.h"
#include "engine/secrets.h"

struct run_report *run_report_new(void)
{
    struct run_report *report = xcalloc(1, sizeof *report);

    report->totals.commits = report->commits_found = -1;
    return report;
}

static void release_status(struct run_status *status)
{
    json_decref(status->json);
    json_decref(status->relist.shown);
    free(status->relist.failure);
    free(status->warning);
    free(status->failure);
}

void run_report_free(struct run_report *report)
{
    if (!report)
        return;
    json_decref(report->state);
    release_status(&report->status);
    json_decref(report->configs[SIDE_SOURCE]);
    json_decref(report->configs[SIDE_DESTINATION]);
    free(report->destination_id);
    free(report->export_summary);
    for (size_t i = 0; i < report->log_count; i++)
        free(report->logs[i].message);
    free(report->error);
    free(report->warnings);
    free(report);
}

static struct error *copy_error(const struct error *error)
{
    struct error *copy = xmalloc(sizeof *copy);

    *copy = *error;
    return copy;
}

static struct error *parse_error(const json_t *json)
{
    struct error error;

    error_from_json(&error, json);
    return json_is_object(json) ? copy_error(&error) : NULL;
}

static void replace(json_t **held, json_t *value)
{
    json_incref(value);
    json_decref(*held);
    *held = value;
}

static struct relist_status parse_relist(const json_t *progress, const struct run_request *request)
{
    const json_t *job = json_at(progress, "source.job");
    struct relist_status relist = {.id = json_text(job, "id"),
                                   .is_done = json_flag_or(job, "done", false),
                                   .streams = json_object_get(job, "streams")};
    struct error unread;

    if (job)
        relist.shown = json_pack("{sf sO*}", "fraction", json_number_or(job, "fraction", 0),
                                 "streams", relist.streams);
    if (relist.is_done && !relist_result_is_whole(&request->relist, progress, &unread))
        relist.failure = copy_error(&unread);
    return relist;
}

const char *run_status_waiting_on(const json_t *progress)
{
    return json_text(json_object_get(progress, "source"), "waiting_on");
}

bool run_status_retrying(const json_t *progress, struct error *error)
{
    const json_t *retrying = json_at(progress, "source.retrying");

    if (json_is_object(retrying))
        error_from_json(error, retrying);
    return json_is_object(retrying);
}

static struct run_status parse_status(json_t *progress, const struct run_request *request)
{
    const json_t *source = json_object_get(progress, "source");
    const json_t *owed = json_object_get(progress, "owed");
    int64_t through = json_time_or(source, "synced_through", -1);
    struct error failure;
    struct run_status status = {
        .json = json_incref(progress),
        .has_source = source != NULL,
        .tells_load = json_object_get(source, "loaded") != NULL,
        .is_loaded = json_flag_or(source, "loaded", false),
        .is_listening = json_flag_or(source, "listening", false),
        .tells_synced_through =
            through >= 0 || json_is_null(json_object_get(source, "synced_through")),
        .synced_through = through > 0 ? through : 0,
        .next_run_in = json_number_or(source, "next_run_in", -1),
        .interval = json_number_or(source, "interval", 0),
        .waiting_on = run_status_waiting_on(progress),
        .probe_cursor = json_at(source, "probe.cursor"),
        .probe_is_gate = json_is_true(json_at(source, "probe.is_gate")),
        .streams = json_object_get(progress, "streams"),
        .warning = parse_error(json_object_get(source, "warning")),
        .failure = progress_find_failure(progress, &failure) ? copy_error(&failure) : NULL,
        .relist = parse_relist(progress, request),
    };

    for (size_t i = 0; i < json_array_size(owed); i++)
        status.owed_count += json_int_or(json_array_get(owed, i), "count", 1);
    return status;
}

static int64_t record_count(const json_t *progress)
{
    return json_integer_value(json_at(progress, "derived.total_record_count"));
}

static void add_progress(struct run_report *report, const struct run_request *request,
                         json_t *progress)
{
    if (!progress)
        return;

    /* Progress adds up over the requests that share a run_id. */
    const json_t *earlier = json_at(request->state, "sync_run");
    bool continues = request->run_id && text_equal(request->run_id, json_text(earlier, "run_id"));

    release_status(&report->status);
    report->status = parse_status(progress, request);
    report->totals.has_opened |= report->status.has_source;
    report->totals.has_records |=
        record_count(progress) > (continues ? record_count(json_at(earlier, "progress")) : 0);
    report->totals.has_records |= json_integer_value(json_at(progress, "source.compared")) > 0;
}

static void add_checkpoint(struct run_report *report, const struct run_request *request,
                           json_t *state)
{
    if (!json_is_object(state))
        return;
    replace(&report->state, state);
    report->totals.state_moved |= json_differ_at(state, request->state, "source");
}

static void add_commits(struct run_report *report, const json_t *payload)
{
    int64_t count = json_int_or(payload, "count", -1);

    if (json_text(payload, "destination_id")) {
        free(report->destination_id);
        report->destination_id = xstrdup(json_text(payload, "destination_id"));
    }
    if (count < 0)
        return;
    if (report->totals.commits < 0)
        report->commits_found = count;
    report->totals.commits = count;
    report->totals.has_opened = true;
}

static void add_log(struct run_report *report, const json_t *payload)
{
    const json_t *data = json_object_get(payload, "data");
    enum log_level level = LOG_INFO;

    log_level_parse(json_text(payload, "level"), &level);
    if (report->log_count < REPORT_LOG_LIMIT)
        report->logs[report->log_count++] =
            (struct log_line){level, xstrdup(json_text_or(payload, "message", ""))};
    /* A connector that is a program may log any `data`. */
    if (level != LOG_WARN || !json_text(data, "code") || !json_text(data, "message") ||
        report->warning_count == REPORT_WARNING_LIMIT)
        return;
    report->warnings =
        xreallocarray(report->warnings, report->warning_count + 1, sizeof *report->warnings);
    error_from_json(&report->warnings[report->warning_count++], data);
}

static void add_eof(struct run_report *report, const struct run_request *request, const json_t *eof)
{
    const json_t *own = json_object_get(eof, "request_progress");

    add_checkpoint(report, request, json_object_get(eof, "ending_state"));
    add_progress(report, request, json_object_get(eof, "run_progress"));
    report->has_ended = true;
    report->has_more = json_flag_or(eof, "has_more", false);
    report->was_stopped = text_equal(json_text_or(eof, "reason", "aborted"), "aborted");
    report->ended_with_source = json_at(eof, "run_progress.source") != NULL;
    free(report->error);
    report->error = parse_error(json_object_get(eof, "error"));
    report->totals.records += record_count(own);
    report->totals.requests += json_integer_value(json_at(own, "source.requests"));
    report->totals.throttled += json_integer_value(json_at(own, "source.throttled"));
}

void run_report_add(struct run_report *report, const struct run_request *request, const char *type,
                    json_t *payload)
{
    static const struct run_request none;

    request = request ? request : &none;
    if (text_equal(type, "progress"))
        add_progress(report, request, payload);
    else if (text_equal(type, "checkpoint"))
        add_checkpoint(report, request, payload);
    else if (text_equal(type, "commits"))
        add_commits(report, payload);
    else if (text_equal(type, "ack"))
        report->totals.acknowledged = json_int_or(payload, "sequence", 0);
    else if (text_equal(type, "control"))
        replace(&report->configs[control_side(payload)], control_config(payload));
    else if (text_equal(type, "export") && !report->export_summary)
        report->export_summary = xstrdup(json_text(payload, "message"));
    else if (text_equal(type, "log"))
        add_log(report, payload);
    else if (text_equal(type, "eof"))
        add_eof(report, request, payload);
}

struct run_report *run_report_split(struct run_report **report)
{
    struct run_report *part = *report, *rest = *report = run_report_new();

    rest->totals = part->totals;
    if (!part->has_ended) {
        rest->warnings = part->warnings;
        rest->warning_count = part->warning_count;
        part->warnings = NULL;
        part->warning_count = 0;
    }
    return part;
}

bool run_report_has_progressed(const struct run_report *report)
{
    return report->totals.has_records && report->totals.state_moved;
}

json_t *run_eof_of(const struct error *error)
{
    return json_pack("{ss sb ss so*}", "status", error ? "failed" : "started", "has_more", !error,
                     "reason", error ? "error" : "aborted", "error",
                     error ? error_to_json(error) : NULL);
}

json_t *run_eof_of_success(void)
{
    return json_pack("{ss}", "status", "succeeded");
}

struct relist_finding relist_finding_of(const json_t *stream)
{
    return (struct relist_finding){text_equal(json_text(stream, "status"), "completed"),
                                   json_int_or(stream, "remaining", 0),
                                   json_int_or(stream, "checked", 0),
                                   json_int_or(stream, "missing", 0),
                                   json_int_or(stream, "different", 0),
                                   json_int_or(stream, "extra", 0)};
}

json_t *relist_shown_streams(const json_t *shown)
{
    return json_object_get(shown, "streams");
}
