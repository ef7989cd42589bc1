/* `export`: writes the destination's tables and their changes as files; see export/stream.h. */
#include "engine/operations.h"

#include "common/json.h"
#include "common/text.h"
#include "export/folder.h"
#include "export/s3.h"
#include "export/state.h"
#include "export/stream.h"

struct totals {
    int64_t lines, parts, streams, snapshots, parts_removed;
    json_t *loading; /* the names of those streams */
    json_t *by_stream;
};

static bool is_stopping(void *queue)
{
    return record_queue_is_stopping(queue);
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* A pipeline with no id and no account may have found another tenant's copy. Its key tells. */
static bool is_surely_ours(const struct operation_context *context,
                           struct destination_request request, const struct feed *feed)
{
    const struct source *source = context->source;
    struct error ignored;

    if (!request.owner.is_unnamed || *request.owner.account_id || !source->had_same_key)
        return true;
    request.owner.account_id = feed->account_id;

    AUTO_JSON json_t *sample = context->destination->sample(&request, &ignored);

    return source->had_same_key(pipeline_config(context->pipeline, SIDE_SOURCE),
                                json_object_get(sample, "checkpoint"));
}

/* The source is asked for its account only if the destination cannot tell. */
static struct feed *open_feed(struct operation_context *context, struct error *error)
{
    const struct destination *destination = context->destination;

    if (!destination->open_feed) {
        error_invalid(error, "destination.type", "%s has no change feed, which an export needs",
                      destination->connector.type);
        return NULL;
    }

    struct destination_request request = operation_destination_request(context);
    struct feed *feed = destination->open_feed(&request, error);

    if (feed ? is_surely_ours(context, request, feed)
             : !text_equal(error->code, "several_accounts"))
        return feed;
    if (feed)
        feed->methods->close(feed);
    if (!operation_identify(context, error)) {
        error_prefix(
            error,
            "the destination does not record this pipeline's account, so syncd asked the source");
        return NULL;
    }
    request = operation_destination_request(context);
    return destination->open_feed(&request, error);
}

static void count_stream(const struct sink *sink, const char *name,
                         const struct stream_result *result, struct totals *totals)
{
    totals->lines += result->lines;
    totals->parts += result->parts;
    totals->streams += result->parts > 0;
    totals->snapshots += result->snapshot_reason != NULL;
    totals->parts_removed += result->parts_removed;
    if (result->is_loading)
        json_array_append_new(totals->loading, json_string(name));
    if (result->parts)
        json_object_set_new(totals->by_stream, name,
                            json_pack("{sI sI ss*}", "lines", (json_int_t)result->lines, "parts",
                                      (json_int_t)result->parts, "snapshot",
                                      result->snapshot_reason));
    if (result->snapshot_reason)
        sink_log(sink, LOG_INFO, "exported \"%s\" whole, since %s", name, result->snapshot_reason);
}

static void report(const struct sink *sink, const struct totals *totals)
{
    AUTO_BUFFER struct buffer text = {0};
    size_t loading = json_array_size(totals->loading);

    if (totals->parts)
        buffer_printf(&text, "wrote %s line%s of %s stream%s", count_format(totals->lines).text,
                      plural(totals->lines), count_format(totals->streams).text,
                      plural(totals->streams));
    else
        buffer_add_text(&text, "wrote nothing");
    if (totals->snapshots)
        buffer_printf(&text, ", with %s snapshot%s", count_format(totals->snapshots).text,
                      plural(totals->snapshots));
    if (totals->parts_removed)
        buffer_printf(&text, "; removed %s part%s with redacted data",
                      count_format(totals->parts_removed).text, plural(totals->parts_removed));
    for (size_t i = 0; i < loading && i < 5; i++)
        buffer_printf(&text, "%s%s", i ? ", " : "; still loading, and so incomplete: ",
                      json_string_value(json_array_get(totals->loading, i)));
    if (loading > 5)
        buffer_printf(&text, " and %zu more", loading - 5);
    sink->send(sink->context, "export",
               json_pack("{ss ss sO sO}", "level", loading ? "warn" : "info", "message", text.data,
                         "streams", totals->by_stream, "loading", totals->loading));
}

static bool fail_as_uncovered(struct error *error)
{
    error_set(error, ERROR_BLOCKED, "not_synced", "it has not been synced with `changes` on");
    return error_hint(error, "sync the pipeline, and then export again");
}

/* Whether the other streams can still be exported. */
static bool is_of_one_stream(const struct error *error)
{
    static const char *const codes[] = {"not_synced", "foreign_parts", "damaged", "lock_timeout",
                                        "permission_denied"};

    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (text_equal(error->code, codes[i]))
            return true;
    return false;
}

static bool export_streams(const struct operation_context *context, const struct exporter *exporter,
                           struct error *error)
{
    const struct catalog *catalog = context->catalog;
    const json_t *wanted = context->request->export_streams;
    AUTO_JSON json_t *loading = json_array();
    AUTO_JSON json_t *by_stream = json_object();
    struct totals totals = {.loading = loading, .by_stream = by_stream};
    bool ok = true;

    for (size_t i = 0; i < catalog->count; i++) {
        const char *name = catalog->streams[i].name;
        struct stream_result result;
        struct error failure;

        if (wanted && !json_contains_text(wanted, name))
            continue;
        if (export_stream(exporter, name, &result, &failure) &&
            (result.is_covered || fail_as_uncovered(&failure))) {
            count_stream(context->sink, name, &result, &totals);
            continue;
        }
        error_prefix(&failure, "stream \"%s\"", name);
        if (!ok)
            sink_log(context->sink, LOG_ERROR, "%s", error->message);
        *error = failure;
        ok = false;
        if (!is_of_one_stream(error))
            break;
    }
    report(context->sink, &totals);
    return ok;
}

bool operation_export(struct operation_context *context, struct error *error)
{
    const struct run_request *request = context->request;
    struct exporter exporter = {.feed = open_feed(context, error),
                                .stop = {is_stopping, context->queue}};

    if (!exporter.feed)
        return false;
    exporter.target = text_starts_with(request->export_to, S3_SCHEME)
                          ? s3_open(request->export_to, exporter.stop, error)
                          : folder_open(request->export_to, exporter.stop, error);

    bool ok = exporter.target && export_claim_target(exporter.target, exporter.feed, error) &&
              export_streams(context, &exporter, error);

    if (exporter.target)
        exporter.target->close(exporter.target);
    exporter.feed->methods->close(exporter.feed);
    return ok;
}
