#include "scheduler/pool.h"

#include "aws/settings.h"
#include "common/health.h"
#include "common/json.h"
#include "common/log.h"
#include "common/text.h"
#include "common/timer.h"
#include "engine/catalog_cache.h"
#include "engine/program_lookup.h"
#include "engine/rate_limiter.h"
#include "engine/run_report.h"
#include "scheduler/worker_process.h"

#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/wait.h>

enum { IDLE_SECONDS = 8 };

struct task {
    TAILQ_ENTRY(task) link; /* in the pool's queue, and then in its worker's list */
    struct pool *pool;
    int64_t number;          /* 0 unless it is for the shared worker */
    struct worker *worker;   /* NULL while it waits */
    struct evbuffer *unsent; /* what it has for its worker meanwhile */
    struct event *deadline;  /* for running, and then for stopping */
    double longest;
    struct task_observer observer;
    bool stopped;
    bool excused; /* if its worker is killed, that counts as a mere stop */
};

struct worker {
    LIST_ENTRY(worker) link;
    struct pool *pool;
    struct worker_process process;
    TAILQ_HEAD(, task) tasks; /* one at most, unless it is shared */
    bool is_shared;
};

struct pool {
    struct event_base *loop;
    struct pool_settings settings;
    struct rate_limiter *limiter;
    LIST_HEAD(, worker) workers; /* the most recently used first, so that the others can retire */
    TAILQ_HEAD(, task) waiting;
    struct event *dispatcher, *reaper;
    size_t started, died;
    int64_t last_number;
    bool draining;
};

static void task_free(struct task *task)
{
    evbuffer_free(task->unsent);
    event_free(task->deadline);
    free(task);
}

static void task_end(struct task *task, json_t *eof)
{
    struct task_observer observer = task->observer;
    struct pool *pool = task->pool;

    task_free(task);
    observer.done(observer.context, eof);
    json_decref(eof);
    event_active(pool->dispatcher, 0, 0);
    pool->settings.changed(pool->settings.context);
}

/* Returns where the message went, so that bytes can follow it. */
static struct evbuffer *task_send(struct task *task, const char *type, json_t *payload)
{
    struct evbuffer *output =
        task->worker ? bufferevent_get_output(task->worker->process.channel) : task->unsent;

    worker_process_encode(output, task->number, type, payload);
    return output;
}

static void kill_because_of(struct task *culprit, const char *reason)
{
    struct task *task;

    if (!culprit->worker->process.ending)
        TAILQ_FOREACH (task, &culprit->worker->tasks, link)
            task->excused |= task != culprit;
    worker_process_kill(&culprit->worker->process, reason);
}

static void worker_free(struct worker *worker)
{
    LIST_REMOVE(worker, link);
    worker_process_release(&worker->process);
    free(worker);
}

EVENT_CALLBACK(on_task_deadline)
{
    struct task *task = context;

    if (task->stopped)
        kill_because_of(task, IGNORED_STOP);
    else
        task_stop(task);
}

static void take_message(void *context, const struct worker_message *message)
{
    struct worker *worker = context;
    const char *type = message->type;
    json_t *payload = message->payload;
    struct task *task;

    if (TAILQ_EMPTY(&worker->tasks) || !payload || text_equal(type, "heartbeat"))
        return;
    if (text_equal(type, "reserve")) {
        struct reservation reservation;

        mapping_parse(reservation_keys, payload, &reservation, NULL);
        worker->pool->settings.reserve(worker->pool->settings.context, worker->process.pid,
                                       reservation);
        return;
    }
    if (text_equal(type, "catalogs")) {
        catalog_cache_merge(payload);
        return;
    }
    TAILQ_FOREACH (task, &worker->tasks, link)
        // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer cannot follow TAILQ_REMOVE
        if (task->number == message->run)
            break;
    if (!task)
        return;
    if (!text_equal(type, "eof")) {
        if (task->observer.message)
            task->observer.message(task->observer.context, type, payload);
        return;
    }
    task_hold(task, false);
    TAILQ_REMOVE(&worker->tasks, task, link);
    LIST_REMOVE(worker, link);
    LIST_INSERT_HEAD(&worker->pool->workers, worker, link);
    if (TAILQ_EMPTY(&worker->tasks))
        worker_process_retire_in(&worker->process, worker->pool->draining ? 0 : IDLE_SECONDS);
    task_end(task, json_incref(payload));
}

