/* Progress bars, drawn on a real pseudo-terminal. */
#include "common/buffer.h"
#include "common/cli/progress.h"
#include "common/json.h"
#include "tests/unit/unit.h"

#include <pty.h>
#include <string.h>
#include <unistd.h>

struct terminal {
    int reader;
    FILE *writer;
    struct progress_view *view;
    struct buffer output;
};

static struct terminal terminal_open(unsigned short rows, unsigned short columns)
{
    struct terminal terminal = {0};
    struct winsize size = {.ws_row = rows, .ws_col = columns};
    int writer;

    assert_int_equal(openpty(&terminal.reader, &writer, NULL, NULL, &size), 0);
    terminal.writer = must_allocate(fdopen(writer, "w"));
    terminal.view = must_allocate(progress_view_new(terminal.writer));
    return terminal;
}

static void terminal_close(struct terminal *terminal)
{
    progress_view_free(terminal->view);
    fclose(terminal->writer);
    close(terminal->reader);
    buffer_free(&terminal->output);
}

/* What has been written since the last call. */
static const char *terminal_read(struct terminal *terminal)
{
    char character = 0;

    buffer_truncate(&terminal->output, 0);
    fputs("\a", terminal->writer);
    fflush(terminal->writer);
    while (read(terminal->reader, &character, 1) == 1 && character != '\a')
        buffer_add_char(&terminal->output, character);
    return buffer_text(&terminal->output);
}

static void set_stream(json_t *progress, const char *name, const char *status, int rows,
                       double fraction)
{
    json_object_set_new(json_child(progress, "streams"), name,
                        json_pack("{ss si sf ss}", "status", status, "record_count", rows,
                                  "fraction", fraction, "message", "no\n\033[31mentry"));
}

static const char *draw_at(struct terminal *terminal, json_t *progress, int seconds)
{
    json_object_set_new(progress, "elapsed_ms", json_integer(seconds * 1000));
    progress_view_draw(terminal->view, progress);
    return terminal_read(terminal);
}

static void a_file_gets_no_view(void **state)
{
    FILE *file = must_allocate(tmpfile());

    (void)state;
    assert_null(progress_view_new(file));
    progress_view_draw(NULL, NULL);
    progress_view_clear(NULL);
    progress_view_free(NULL);
    fclose(file);
}

static void a_resumed_load_is_timed_by_what_it_gains(void **state)
{
    struct terminal terminal = terminal_open(24, 80);
    AUTO_JSON json_t *progress = json_object();

    (void)state;
    set_stream(progress, "charge", "started", 5000, 0.5);
    assert_null(strstr(draw_at(&terminal, progress, 1), "left"));
    set_stream(progress, "charge", "started", 7500, 0.75);

    const char *picture = draw_at(&terminal, progress, 3);

    assert_non_null(strstr(picture, "charge [##################......]  75%"));
    assert_non_null(strstr(picture, "7,500 writes   1,250/s     2s left"));
    terminal_close(&terminal);
}

static void ended_streams_are_summed_up_and_failures_shown(void **state)
{
    struct terminal terminal = terminal_open(24, 80);
    AUTO_JSON json_t *progress = json_object();

    (void)state;
    set_stream(progress, "customer", "completed", 1200, 1);
    set_stream(progress, "coupon", "completed", 0, 1);
    set_stream(progress, "topup", "skipped", 0, 0);
    set_stream(progress, "charge", "errored", 0, 0);

    const char *picture = draw_at(&terminal, progress, 1);

    assert_non_null(strstr(picture, "charge failed: no ?[31mentry"));
    assert_non_null(strstr(picture, "2 of 4 streams done, 1 skipped, 1 failed; 1,200"));
    assert_null(strstr(picture, "customer"));
    assert_memory_equal(draw_at(&terminal, progress, 2), "\033[2A", 4);
    progress_view_clear(terminal.view);
    assert_string_equal(terminal_read(&terminal), "\033[2A\r\033[J");
    progress_view_clear(terminal.view);
    assert_string_equal(terminal_read(&terminal), "");
    terminal_close(&terminal);
}

static void many_streams_fit_any_terminal(void **state)
{
    static const unsigned short sizes[][2] = {{24, 80}, {2, 10}, {3, 1}, {4, 40}, {12, 200}};
    AUTO_JSON json_t *progress = json_pack("{ss}", "title", "billing: backfill");

    (void)state;
    for (int i = 0; i < 140; i++) {
        AUTO_FREE char *name = xasprintf("stream_%0*d", i % 60, i);

        set_stream(progress, name, i % 3 ? "started" : "errored", i * 100003, i / 100.0);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct terminal terminal = terminal_open(sizes[i][0], sizes[i][1]);
        const char *line = draw_at(&terminal, progress, 1) + 1;
        int lines = 0;

        for (const char *end; (end = strchr(line, '\n')); line = end + 1, lines++)
            assert_in_range(strcspn(line, "\033"), 0, sizes[i][1] - 1);
        assert_int_equal(lines, sizes[i][0] - 1);
        terminal_close(&terminal);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_gets_no_view),
        cmocka_unit_test(a_resumed_load_is_timed_by_what_it_gains),
        cmocka_unit_test(ended_streams_are_summed_up_and_failures_shown),
        cmocka_unit_test(many_streams_fit_any_terminal),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
