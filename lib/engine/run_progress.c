#include "engine/run_progress.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"
#include "engine/relist_result.h"
#include "engine/wire.h"

#include <math.h>
#include <string.h>

static const double PROGRESS_INTERVAL = 0.25, CHECKPOINT_INTERVAL = 1;
/* Hundreds of runs may have lanes, and a message costs the daemon more than a webhook does. */
enum { LANE_SLOWDOWN = 10 };

/* Progress is kept twice: for this request, and for all requests with its run_id. */
enum { OF_REQUEST, OF_RUN, TALLY_COUNT };

struct run_progress {
    const struct run_request *request;
    const struct sink *sink;
    bool whole_checkpoints;
    bool states_are_printed;       /* the read operation prints them itself, in groups */
    const json_t *earlier_streams; /* as earlier requests of the run left them; or NULL */
    json_t *source_state, *destination_state, *sync_run, *tallies[TALLY_COUNT];
    json_t *owed_by_source, *owed_rows; /* merged into the tallies when they are sent */
    int64_t earlier_ms;                 /* spent by earlier requests of the run */
    double started, progress_due, checkpoint_due;
    bool progress_changed, state_changed;
};

static json_t *tally_new(void)
{
    return json_pack("{ss si si s{} s{}}", "started_at", time_format_ms(clock_wall_ms()).text,
                     "elapsed_ms", 0, "global_state_count", 0, "derived", "streams");
}

static void add_count(json_t *object, const char *key, int64_t more)
{
    json_object_set_new(object, key, json_integer(json_int_or(object, key, 0) + more));
}

struct run_progress *run_progress_new(const struct run_request *request, const struct sink *sink)
{
    struct run_progress *tracker = xmalloc(sizeof *tracker);
    const json_t *earlier = json_object_get(request->state, "sync_run");
    const char *run_id = request->run_id;
    bool continues = run_id && text_equal(run_id, json_text(earlier, "run_id")) &&
                     json_is_object(json_object_get(earlier, "progress")) &&
                     json_numbers_are_bounded(json_object_get(earlier, "progress"), NULL) &&
                     !request->reset_state;

    *tracker = (struct run_progress){
        .request = request,
        .sink = sink,
        .whole_checkpoints = request->checkpoints,
        .states_are_printed = (request->operation == OPERATION_READ) &&
                              wire_has_addition(request->catalog, ADDITION_STATE_GROUPS),
        .earlier_streams = continues ? json_at(earlier, "progress.streams") : NULL,
        .sync_run = continues ? json_deep_copy(earlier)
                              : json_pack("{ss* ss so}", "run_id", run_id, "time_ceiling",
                                          time_format(clock_wall_ms() / 1000).text, "progress",
                                          tally_new()),
        .started = clock_monotonic(),
    };
    tracker->tallies[OF_REQUEST] = tally_new();
    tracker->tallies[OF_RUN] = json_object_get(tracker->sync_run, "progress");
    tracker->earlier_ms = json_int_or(tracker->tallies[OF_RUN], "elapsed_ms", 0);
    json_object_del(tracker->tallies[OF_RUN], "source");
    return tracker;
}

void run_progress_free(struct run_progress *tracker)
{
    if (!tracker)
        return;
    json_decref(tracker->source_state);
    json_decref(tracker->destination_state);
    json_decref(tracker->sync_run);
    json_decref(tracker->owed_by_source);
    json_decref(tracker->owed_rows);
    json_decref(tracker->tallies[OF_REQUEST]);
    free(tracker);
}

json_t *run_progress_catalog_left(const struct run_progress *tracker, const struct catalog *catalog)
{
    json_t *left = json_copy(catalog->configured), *entries = json_array();

    json_object_set_new(left, "streams", entries);
    for (size_t i = 0; i < catalog->count; i++) {
        const json_t *earlier = json_object_get(tracker->earlier_streams, catalog->streams[i].name);
        const char *status = json_text_or(earlier, "status", "not_started");

        if (!text_equal(status, "not_started") && !text_equal(status, "started"))
            continue;

        json_t *entry = json_deep_copy(catalog->streams[i].entry);

        json_object_update_missing_new(
            json_child(entry, "time_range"),
            json_pack("{ss*}", "lt", json_text(tracker->sync_run, "time_ceiling")));
        json_array_append_new(entries, entry);
    }
    return left;
}

