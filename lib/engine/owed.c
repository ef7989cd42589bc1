#include "engine/owed.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <math.h>
#include <sys/param.h>

/* Clocks are read in whole seconds, so a pause of two lasts at least one. */
enum { SHORTEST_PAUSE = 2 };

int64_t owed_pause(int64_t age, int64_t longest)
{
    return MIN(MAX(age, SHORTEST_PAUSE), longest);
}

json_t *owed_to_json(const struct owed *owed)
{
    return json_pack("{ss? so so sI ss ss ss? so}", "stream", owed->stream, "account_id",
                     json_lossy_string(owed->account_id), "what", json_lossy_string(owed->what),
                     "count", (json_int_t)owed->count, "since", time_format(owed->since).text,
                     "retry_at", time_format(owed->retry_at).text, "synced_through",
                     owed->through ? time_format(owed->through).text : NULL, "error",
                     error_show(owed->error));
}

double owed_due_in(const json_t *lines)
{
    double due = INFINITY;

    for (size_t i = 0; i < json_array_size(lines); i++)
        due = fmin(due, (double)json_time_or(json_array_get(lines, i), "retry_at", 0));
    return fmax(due - (double)clock_wall_ms() / 1000, 0.25);
}

void owed_line_to_error(const json_t *line, struct error *error)
{
    long long others = json_int_or(line, "count", 1) - 1;
    AUTO_FREE char *more = others > 0 ? xasprintf(" and %lld more", others) : xstrdup("");

    error_from_json(error, json_object_get(line, "error"));
    error_prefix(error, "%s%s, in %s", json_text_or(line, "what", ""), more,
                 json_text_or(line, "account_id", ""));
}

static void hold_back(json_t *figures, const json_t *line)
{
    if (json_time_or(line, "synced_through", 0) < json_time_or(figures, "synced_through", 0))
        json_object_set_new(figures, "synced_through",
                            json_deep_copy(json_object_get(line, "synced_through")));
}

static void fail_stream(json_t *stream, const json_t *line)
{
    struct error error;

    if (text_equal(json_text(stream, "status"), "errored"))
        return;
    owed_line_to_error(line, &error);
    json_object_del(stream, "hint");
    json_object_update_new(stream,
                           json_pack("{ss ss ss*}", "status", "errored", "message", error.message,
                                     "hint", *error.hint ? error.hint : NULL));
}

void owed_add_to_progress(json_t *progress, const json_t *lines)
{
    json_t *line, *stream;
    const char *name;
    size_t i;

    if (!json_object_get(progress, "owed"))
        json_object_set_new(progress, "owed", json_array());
    json_array_foreach (lines, i, line) {
        const char *own = json_text(line, "stream");

        json_array_append_new(json_object_get(progress, "owed"), json_deep_copy(line));
        hold_back(json_object_get(progress, "source"), line);
        json_object_foreach (json_object_get(progress, "streams"), name, stream) {
            if (!own || text_equal(name, own))
                hold_back(stream, line);
            if (text_equal(name, own))
                fail_stream(stream, line);
        }
    }
}
