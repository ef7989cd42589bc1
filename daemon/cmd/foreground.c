#include "cmd/foreground.h"

#include "common/cli/progress.h"
#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/pipeline.h"

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

struct foreground {
    bool for_people;
    struct progress_view *view;
    struct rate_limiter *limiter;
    const json_t *pipeline; /* of foreground_run, or NULL */
    pthread_t signal_thread;

    pthread_mutex_t lock;
    pthread_cond_t signalled;
    struct run *run; /* the one that a signal stops; or NULL */
    int signal;      /* the first that came; or 0 */
};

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

static void show(struct foreground *foreground, const char *type, const json_t *payload)
{
    const char *message = json_text(payload, "message");

    if (text_equal(type, "progress") || text_equal(type, "eof")) {
        const json_t *final = json_object_get(payload, "run_progress");

        progress_view_draw(foreground->view, final ? final : payload);
        if (foreground->for_people && json_is_true(json_at(final, "source.job.done")))
            print_findings(json_at(final, "source.job"));
    } else if (foreground->for_people && text_equal(type, "connection_status")) {
        printf("%s: %s\n", json_text(payload, "side"), json_text(payload, "status"));
    } else if (foreground->for_people && message &&
               !text_equal(json_text(payload, "level"), "debug")) {
        AUTO_FREE char *printable = text_printable(message);

        progress_view_clear(foreground->view);
        fprintf(stderr, "%s: %s\n", json_text_or(payload, "level", "info"), printable);
    }
}

void foreground_print_line(const char *type, json_t *payload)
{
    AUTO_JSON json_t *message = json_pack("{ss sO}", "type", type, type, payload);
    AUTO_FREE char *line = json_ascii(message);

    puts(line);
    fflush(stdout);
}

void foreground_print(void *context, const char *type, json_t *payload)
{
    struct foreground *foreground = context;

    show(foreground, type, payload);
    if (!foreground->for_people)
        foreground_print_line(type, payload);
    json_decref(payload);
}

/* A connector's new config holds its secrets. */
static void print_without_secrets(void *context, const char *type, json_t *payload)
{
    const struct foreground *foreground = context;

    if (text_equal(type, "control")) {
        AUTO_JSON json_t *control = payload;

        payload = control_redact(control, foreground->pipeline);
    }
    foreground_print(context, type, payload);
}

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1); /* from the main thread: the run is over */
    return signals;
}

/* The first signal stops the run at its next checkpoint, and the second at once. */
static void *await_signals(void *argument)
{
    struct foreground *foreground = argument;
    sigset_t signals = stop_signals();
    int number;

    while (sigwait(&signals, &number) == 0 && number != SIGUSR1) {
        if (foreground->signal)
            _exit(128 + number);
        pthread_mutex_lock(&foreground->lock);
        foreground->signal = number;
        if (foreground->run)
            run_stop(foreground->run);
        pthread_cond_signal(&foreground->signalled);
        pthread_mutex_unlock(&foreground->lock);
    }
    return NULL;
}

struct foreground *foreground_new(struct error *error)
{
    struct rate_limiter *limiter = rate_limiter_new(error);
    sigset_t signals = stop_signals();

    if (!limiter)
        return NULL;

    struct foreground *foreground = xmalloc(sizeof *foreground);

    *foreground = (struct foreground){.for_people = isatty(STDOUT_FILENO),
                                      .limiter = limiter,
                                      .lock = PTHREAD_MUTEX_INITIALIZER,
                                      .signalled = PTHREAD_COND_INITIALIZER};
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    errno = pthread_create(&foreground->signal_thread, NULL, await_signals, foreground);
    if (errno) {
        error_set(error, ERROR_TRANSIENT, "system", "cannot start a thread: %m");
        rate_limiter_free(limiter);
        free(foreground);
        return NULL;
    }
    foreground->view = progress_view_new(stderr);
    return foreground;
}

void foreground_free(struct foreground *foreground)
{
    if (!foreground)
        return;
    pthread_kill(foreground->signal_thread, SIGUSR1);
    pthread_join(foreground->signal_thread, NULL);
    progress_view_free(foreground->view);
    rate_limiter_free(foreground->limiter);
    free(foreground);
}

struct rate_limiter *foreground_limiter(const struct foreground *foreground)
{
    return foreground->limiter;
}

/* Returns the signal that has come, or 0. */
static int expose_to_signals(struct foreground *foreground, struct run *run)
{
    pthread_mutex_lock(&foreground->lock);

    int number = foreground->signal;

    foreground->run = run;
    pthread_mutex_unlock(&foreground->lock);
    return number;
}

json_t *foreground_execute(struct foreground *foreground, struct run *run)
{
    if (expose_to_signals(foreground, run))
        run_stop(run);

    json_t *eof = run_execute(run);

    expose_to_signals(foreground, NULL);
    return eof;
}

bool foreground_rest(struct foreground *foreground, double seconds)
{
    double until = clock_monotonic() + seconds;
    struct timespec deadline = {(time_t)until, (long)(fmod(until, 1) * 1e9)};

    pthread_mutex_lock(&foreground->lock);
    while (!foreground->signal && pthread_cond_clockwait(&foreground->signalled, &foreground->lock,
                                                         CLOCK_MONOTONIC, &deadline) == 0)
        continue;

    bool undisturbed = !foreground->signal;

    pthread_mutex_unlock(&foreground->lock);
    return undisturbed;
}

int foreground_report(const json_t *eof)
{
    struct error error;

    if (!json_object_get(eof, "error"))
        return 0;
    error_from_json(&error, json_object_get(eof, "error"));
    return error_report(&error);
}

int foreground_finish(struct foreground *foreground, json_t *eof, bool is_done)
{
    int number = expose_to_signals(foreground, NULL);

    foreground_print(foreground, "eof", json_incref(eof));
    foreground_free(foreground);

    int status = foreground_report(eof);

    return !status && number && !is_done ? 128 + number : status;
}

int foreground_run(json_t *request)
{
    struct error error;
    struct foreground *foreground = foreground_new(&error);

    if (!foreground)
        return error_report(&error);

    foreground->pipeline = json_object_get(request, "pipeline");

    struct run *run =
        run_new(request, foreground->limiter, &(struct sink){print_without_secrets, foreground});
    AUTO_JSON json_t *eof = foreground_execute(foreground, run);

    run_free(run);
    return foreground_finish(foreground, eof, !json_flag_or(eof, "has_more", false));
}
