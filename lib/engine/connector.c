#include "engine/connector.h"

#include "common/buffer.h"
#include "common/json.h"

const char *side_name(enum side side)
{
    return side == SIDE_SOURCE ? "source" : "destination";
}

json_t *pipeline_config(const json_t *pipeline, enum side side)
{
    const json_t *end = json_object_get(pipeline, side_name(side));

    return json_object_get(end, json_text_or(end, "type", ""));
}

void sink_log(const struct sink *sink, enum log_level level, const char *format, ...)
{
    FORMAT_ARGUMENTS(message, format);
    sink->send(sink->context, "log",
               json_pack("{ss so}", "level", log_level_name(level), "message",
                         json_lossy_string(message.data)));
}

void sink_warn(const struct sink *sink, const struct error *warning)
{
    AUTO_FREE char *line =
        xasprintf("%s%s%s", warning->message, *warning->hint ? "; " : "", warning->hint);

    sink->send(sink->context, "log",
               json_pack("{ss so so}", "level", log_level_name(LOG_WARN), "message",
                         json_lossy_string(line), "data", error_show(warning)));
}