json_t *checkpoint_from_state(const json_t *sync_state)
{
    const json_t *streams = json_at(sync_state, "source.streams");
    const json_t *global = json_at(sync_state, "source.global");
    json_t *checkpoint = json_is_object(streams) ? json_deep_copy(streams) : json_object();

    if (json_object_size(global))
        json_object_set_new(checkpoint, GLOBAL_STATE_KEY, json_deep_copy(global));
    return checkpoint;
}

static void keep_state(struct run_progress *tracker, const char *key, json_t *state)
{
    if (text_equal(key, GLOBAL_STATE_KEY))
        json_object_set_new(tracker->source_state, "global",
                            json_is_null(state) ? json_object() : json_incref(state));
    else if (json_is_null(state))
        json_object_del(json_child(tracker->source_state, "streams"), key);
    else
        json_object_set(json_child(tracker->source_state, "streams"), key, state);
}

void run_progress_begin(struct run_progress *tracker, const struct catalog *catalog,
                        const json_t *checkpoint)
{
    AUTO_JSON json_t *copy = json_deep_copy(checkpoint);
    const char *key;
    json_t *state;

    tracker->source_state = json_pack("{s{} s{}}", "streams", "global");
    json_object_foreach (copy, key, state)
        keep_state(tracker, key, state);
    for (size_t t = 0; t < TALLY_COUNT; t++) {
        json_t *streams = json_object();

        for (size_t i = 0; i < catalog->count; i++) {
            const char *name = catalog->streams[i].name;
            json_t *earlier = json_object_get(json_child(tracker->tallies[t], "streams"), name);

            json_object_set_new(streams, name,
                                json_is_object(earlier)
                                    ? json_incref(earlier)
                                    : json_pack("{ss si si}", "status", "not_started",
                                                "record_count", 0, "state_count", 0));
        }
        json_object_set_new(tracker->tallies[t], "streams", streams);
    }
}

void run_progress_set_destination_state(struct run_progress *tracker, json_t *state)
{
    json_decref(tracker->destination_state);
    tracker->destination_state = state;
}

/* NULL, which jansson's setters ignore, if the run has no such stream. */
static json_t *tallied_stream(const struct run_progress *tracker, size_t tally, const char *name)
{
    return json_object_get(json_object_get(tracker->tallies[tally], "streams"), name);
}

void run_progress_add_records(struct run_progress *tracker, const struct stream *stream,
                              size_t count)
{
    for (size_t t = 0; t < TALLY_COUNT; t++)
        add_count(tallied_stream(tracker, t, stream->name), "record_count", (int64_t)count);
    tracker->progress_changed = true;
}

void run_progress_add_state(struct run_progress *tracker, const char *key, json_t *state)
{
    bool global = text_equal(key, GLOBAL_STATE_KEY);

    keep_state(tracker, key, state);
    tracker->state_changed = true;
    for (size_t t = 0; t < TALLY_COUNT; t++)
        add_count(global ? tracker->tallies[t] : tallied_stream(tracker, t, key),
                  global ? "global_state_count" : "state_count", 1);
    if (!tracker->whole_checkpoints && !tracker->states_are_printed && !json_is_null(state))
        tracker->sink->send(tracker->sink->context, "source_state", wire_state(key, state, false));
}

json_t *run_progress_stream_state(const struct run_progress *tracker, const char *stream)
{
    return json_object_get(json_object_get(tracker->source_state, "streams"), stream);
}

/* Adds a range to a list that is in order, joining it with those that it touches. */
static void add_range(json_t *stream, const json_t *range)
{
    int64_t gte = json_time_or(range, "gte", 0), lt = json_time_or(range, "lt", 0);
    json_t *ranges = json_array(), *each;
    size_t i, position = 0;

    json_array_foreach (json_object_get(stream, "completed_ranges"), i, each) {
        int64_t from = json_time_or(each, "gte", 0), to = json_time_or(each, "lt", 0);

        if (to < gte || from > lt) {
            position += to < gte;
            json_array_append(ranges, each);
        } else {
            gte = from < gte ? from : gte;
            lt = to > lt ? to : lt;
        }
    }
    json_array_insert_new(
        ranges, position,
        json_pack("{ss ss}", "gte", time_format(gte).text, "lt", time_format(lt).text));
    json_object_set_new(stream, "completed_ranges", ranges);
}

