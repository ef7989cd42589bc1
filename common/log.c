#include "common/log.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"

#include <stdio.h>
#include <strings.h>

static const char *const level_names[] = {"debug", "info", "warn", "error"};
static enum log_level lowest_level = LOG_INFO;

const char *log_level_name(enum log_level level)
{
    return level_names[level];
}

bool log_level_parse(const char *name, enum log_level *level)
{
    for (size_t i = 0; name && i < COUNT_OF(level_names); i++)
        if (strcasecmp(name, level_names[i]) == 0) {
            *level = (enum log_level)i;
            return true;
        }
    return false;
}

void log_set_level(enum log_level level)
{
    lowest_level = level;
}

void log_write(enum log_level level, json_t *fields, const char *format, ...)
{
    AUTO_JSON json_t *extra = fields;

    if (level < lowest_level)
        return;

    FORMAT_ARGUMENTS(message, format);

    AUTO_JSON json_t *entry =
        json_pack("{ss ss so}", "time", time_format_ms(clock_wall_ms()).text, "level",
                  level_names[level], "message", json_lossy_string(message.data));

    json_object_update_missing(entry, extra);

    AUTO_FREE char *line = json_ascii(entry);

    fprintf(stderr, "%s\n", line);
}

void log_error(enum log_level level, const char *pipeline_id, const char *context,
               const struct error *error)
{
    log_write(
        level,
        json_pack("{ss* ss*}", "pipeline", pipeline_id, "hint", *error->hint ? error->hint : NULL),
        "%s%s%s", context ? context : "", context ? ": " : "", error->message);
}
