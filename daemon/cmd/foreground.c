#include "cmd/foreground.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/secrets.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

struct foreground {
    struct output *output;
    struct driver *driver;
    pthread_t signal_thread;
    atomic_int signal; /* the first that came; or 0 */
};

static sigset_t stop_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1); /* from the main thread: the command is over */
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
        foreground->signal = number;
        driver_stop(foreground->driver);
    }
    return NULL;
}

struct foreground *foreground_new(struct output *output, struct driver_observer observer,
                                  struct error *error)
{
    struct driver *driver = driver_new(observer, error);
    sigset_t signals = stop_signals();

    if (!driver)
        return NULL;

    struct foreground *foreground = xmalloc(sizeof *foreground);

    *foreground = (struct foreground){.output = output, .driver = driver};
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    errno = pthread_create(&foreground->signal_thread, NULL, await_signals, foreground);
    if (errno) {
        error_set(error, ERROR_TRANSIENT, "system", "cannot start a thread: %m");
        driver_free(driver);
        free(foreground);
        return NULL;
    }
    return foreground;
}

void foreground_free(struct foreground *foreground)
{
    if (!foreground)
        return;
    pthread_kill(foreground->signal_thread, SIGUSR1);
    pthread_join(foreground->signal_thread, NULL);
    driver_free(foreground->driver);
    free(foreground);
}

struct driver *foreground_driver(const struct foreground *foreground)
{
    return foreground->driver;
}

int foreground_finish(struct foreground *foreground, json_t *eof, bool is_done)
{
    int number = foreground->signal;

    output_message(foreground->output, "eof", eof);

    int status = output_exit_status(eof);

    return !status && number && !is_done ? 128 + number : status;
}

struct printer {
    struct output *output;
    const json_t *pipeline;
};

/* A connector's new config holds its secrets. */
static void print_redacted(void *context, const struct run_report *report, const char *type,
                           json_t *payload)
{
    const struct printer *printer = context;
    AUTO_JSON json_t *shown = text_equal(type, "control")
                                  ? control_redact(payload, printer->pipeline)
                                  : json_incref(payload);

    (void)report;
    output_message(printer->output, type, shown);
}

int foreground_run(const struct run_request *request)
{
    return foreground_run_shown(request, false);
}

int foreground_run_shown(const struct run_request *request, bool is_plain)
{
    struct error error;
    struct output *output = output_new(false, is_plain);
    struct printer printer = {output, request->pipeline};
    struct foreground *foreground = foreground_new(
        output, (struct driver_observer){.message = print_redacted, .context = &printer}, &error);
    int status;

    if (foreground) {
        struct run_result result = driver_execute(foreground->driver, request);

        status = foreground_finish(foreground, result.eof, !result.report->has_more);
    } else {
        status = error_report(&error);
    }
    foreground_free(foreground);
    output_free(output);
    return status;
}
