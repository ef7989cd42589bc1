#include "driver/driver.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/random.h"
#include "driver/backoff.h"

#include <math.h>
#include <pthread.h>

/* A run that lasts this long has gone well, since no source keeps retrying for so long. */
enum { SETTLED_SECONDS = 6 * MINUTE };

struct driver {
    struct driver_observer observer;
    struct rate_limiter *limiter;

    /* Of the present or the last run. */
    const struct run_request *request;
    struct run_report *report;
    json_t *eof;

    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t stopped;
    struct run *run; /* the run that driver_stop stops; or NULL */
    bool is_stopped;
};

struct driver *driver_new(struct driver_observer observer, struct error *error)
{
    struct rate_limiter *limiter = rate_limiter_new(error);

    if (!limiter)
        return NULL;

    struct driver *driver = xmalloc(sizeof *driver);

    *driver = (struct driver){.observer = observer,
                              .limiter = limiter,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .stopped = PTHREAD_COND_INITIALIZER};
    return driver;
}

void driver_free(struct driver *driver)
{
    if (!driver)
        return;
    run_report_free(driver->report);
    json_decref(driver->eof);
    rate_limiter_free(driver->limiter);
    free(driver);
}

void driver_stop(struct driver *driver)
{
    pthread_mutex_lock(&driver->lock);
    driver->is_stopped = true;
    if (driver->run)
        run_stop(driver->run);
    pthread_cond_signal(&driver->stopped);
    pthread_mutex_unlock(&driver->lock);
}

/* Returns whether the driver has been stopped already. */
static bool set_stoppable(struct driver *driver, struct run *run)
{
    pthread_mutex_lock(&driver->lock);

    bool is_stopped = driver->is_stopped;

    driver->run = run;
    pthread_mutex_unlock(&driver->lock);
    return is_stopped;
}

static void tell_observer(void *context, const char *type, json_t *payload)
{
    struct driver *driver = context;

    driver->observer.message(driver->observer.context, driver->report, type, payload);
    json_decref(payload);
}

static void on_message(void *context, const char *type, json_t *payload)
{
    struct driver *driver = context;

    run_report_add(driver->report, driver->request, type, payload);
    tell_observer(driver, type, payload);
}

static void announce_sync(const struct driver *driver, struct run *run)
{
    if (driver->observer.sync && driver->request->operation == OPERATION_SYNC)
        driver->observer.sync(driver->observer.context, run);
}

static void keep_configs(const struct run_report *report, json_t *pipeline)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        json_t *holder = json_object_get(pipeline, side_name(side));

        if (report->configs[side])
            json_object_set(holder, json_text(holder, "type"), report->configs[side]);
    }
}

struct run_request driver_sync_request(json_t *pipeline, bool no_state)
{
    return (struct run_request){
        .operation = OPERATION_SYNC,
        .pipeline = pipeline,
        .state = no_state ? NULL : json_object_get(pipeline, "sync_state"),
        .no_state = no_state,
        .shares_rate_limit = true,
    };
}

struct run_result driver_execute(struct driver *driver, const struct run_request *request)
{
    run_report_free(driver->report);
    json_decref(driver->eof);
    driver->request = request;
    driver->report = run_report_new();

    struct run *run = run_new(request, driver->limiter, &(struct sink){on_message, driver});

    announce_sync(driver, run);
    /* A teardown cleans up after a stop. */
    if (request->operation != OPERATION_TEARDOWN && set_stoppable(driver, run))
        run_stop(run);
    driver->eof = run_execute(run);
    set_stoppable(driver, NULL);
    announce_sync(driver, NULL);
    run_free(run);
    run_report_add(driver->report, request, "eof", driver->eof);
    keep_configs(driver->report, request->pipeline);
    return (struct run_result){driver->report, driver->eof};
}

/* Returns false, at once, if the driver is or has been stopped. */
static bool sleep_for(struct driver *driver, double seconds)
{
    double until = clock_monotonic() + seconds;
    struct timespec deadline = {(time_t)until, (long)(fmod(until, 1) * 1e9)};

    pthread_mutex_lock(&driver->lock);
    while (!driver->is_stopped &&
           pthread_cond_clockwait(&driver->stopped, &driver->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;

    bool undisturbed = !driver->is_stopped;

    pthread_mutex_unlock(&driver->lock);
    return undisturbed;
}

struct run_result driver_retry(struct driver *driver, struct run_request request, double deadline)
{
    AUTO_JSON json_t *state = NULL;

    for (int64_t failures = 0;;) {
        double began = clock_monotonic();

        request.time_limit = isfinite(deadline) ? deadline - began : 0;

        struct run_result result = driver_execute(driver, &request);
        const struct error *error = result.report->error;

        if (!error || error->kind != ERROR_TRANSIENT)
            return result;
        failures = backoff_count(failures, run_report_has_progressed(result.report) ||
                                               clock_monotonic() > began + SETTLED_SECONDS);

        double delay = backoff_after_transient(failures, random_chance());

        if (clock_monotonic() + delay >= deadline)
            return result;
        sink_log(&(struct sink){tell_observer, driver}, LOG_WARN, "%s (next try in %s)",
                 error->message, duration_format(ceil(delay)).text);
        if (!sleep_for(driver, delay))
            return result;
        /* For a destination that keeps no checkpoint. */
        if (result.report->state) {
            json_decref(state);
            request.state = state = json_incref(result.report->state);
        }
    }
}
