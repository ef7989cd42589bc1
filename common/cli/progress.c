#include "common/cli/progress.h"

#include "common/buffer.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <math.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    SAMPLE_SECONDS = 5, /* a rate is measured over one to two of these */
    FIGURES_WIDTH = 49, /* what a stream's line takes beside its name and bar */
    PLAIN_SECONDS = 5,  /* between lines of plain progress */
    NARROWEST_NAME = 12,
    NARROWEST_BAR = 5,
    WIDEST_BAR = 40,
};

struct progress_view {
    FILE *out;
    size_t lines;    /* of the picture on the screen */
    json_t *samples; /* by stream, [older, newer], each {"at", "record_count", "fraction"} */

    bool is_plain;
    char *summary; /* the newest, for a plain view */
    bool is_summary_shown;
    double next_line_at;
};

/* A frame being built. It is written in one call, so that the screen does not flicker. */
struct frame {
    struct buffer text;
    size_t lines;
    int width, name_width, bar_width;
};

struct tally {
    size_t all, loading, done, skipped, failed;
    int64_t rows;
};

struct progress_view *progress_view_new(FILE *out)
{
    if (!isatty(fileno(out)))
        return NULL;

    struct progress_view *view = xmalloc(sizeof *view);

    *view = (struct progress_view){.out = out, .samples = json_object()};
    return view;
}

struct progress_view *progress_view_new_plain(FILE *out)
{
    struct progress_view *view = xmalloc(sizeof *view);

    *view = (struct progress_view){.out = out, .is_plain = true};
    return view;
}

static void show_summary(struct progress_view *view)
{
    if (!view->summary || view->is_summary_shown)
        return;
    fprintf(view->out, "%s\n", view->summary);
    fflush(view->out);
    view->is_summary_shown = true;
    view->next_line_at = clock_monotonic() + PLAIN_SECONDS;
}

void progress_view_free(struct progress_view *view)
{
    if (!view)
        return;
    show_summary(view);
    json_decref(view->samples);
    free(view->summary);
    free(view);
}

static bool has_status(const json_t *stream, const char *status)
{
    return text_equal(json_text(stream, "status"), status);
}

static struct tally tally_streams(json_t *streams)
{
    struct tally tally = {.all = json_object_size(streams)};
    const char *name;
    json_t *stream;

    json_object_foreach (streams, name, stream) {
        tally.rows += json_int_or(stream, "record_count", 0);
        tally.loading += has_status(stream, "started");
        tally.done += has_status(stream, "completed");
        tally.skipped += has_status(stream, "skipped");
        tally.failed += has_status(stream, "errored");
    }
    return tally;
}

char *progress_summary(const json_t *progress)
{
    struct tally tally = tally_streams(json_object_get(progress, "streams"));
    struct buffer line = {0};

    buffer_printf(&line, "%zu of %zu stream%s done", tally.done, tally.all,
                  tally.all == 1 ? "" : "s");
    if (tally.skipped)
        buffer_printf(&line, ", %zu skipped", tally.skipped);
    if (tally.failed)
        buffer_printf(&line, ", %zu failed", tally.failed);
    buffer_printf(&line, "; %s write%s", count_format(tally.rows).text, tally.rows == 1 ? "" : "s");
    return buffer_take(&line);
}

/* Cuts printable text to a width. Beyond ASCII, any character is taken to be a wide one. */
static void cut_to_width(char *text, int width)
{
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;

        width -= byte < 0x80 ? 1 : byte >= 0xC0 ? 2 : 0;
        if (width < 0) {
            *text = '\0';
            return;
        }
    }
}

/* Frees `text`. Cuts it to the width, since a line that wrapped would break the line count. */
static void add_line(struct frame *frame, char *text)
{
    AUTO_FREE char *line = text_printable(text);

    free(text);
    cut_to_width(line, frame->width);
    buffer_printf(&frame->text, "%s\033[K\n", line);
    frame->lines++;
}

/* Records where the stream stands, and returns where it stood a few seconds ago. */
static const json_t *take_sample(json_t *samples, const char *name, const json_t *stream,
                                 double now)
{
    json_t *newer = json_array_get(json_object_get(samples, name), 1);
    double rows = json_number_or(stream, "record_count", 0);
    double age = now - json_number_or(newer, "at", 0);
    bool restarted = !newer || age < 0 || rows < json_number_or(newer, "record_count", 0);
    AUTO_JSON json_t *sample = json_pack("{sf sf sf}", "at", now, "record_count", rows, "fraction",
                                         json_number_or(stream, "fraction", 0));

    if (restarted || age >= SAMPLE_SECONDS)
        json_object_set_new(samples, name, json_pack("[OO]", restarted ? sample : newer, sample));
    return json_array_get(json_object_get(samples, name), 0);
}

static void add_bar(struct frame *frame, const char *name, const json_t *stream,
                    const json_t *earlier, double now)
{
    double fraction = fmin(fmax(json_number_or(stream, "fraction", 0), 0), 1);
    double rows = json_number_or(stream, "record_count", 0);
    double seconds = now - json_number_or(earlier, "at", 0);
    double gained = fraction - json_number_or(earlier, "fraction", 0);
    double rate = seconds > 0 ? (rows - json_number_or(earlier, "record_count", 0)) / seconds
                              : rows / fmax(now, 1);
    struct buffer line = {0};

    buffer_printf(&line, "%-*.*s ", frame->name_width, frame->name_width, name);
    if (frame->bar_width >= NARROWEST_BAR) {
        buffer_add_char(&line, '[');
        for (int i = 0; i < frame->bar_width; i++)
            buffer_add_char(&line, i < (int)(fraction * frame->bar_width) ? '#' : '.');
        buffer_add_text(&line, "] ");
    }
    buffer_printf(&line, "%3d%% %10s writes %7s/s", (int)(fraction * 100),
                  count_format(llround(rows)).text, count_format(llround(rate)).text);
    if (seconds > 0 && gained > 0)
        buffer_printf(&line, " %6s left", duration_format((1 - fraction) * seconds / gained).text);
    add_line(frame, buffer_take(&line));
}

