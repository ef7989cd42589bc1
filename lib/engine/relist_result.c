#include "engine/relist_result.h"

#include "common/cli/progress.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

static bool has_status(const json_t *stream, const char *status)
{
    return text_equal(json_text(stream, "status"), status);
}

static bool fail_unread(const char *name, const json_t *streams, struct error *error)
{
    return error_set(error, ERROR_BLOCKED, "stream_failed", "stream \"%s\": %s", name,
                     json_text_or(json_object_get(streams, name), "message", "it was not read"));
}

bool relist_result_is_whole(const struct relist_request *relist, const json_t *progress,
                            struct error *error)
{
    json_t *streams = json_at(progress, "source.job.streams"), *stream, *each;
    const json_t *synced = json_object_get(progress, "streams");
    const char *name, *skipped = NULL;
    bool read_any = false;
    size_t i;

    json_array_foreach (relist->streams, i, each)
        if (!has_status(json_object_get(streams, json_string_value(each)), "completed"))
            return fail_unread(json_string_value(each), streams, error);
    json_object_foreach (streams, name, stream) {
        if (has_status(stream, "completed"))
            read_any = true;
        else if (has_status(stream, "skipped") &&
                 has_status(json_object_get(synced, name), "skipped"))
            skipped = name;
        else
            return fail_unread(name, streams, error);
    }
    return !skipped || read_any || fail_unread(skipped, streams, error);
}

void relist_result_add_owed_rows(const struct relist_request *relist, json_t *progress,
                                 const json_t *owed_rows)
{
    /* A verify counts such rows as differences. */
    for (size_t i = 0; !relist->compares && i < json_array_size(owed_rows); i++) {
        const json_t *line = json_array_get(owed_rows, i);
        json_t *stream = json_object_get(json_at(progress, "source.job.streams"),
                                         json_text_or(line, "stream", ""));
        struct error cause;

        if (!has_status(stream, "completed"))
            continue;
        owed_line_to_error(line, &cause);
        json_object_update_new(stream,
                               json_pack("{ss ss}", "status", "errored", "message", cause.message));
    }
}

bool relist_result_is_clean(const struct relist_request *relist, const json_t *progress,
                            struct error *error)
{
    const json_t *job = json_at(progress, "source.job");

    if (!job)
        return error_set(error, ERROR_BLOCKED, "not_compared",
                         "the source did not list its objects again, so nothing was compared");
    if (!json_flag_or(job, "done", false))
        return error_set(error, ERROR_BLOCKED, "not_compared",
                         "the run ended before everything was compared");
    return relist_result_is_whole(relist, progress, error) &&
           progress_has_no_differences(job, error);
}
