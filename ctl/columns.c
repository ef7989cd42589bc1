#include "ctl/columns.h"

#include "common/text.h"

static const char *pending_change(const json_t *pipeline)
{
    const char *status = json_text(pipeline, "status");
    const char *desired = json_text(pipeline, "desired_status");

    if (text_equal(desired, "paused") && !text_equal(status, "paused"))
        return " (pausing)";
    if (text_equal(desired, "active") && text_equal(status, "paused"))
        return " (starting)";
    if (json_text(pipeline, "failing_since") && !text_equal(status, "error") &&
        !text_equal(status, "paused"))
        return " (retrying)";
    return "";
}

char *format_pipeline_status(const json_t *pipeline)
{
    return xasprintf("%s%s", json_text_or(pipeline, "status", "unknown"), pending_change(pipeline));
}

char *format_config(const json_t *holder)
{
    return format_pairs(typed_config(holder));
}

json_t *stream_rows(const json_t *holder)
{
    json_t *rows = json_array(), *stream;
    const char *name;

    json_object_foreach (json_object_get(holder, "streams"), name, stream) {
        json_t *row = json_pack("{ss}", "name", name);

        json_object_update_missing(row, stream);
        json_array_append_new(rows, row);
    }
    return rows;
}

char *format_drift(const json_t *drift)
{
    int64_t rows = json_int_or(drift, "rows", 0);
    AUTO_FREE char *found = format_relative(json_at(drift, "found_at"));

    if (!rows)
        return NULL;
    return xasprintf("%s %s from Stripe, found %s", count_format(rows).text,
                     rows == 1 ? "row differs" : "rows differ", found ? found : "earlier");
}

static char *format_stream_count(const json_t *pipeline)
{
    json_t *streams = json_object_get(pipeline, "streams"), *stream;
    size_t count = 0, i;

    if (!json_array_size(streams))
        return xstrdup("default");
    if (json_flag_or(pipeline, "default_streams", false))
        return xstrdup("default, adjusted");
    json_array_foreach (streams, i, stream)
        count += json_flag_or(stream, "enabled", true);
    return xasprintf("%zu", count);
}

const struct column pipeline_columns[] = {
    {"ID", "id", format_plain},
    {"STATUS", NULL, format_pipeline_status},
    {"DESTINATION", "destination.type", format_plain},
    {"STREAMS", NULL, format_stream_count},
    {"SYNCED", "synced_through", format_relative},
    {"CREATED", "created_at", format_relative},
    {"LABELS", "labels", format_pairs},
    {0},
};

const struct column history_columns[] = {
    {"WHEN", "at", format_relative},
    {"EVENT", "event", format_plain},
    {"FROM", "from", format_plain},
    {"TO", "to", format_plain},
    {"BY", "actor", format_plain},
    {"DETAIL", "detail", format_plain},
    {0},
};