static void choose_widths(struct frame *frame, json_t *streams)
{
    int room = frame->width - FIGURES_WIDTH, longest = 0;
    const char *name;
    json_t *stream;

    json_object_foreach (streams, name, stream)
        if (has_status(stream, "started"))
            longest = MAX(longest, (int)strnlen(name, (size_t)frame->width));
    frame->name_width = MIN(longest, MAX(room * 2 / 3, NARROWEST_NAME));
    frame->bar_width = MIN(room - frame->name_width, WIDEST_BAR);
}

static void add_streams(struct progress_view *view, struct frame *frame, const json_t *progress,
                        size_t room)
{
    json_t *streams = json_object_get(progress, "streams"), *stream;
    struct tally tally = tally_streams(streams);
    double now = json_number_or(progress, "elapsed_ms", 0) / 1000;
    bool crowded = tally.failed + tally.loading > room;
    size_t shown = crowded ? MAX(room, 1) - 1 : room;
    /* When not all fit, failures and bars each get at least half of the lines. */
    size_t bars = MIN(tally.loading, shown - MIN(tally.failed, shown / 2));
    size_t failures = MIN(tally.failed, shown - bars), index = 0;
    const char *name;

    choose_widths(frame, streams);
    json_object_foreach (streams, name, stream)
        if (has_status(stream, "errored") && index++ < failures)
            add_line(frame, xasprintf("%s failed: %s", name,
                                      json_text_or(stream, "message", "no reason given")));
    index = 0;
    json_object_foreach (streams, name, stream) {
        if (!has_status(stream, "started"))
            continue;

        const json_t *earlier = take_sample(view->samples, name, stream, now);

        if (index++ < bars)
            add_bar(frame, name, stream, earlier, now);
    }
    if (crowded && room)
        add_line(frame,
                 xasprintf("... and %zu more", tally.failed - failures + tally.loading - bars));
}

static void add_totals(struct frame *frame, const json_t *progress)
{
    AUTO_FREE char *summary = progress_summary(progress);
    double rate = json_number_value(json_at(progress, "derived.records_per_second"));

    add_line(frame,
             xasprintf("%s in %s, %s/s", summary,
                       duration_format(json_number_or(progress, "elapsed_ms", 0) / 1000).text,
                       count_format(llround(rate)).text));
}

/* Writes `lines` lines of text over the last picture, and erases what is left of that. */
static void replace_picture(struct progress_view *view, const char *text, size_t lines)
{
    AUTO_BUFFER struct buffer output = {0};

    if (view->lines)
        buffer_printf(&output, "\033[%zuA", view->lines);
    buffer_printf(&output, "\r%s\033[J", text);
    fputs(buffer_text(&output), view->out);
    fflush(view->out);
    view->lines = lines;
}

static void draw_plain(struct progress_view *view, const json_t *progress)
{
    if (!json_object_size(json_object_get(progress, "streams")))
        return;

    char *summary = progress_summary(progress);

    view->is_summary_shown &= text_equal(summary, view->summary);
    free(view->summary);
    view->summary = summary;
    if (clock_monotonic() >= view->next_line_at)
        show_summary(view);
}

void progress_view_draw(struct progress_view *view, const json_t *progress)
{
    if (view && view->is_plain)
        draw_plain(view, progress);
    if (!view || view->is_plain)
        return;

    const char *title = json_text(progress, "title");
    struct winsize size = {0};

    ioctl(fileno(view->out), TIOCGWINSZ, &size);
    /* The last column and row stay free: writing there would wrap or scroll. */
    struct frame frame = {.width = (size.ws_col ? size.ws_col : 80) - 1};
    size_t height = (size.ws_row ? size.ws_row : 24) - 1;

    if (title)
        add_line(&frame, xstrdup(title));
    if (json_object_size(json_object_get(progress, "streams")) && height > frame.lines) {
        add_streams(view, &frame, progress, height - frame.lines - 1);
        add_totals(&frame, progress);
    }
    replace_picture(view, buffer_text(&frame.text), frame.lines);
    buffer_free(&frame.text);
}

void progress_view_clear(struct progress_view *view)
{
    if (view)
        view->is_summary_shown = true;
    if (view && view->lines)
        replace_picture(view, "", 0);
}

int64_t progress_differences(const json_t *job)
{
    int64_t count = 0;
    const char *name;
    json_t *stream;

    json_object_foreach (json_object_get(job, "streams"), name, stream)
        count += json_int_or(stream, "remaining", 0);
    return count;
}

bool progress_has_no_differences(const json_t *job, struct error *error)
{
    int64_t count = progress_differences(job);

    if (!count)
        return true;
    error_set(error, ERROR_BLOCKED, "differences", "%s %s from Stripe", count_format(count).text,
              count == 1 ? "row differs" : "rows differ");
    return error_hint(error, "run it again with --repair");
}