static void apply_status(json_t *stream, const json_t *status)
{
    static const struct {
        const char *sent, *shown, *message_key;
    } statuses[] = {
        {"start", "started", ""},
        {"complete", "completed", ""},
        {"skip", "skipped", "reason"},
        {"error", "errored", "error"},
    };

    if (json_object_get(status, "range_complete"))
        add_range(stream, json_object_get(status, "range_complete"));
    if (json_object_get(status, "time_range"))
        json_object_set(stream, "total_range", json_object_get(status, "time_range"));
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (text_equal(json_text(status, "status"), statuses[i].sent)) {
            json_object_set_new(stream, "status", json_string(statuses[i].shown));
            json_object_del(stream, "message");
            json_object_del(stream, "hint");
            json_object_set(stream, "message", json_object_get(status, statuses[i].message_key));
            json_object_set(stream, "hint", json_object_get(status, "hint"));
        }
}

static void apply_report(struct run_progress *tracker, size_t tally, json_t *report)
{
    json_t *source = json_copy(report), *figures;
    const char *name;

    json_object_foreach (json_object_get(report, "streams"), name, figures)
        json_object_update(tallied_stream(tracker, tally, name), figures);
    json_object_del(source, "streams");
    json_object_del(source, "owed");
    json_object_set_new(tracker->tallies[tally], "source", source);
}

void run_progress_add_message(struct run_progress *tracker, const char *type, json_t *payload)
{
    bool is_status = text_equal(type, "stream_status"), is_report = text_equal(type, "report");

    for (size_t t = 0; t < TALLY_COUNT; t++) {
        if (is_status)
            apply_status(tallied_stream(tracker, t, json_text_or(payload, "stream", "")), payload);
        if (is_report)
            apply_report(tracker, t, payload);
    }
    if (is_report) {
        json_decref(tracker->owed_by_source);
        tracker->owed_by_source = json_incref(json_object_get(payload, "owed"));
    }
    tracker->progress_changed |= is_status || is_report;
    if (!is_report && !(is_status && tracker->whole_checkpoints))
        tracker->sink->send(tracker->sink->context, type, json_incref(payload));
}

void run_progress_set_owed_rows(struct run_progress *tracker, json_t *lines)
{
    tracker->progress_changed |= tracker->owed_rows && !json_equal(tracker->owed_rows, lines);
    json_decref(tracker->owed_rows);
    tracker->owed_rows = json_incref(lines);
}

bool run_progress_has_status(const struct run_progress *tracker, const char *status)
{
    const char *name;
    json_t *stream;

    json_object_foreach (json_object_get(tracker->tallies[OF_REQUEST], "streams"), name, stream)
        if (text_equal(json_text(stream, "status"), status))
            return true;
    return false;
}

static json_t *progress_of(const struct run_progress *tracker, size_t tally)
{
    json_t *progress = json_deep_copy(tracker->tallies[tally]);
    json_t *source = json_object_get(progress, "source");
    double due_in = owed_due_in(tracker->owed_rows);

    if (source || json_array_size(tracker->owed_rows)) {
        owed_add_to_progress(progress, tracker->owed_by_source);
        owed_add_to_progress(progress, tracker->owed_rows);
        relist_result_add_owed_rows(&tracker->request->relist, progress, tracker->owed_rows);
    }
    if (due_in < json_number_or(source, "next_run_in", 0))
        json_object_set_new(source, "next_run_in", json_real(ceil(due_in)));
    return progress;
}

static void derive(struct run_progress *tracker, const char *status)
{
    for (size_t t = 0; t < TALLY_COUNT; t++) {
        json_t *tally = tracker->tallies[t], *stream;
        int64_t elapsed = llround((clock_monotonic() - tracker->started) * 1000) +
                          (t == OF_RUN ? tracker->earlier_ms : 0);
        json_int_t records = 0, states = json_int_or(tally, "global_state_count", 0);
        double seconds = fmax((double)elapsed / 1000, 0.001);
        const char *name;

        json_object_foreach (json_object_get(tally, "streams"), name, stream) {
            records += json_int_or(stream, "record_count", 0);
            states += json_int_or(stream, "state_count", 0);
        }
        json_object_set_new(tally, "elapsed_ms", json_integer(elapsed));
        json_object_set_new(tally, "derived",
                            json_pack("{ss sf sf sI sI}", "status", status, "records_per_second",
                                      round((double)records / seconds * 10) / 10,
                                      "states_per_second",
                                      round((double)states / seconds * 10) / 10,
                                      "total_record_count", records, "total_state_count", states));
    }
}

