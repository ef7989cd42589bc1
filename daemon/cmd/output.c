#include "cmd/output.h"

#include "common/cli/progress.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <stdio.h>
#include <unistd.h>

enum { QUIET_SECONDS = 5 * MINUTE }; /* between lines of progress that say nothing new */

struct output {
    bool for_people, only_news;
    struct progress_view *view;
    uint64_t shown_digest; /* of the last progress that was printed */
    double shown_at;
};

struct output *output_new(bool only_news, bool is_plain)
{
    struct output *output = xmalloc(sizeof *output);

    *output = (struct output){.for_people = isatty(STDOUT_FILENO),
                              .only_news = only_news,
                              .view = is_plain ? progress_view_new_plain(stderr)
                                               : progress_view_new(stderr)};
    return output;
}

void output_free(struct output *output)
{
    if (output)
        progress_view_free(output->view);
    free(output);
}

/* A line for each stream of a verify that had differences, and one for the whole. */
static void print_findings(const json_t *job)
{
    static const char *const kinds[] = {"missing", "different", "extra"};
    int64_t checked = 0;
    const char *name;
    json_t *stream;

    json_object_foreach (json_object_get(job, "streams"), name, stream) {
        checked += json_int_or(stream, "checked", 0);
        for (size_t k = 0; k < COUNT_OF(kinds); k++) {
            const json_t *ids = json_object_get(json_object_get(stream, "samples"), kinds[k]);
            AUTO_FREE char *first = json_array_size(ids)
                                        ? text_printable(json_string_value(json_array_get(ids, 0)))
                                        : NULL;

            if (first)
                printf("%s: %s %s, such as %s\n", name,
                       count_format(json_int_or(stream, kinds[k], 0)).text, kinds[k], first);
        }
    }
    printf("objects compared: %s; differences left: %s\n", count_format(checked).text,
           count_format(progress_differences(job)).text);
}

static void show(struct output *output, const char *type, const json_t *payload)
{
    const char *message = json_text(payload, "message");

    if (text_equal(type, "progress") || text_equal(type, "eof")) {
        const json_t *final = json_object_get(payload, "run_progress");

        progress_view_draw(output->view, final ? final : payload);
        if (output->for_people && json_is_true(json_at(final, "source.job.done")))
            print_findings(json_at(final, "source.job"));
    } else if (output->for_people && text_equal(type, "connection_status")) {
        printf("%s: %s\n", json_text(payload, "side"), json_text(payload, "status"));
    } else if (output->for_people && message && !text_equal(json_text(payload, "level"), "debug")) {
        AUTO_FREE char *printable = text_printable(message);

        progress_view_clear(output->view);
        fprintf(stderr, "%s: %s\n", json_text_or(payload, "level", "info"), printable);
    }
}

void output_line(const char *type, json_t *payload)
{
    AUTO_JSON json_t *message = json_pack("{ss sO}", "type", type, type, payload);
    AUTO_FREE char *line = json_ascii(message);

    puts(line);
    fflush(stdout);
}

/* Of all in a progress message that does not change by itself. */
static uint64_t digest_of(const json_t *progress)
{
    uint64_t digest =
        text_hash(json_array_size(json_object_get(progress, "owed")),
                  json_text_or(json_object_get(progress, "source"), "waiting_on", ""));
    const char *name;
    json_t *stream;

    digest = text_hash(digest + json_is_true(json_at(progress, "source.loaded")),
                       json_text_or(json_at(progress, "source.warning"), "code", ""));
    json_object_foreach (json_object_get(progress, "streams"), name, stream)
        digest = text_hash(digest + (uint64_t)json_int_or(stream, "record_count", 0),
                           json_text_or(stream, "status", ""));
    return digest;
}

static bool is_news(struct output *output, const char *type, const json_t *payload)
{
    /* Each poll moves the global state, which the destination keeps and `eof` gives. */
    if (text_equal(type, "source_state"))
        return !text_equal(json_text(payload, "state_type"), "global");
    if (!text_equal(type, "progress"))
        return true;

    uint64_t digest = digest_of(payload);

    if (digest == output->shown_digest && clock_monotonic() < output->shown_at + QUIET_SECONDS)
        return false;
    output->shown_digest = digest;
    output->shown_at = clock_monotonic();
    return true;
}

void output_message(struct output *output, const char *type, json_t *payload)
{
    if (output->only_news && !is_news(output, type, payload))
        return;
    show(output, type, payload);
    if (!output->for_people)
        output_line(type, payload);
}

void output_send(void *output, const char *type, json_t *payload)
{
    output_message(output, type, payload);
    json_decref(payload);
}

void output_add_warning(const char *type, json_t *payload, const struct error *warning)
{
    json_t *source = json_at(payload, text_equal(type, "eof") ? "run_progress.source" : "source");

    if (warning && !json_is_object(json_object_get(source, "warning")))
        json_object_set_new(source, "warning", error_show(warning));
}

void output_add_failure(json_t *eof, const struct error *failure)
{
    json_object_update_new(eof, json_pack("{ss ss so}", "status", "failed", "reason", "error",
                                          "error", error_to_json(failure)));
}

int output_exit_status(const json_t *eof)
{
    struct error error;

    if (!json_object_get(eof, "error"))
        return 0;
    error_from_json(&error, json_object_get(eof, "error"));
    return error_report(&error);
}