/* A task fails only once its worker has been reaped, when that surely writes no more. */
static void bury(struct worker *worker, int status)
{
    TAILQ_HEAD(, task) tasks = TAILQ_HEAD_INITIALIZER(tasks);
    struct pool *pool = worker->pool;
    struct task *task;
    struct error error;

    worker_process_explain(&worker->process, status, &error);

    bool is_fault = TAILQ_EMPTY(&worker->tasks) && status != 0;

    TAILQ_CONCAT(&tasks, &worker->tasks, link);
    TAILQ_FOREACH (task, &tasks, link) {
        task->excused &= worker->process.killed != NULL;
        task->worker = NULL;
        is_fault |= !task->excused;
    }
    if (is_fault) {
        pool->died++;
        log_write(LOG_WARN, NULL, "%s", error.message);
    }
    worker_free(worker);
    while ((task = TAILQ_FIRST(&tasks))) {
        TAILQ_REMOVE(&tasks, task, link);
        task_end(task, run_eof_of(pool->draining || task->excused ? NULL : &error));
    }
}

EVENT_CALLBACK(on_child_ended)
{
    struct pool *pool = context;
    int status;

    for (struct worker *worker = LIST_FIRST(&pool->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        if (waitpid(worker->process.pid, &status, WNOHANG) == worker->process.pid)
            bury(worker, status);
    }
}

static struct process_settings process_settings_of(const struct pool *pool)
{
    return (struct process_settings){pool->loop, rate_limiter_descriptor(pool->limiter),
                                     pool->settings.patience};
}

struct bufferevent *pool_spawn(struct pool *pool, const char *command, pid_t *pid)
{
    return worker_process_spawn(process_settings_of(pool), command, pid);
}

/* NULL on failure, with errno set. */
static struct worker *worker_new(struct pool *pool)
{
    struct worker *worker = xcalloc(1, sizeof *worker);

    if (!worker_process_start(&worker->process, process_settings_of(pool), take_message, worker)) {
        free(worker);
        return NULL;
    }
    worker->pool = pool;
    TAILQ_INIT(&worker->tasks);
    LIST_INSERT_HEAD(&pool->workers, worker, link);
    pool->started++;
    worker_process_send(&worker->process, "lookup", json_incref(program_lookup_settings()));
    if (pool->settings.reserve)
        worker_process_send(&worker->process, "must_reserve", json_object());

    json_t *catalogs = catalog_cache_all();

    if (catalogs)
        worker_process_send(&worker->process, "catalogs", catalogs);
    return worker;
}

/* One that is running and can take the task, or NULL. */
static struct worker *find_worker(struct pool *pool, const struct task *task)
{
    struct worker *worker, *idle = NULL;

    LIST_FOREACH (worker, &pool->workers, link) {
        if (worker->process.ending)
            continue;
        if (worker->is_shared && task->number)
            return worker;
        if (!idle && !worker->is_shared && TAILQ_EMPTY(&worker->tasks))
            idle = worker;
    }
    return idle;
}

static void assign(struct pool *pool, struct task *task)
{
    struct worker *worker = find_worker(pool, task);
    struct error error;

    if (!worker && !(worker = worker_new(pool))) {
        int problem = errno;

        health_note_errno(problem);
        error_set(&error, ERROR_TRANSIENT, "no_worker", "cannot start a worker: %s",
                  strerror(problem));
        error_hint(&error, "raise the daemon's limit on open files, processes or memory");
        task_end(task, run_eof_of(&error));
        return;
    }
    worker->is_shared = task->number != 0;
    TAILQ_INSERT_TAIL(&worker->tasks, task, link);
    worker_process_keep(&worker->process);
    task->worker = worker;
    bufferevent_write_buffer(worker->process.channel, task->unsent);
    timer_start(task->deadline, task->longest);
}

EVENT_CALLBACK(dispatch)
{
    struct pool *pool = context;

    for (struct task *task = TAILQ_FIRST(&pool->waiting), *next; task; task = next) {
        bool stopped = task->stopped || pool->draining;

        next = TAILQ_NEXT(task, link);
        if (!stopped && !task->number && pool_figures(pool).busy >= pool->settings.limit)
            continue;
        TAILQ_REMOVE(&pool->waiting, task, link);
        if (stopped)
            task_end(task, run_eof_of(NULL));
        else
            assign(pool, task);
    }
    if (!TAILQ_EMPTY(&pool->waiting))
        pool->settings.changed(pool->settings.context);
}

struct pool *pool_new(struct event_base *loop, const struct pool_settings *settings,
                      struct error *error)
{
    struct rate_limiter *limiter = rate_limiter_new(error);

    if (!limiter)
        return NULL;

    struct pool *pool = xmalloc(sizeof *pool);

    *pool = (struct pool){
        .loop = loop,
        .settings = *settings,
        .limiter = limiter,
        .dispatcher = must_allocate(event_new(loop, -1, 0, dispatch, pool)),
        .reaper = must_allocate(evsignal_new(loop, SIGCHLD, on_child_ended, pool)),
    };
    TAILQ_INIT(&pool->waiting);
    event_add(pool->reaper, NULL);
    return pool;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    for (struct worker *worker = LIST_FIRST(&pool->workers), *next; worker; worker = next) {
        next = LIST_NEXT(worker, link);
        kill(worker->process.pid, SIGKILL);
        for (struct task *task; (task = TAILQ_FIRST(&worker->tasks)); task_free(task))
            TAILQ_REMOVE(&worker->tasks, task, link);
        worker_free(worker);
    }
    event_free(pool->dispatcher);
    event_free(pool->reaper);
    rate_limiter_free(pool->limiter);
    free(pool);
}

struct pool_figures pool_figures(const struct pool *pool)
{
    struct pool_figures figures = {
        .limit = pool->settings.limit, .started = pool->started, .died = pool->died};
    const struct worker *worker;
    const struct task *task;

    LIST_FOREACH (worker, &pool->workers, link) {
        TAILQ_FOREACH (task, &worker->tasks, link)
            ++*(worker->is_shared ? &figures.shared : &figures.busy);
        figures.idle +=
            TAILQ_EMPTY(&worker->tasks) && !worker->is_shared && !worker->process.ending;
    }
    TAILQ_FOREACH (task, &pool->waiting, link)
        ++*(task->number ? &figures.shared : &figures.waiting);
    return figures;
}

void pool_answer_reservation(struct pool *pool, pid_t worker, const struct reservation *answer)
{
    struct worker *each;

    LIST_FOREACH (each, &pool->workers, link)
        if (!each->process.ending && each->process.pid == worker)
            worker_process_send(&each->process, "reserved",
                                mapping_render(reservation_keys, answer, NULL));
}

void pool_drain(struct pool *pool, bool by_force)
{
    struct worker *worker;
    struct task *task;

    pool->draining = true;
    LIST_FOREACH (worker, &pool->workers, link) {
        if (by_force)
            worker_process_kill(&worker->process,
                                "did not stop in time for the shutdown, and was killed");
        else if (TAILQ_EMPTY(&worker->tasks) && !worker->process.ending)
            worker_process_retire_in(&worker->process, 0);
        TAILQ_FOREACH (task, &worker->tasks, link)
            task_stop(task);
    }
    event_active(pool->dispatcher, 0, 0);
}

bool pool_is_empty(const struct pool *pool)
{
    return LIST_EMPTY(&pool->workers) && TAILQ_EMPTY(&pool->waiting);
}

struct task *task_start(struct pool *pool, const struct run_request *request, double longest,
                        const struct task_observer *observer)
{
    struct task *task = xmalloc(sizeof *task);

    *task =
        (struct task){.pool = pool,
                      .number = request->lane ? ++pool->last_number : 0,
                      .unsent = must_allocate(evbuffer_new()),
                      .deadline = must_allocate(evtimer_new(pool->loop, on_task_deadline, task)),
                      .longest = longest,
                      .observer = *observer};

    json_t *rendered = run_request_render(request);

    json_object_set_new(rendered, "aws_settings", aws_settings());
    task_send(task, "run", rendered);
    TAILQ_INSERT_TAIL(&pool->waiting, task, link);
    event_active(pool->dispatcher, 0, 0);
    return task;
}

void task_push(struct task *task, const char *event, size_t size, int64_t sequence)
{
    struct pushed_event header = {sequence, (int64_t)size};

    /* The bytes follow the line as they are: to quote and unquote them would cost the most. */
    evbuffer_add(task_send(task, "push", mapping_render(pushed_event_keys, &header, NULL)), event,
                 size);
}

void task_refresh(struct task *task, json_t *refresh)
{
    task_send(task, "refresh", json_incref(refresh));
}

void task_hurry(struct task *task)
{
    task_send(task, "hurry", json_object());
}

static void stop_within(struct task *task, double seconds)
{
    if (task->stopped)
        return;
    task_hold(task, false);
    task->stopped = true;
    if (!task->worker) {
        event_active(task->pool->dispatcher, 0, 0);
        return;
    }
    task_send(task, "stop", json_object());
    timer_start(task->deadline, seconds);
}

void task_stop(struct task *task)
{
    stop_within(task, task->pool->settings.patience);
}

void task_evict(struct task *task, double seconds)
{
    task->excused |= !task->stopped;
    stop_within(task, seconds);
}

void task_kill(struct task *task, const char *reason)
{
    task_stop(task);
    if (task->worker)
        kill_because_of(task, reason);
}

void task_hold(struct task *task, bool held)
{
    if (!task->worker || task->number || task->worker->process.ending || task->stopped)
        return;
    if (held)
        bufferevent_disable(task->worker->process.channel, EV_READ);
    else
        bufferevent_enable(task->worker->process.channel, EV_READ);
}