/* A run that failed before it began leaves the state as it was given. */
static json_t *sync_state(const struct run_progress *tracker)
{
    if (!tracker->source_state)
        return json_deep_copy(tracker->request->state);
    return json_pack("{so so so}", "source", json_deep_copy(tracker->source_state), "destination",
                     json_deep_copy(tracker->destination_state) ?: json_object(), "sync_run",
                     json_deep_copy(tracker->sync_run));
}

double run_progress_publish(struct run_progress *tracker)
{
    double now = clock_monotonic(), slowdown = tracker->request->lane ? LANE_SLOWDOWN : 1;

    tracker->state_changed &= tracker->whole_checkpoints;
    if (tracker->progress_changed && now >= tracker->progress_due) {
        derive(tracker, "started");
        tracker->sink->send(tracker->sink->context, "progress", progress_of(tracker, OF_RUN));
        tracker->progress_changed = false;
        tracker->progress_due = now + PROGRESS_INTERVAL * slowdown;
    }
    /* A run of under a second needs no checkpoint, since its `eof` has the state. */
    tracker->checkpoint_due =
        fmax(tracker->checkpoint_due, tracker->started + CHECKPOINT_INTERVAL * slowdown);
    if (tracker->state_changed && now >= tracker->checkpoint_due) {
        derive(tracker, "started");
        tracker->sink->send(tracker->sink->context, "checkpoint", sync_state(tracker));
        tracker->state_changed = false;
        /* Send a large checkpoint less often, as when no state can be deferred. */
        tracker->checkpoint_due =
            now +
            slowdown * CHECKPOINT_INTERVAL *
                (1 +
                 (double)json_object_size(json_object_get(tracker->source_state, "streams")) / 250);
    }
    return fmin(tracker->progress_changed ? tracker->progress_due : INFINITY,
                tracker->state_changed ? tracker->checkpoint_due : INFINITY);
}

bool progress_find_failure(const json_t *progress, struct error *error)
{
    const json_t *owed = json_array_get(json_object_get(progress, "owed"), 0);
    const json_t *first = NULL;
    const char *name, *first_name = NULL;
    json_t *stream;
    size_t count = 0;

    json_object_foreach (json_object_get(progress, "streams"), name, stream)
        if (text_equal(json_text(stream, "status"), "errored") && count++ == 0) {
            first = stream;
            first_name = name;
        }
    if (!count && owed) {
        owed_line_to_error(owed, error);
        error->kind = ERROR_BLOCKED;
        text_copy(error->code, sizeof error->code, "stream_failed");
    }
    if (!count)
        return owed;

    AUTO_FREE char *others = count > 1 ? xasprintf(" (and %zu more)", count - 1) : xstrdup("");

    error_set(error, ERROR_BLOCKED, "stream_failed", "stream \"%s\"%s: %s", first_name, others,
              json_text_or(first, "message", "failed"));
    error_hint(error, "%s", json_text_or(first, "hint", ""));
    return true;
}

json_t *run_progress_eof(struct run_progress *tracker, bool has_more, const char *reason,
                         const struct error *error)
{
    struct error stream_error;
    json_t *progress = progress_of(tracker, OF_RUN);

    if (error)
        reason = "error";
    else if (progress_find_failure(progress, &stream_error) ||
             (tracker->request->fails_with_relist &&
              !relist_result_is_clean(&tracker->request->relist, progress, &stream_error)))
        error = &stream_error;

    const char *status = error ? "failed" : has_more ? "started" : "succeeded";

    derive(tracker, status);
    json_decref(progress);
    return json_pack("{ss sb ss so* so* so so}", "status", status, "has_more", has_more, "reason",
                     reason, "error", error ? error_to_json(error) : NULL, "ending_state",
                     sync_state(tracker), "run_progress", progress_of(tracker, OF_RUN),
                     "request_progress", progress_of(tracker, OF_REQUEST));
}
