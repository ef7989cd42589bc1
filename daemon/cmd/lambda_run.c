#include "cmd/lambda_run.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"
#include "driver/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COMMIT_SECONDS = 10, ANSWER_SECONDS = 1, JOINS = 3 };

static void log_message(void *context, const struct run_report *report, const char *type,
                        json_t *payload)
{
    enum log_level level = LOG_INFO;

    (void)context, (void)report;
    if (!text_equal(type, "log"))
        return;
    log_level_parse(json_text_or(payload, "level", ""), &level);
    log_write(level, NULL, "%s", json_text_or(payload, "message", ""));
}

static bool is_fenced(struct run_result result)
{
    return result.report->error && result.report->error->kind == ERROR_FENCED;
}

/* A sync that begins takes a new epoch, which a run for a webhook must then join. */
static struct run_result drive(struct driver *driver, const struct run_request *request,
                               double deadline)
{
    struct run_result result = driver_retry(driver, *request, deadline);

    for (int joins = 1;
         request->inputs && is_fenced(result) && joins < JOINS && clock_monotonic() < deadline;
         joins++)
        result = driver_retry(driver, *request, deadline);
    return result;
}

static json_t *outcome_of(struct run_result result)
{
    const struct error *error = result.report->error;
    const char *waiting_on = result.report->status.waiting_on;
    struct error stalled;

    /* A source retries for longer than many functions live, and the outage would go unreported. */
    if (!error && result.report->has_more && waiting_on && !result.report->totals.records) {
        error_set(&stalled, ERROR_TRANSIENT, "stalled", "the run has stored nothing: %s",
                  waiting_on);
        error = &stalled;
    }
    /* Lambda repeats a failed call, which would take over from the newer run in its turn. */
    if (is_fenced(result))
        log_error(LOG_WARN, NULL, NULL, error);
    else if (error)
        return json_pack("{so}", "error", error_to_json(error));
    return json_pack("{sb ss sI}", "has_more", error || result.report->has_more, "reason",
                     error ? "taken_over" : json_text_or(result.eof, "reason", ""), "records",
                     (json_int_t)result.report->totals.records);
}

/* Writes the outcome to the pipe, and returns the exit status. */
static int be_child(const struct run_request *request, double deadline, int pipe)
{
    struct error error;
    struct driver *driver = driver_new((struct driver_observer){.message = log_message}, &error);
    AUTO_JSON json_t *outcome = driver ? outcome_of(drive(driver, request, deadline))
                                       : json_pack("{so}", "error", error_to_json(&error));

    driver_free(driver);
    return json_dumpfd(outcome, pipe, JSON_COMPACT) != 0;
}

/* False if the deadline comes before the pipe's end. */
static bool read_until_end(int pipe, double deadline, struct buffer *text)
{
    for (double left; (left = deadline - clock_monotonic()) > 0;) {
        char piece[4096];

        if (poll(&(struct pollfd){pipe, POLLIN, 0}, 1, (int)fmin(left * 1000 + 1, 60000)) <= 0)
            continue;

        ssize_t size = read(pipe, piece, sizeof piece);

        if (size <= 0)
            return true;
        buffer_add(text, piece, (size_t)size);
    }
    return false;
}

static json_t *await_child(pid_t child, int pipe, double deadline, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    bool has_ended = read_until_end(pipe, deadline, &text);
    AUTO_JSON json_t *outcome = json_loads(buffer_text(&text), 0, NULL);
    int status = 0;

    if (!has_ended)
        kill(child, SIGKILL);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    if (json_object_get(outcome, "has_more"))
        return json_incref(outcome);
    if (outcome) {
        error_from_json(error, json_object_get(outcome, "error"));
    } else if (!has_ended) {
        error_set(error, ERROR_TRANSIENT, "deadline",
                  "the run did not end in time, and was killed");
        error_hint(error, "see whether the destination answers, or raise the function's timeout");
    } else {
        error_set(error, ERROR_TRANSIENT, "crashed", "the run's process died (%s %d)",
                  WIFSIGNALED(status) ? "signal" : "status",
                  WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
        error_hint(error, "signal 9 means that the function needs more memory");
    }
    return NULL;
}

json_t *lambda_run(const struct run_request *request, double deadline, struct error *error)
{
    double now = clock_monotonic(), left = deadline - now;
    double stop_at = deadline - fmin(COMMIT_SECONDS, left / 4);
    int ends[2];

    if (request->time_limit > 0)
        stop_at = fmin(stop_at, now + request->time_limit);
    if (pipe2(ends, O_CLOEXEC) != 0) {
        error_set(error, ERROR_TRANSIENT, "system", "cannot make a pipe: %m");
        return NULL;
    }
    fflush(NULL);

    pid_t child = fork();

    if (child == 0)
        exit(be_child(request, stop_at, ends[1]));
    if (child < 0)
        error_set(error, ERROR_TRANSIENT, "system", "cannot start a process: %m");
    close(ends[1]);

    double kill_at = deadline - fmin(ANSWER_SECONDS, left / 10);
    json_t *outcome = child > 0 ? await_child(child, ends[0], kill_at, error) : NULL;

    close(ends[0]);
    return outcome;
}
