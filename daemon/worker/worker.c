#include "worker/worker.h"

#include "aws/settings.h"
#include "common/clock.h"
#include "common/crash.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/catalog_cache.h"
#include "engine/program_lookup.h"
#include "engine/run.h"
#include "engine/run_report.h"
#include "worker/protocol.h"

#include <fcntl.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ANSWER_PATIENCE = 3 };

/* All that a worker sees of the environment: nothing from which a pipeline could be filled in. */
static const char *const inherited[] = {
    "PATH=",
    "TMPDIR=",
    "LD_LIBRARY_PATH=",
    "SSL_CERT_FILE=",
    "SSL_CERT_DIR=",
    "https_proxy=",
    "HTTPS_PROXY=",
    "no_proxy=",
    "NO_PROXY=",
    "ASAN_OPTIONS=",
    "LSAN_OPTIONS=",
    "UBSAN_OPTIONS=",
#ifdef CRASH_POINTS
    (CRASH_VARIABLE "="),
#endif
};

/* A run, on a thread of its own, which frees it. */
struct hosted_run {
    LIST_ENTRY(hosted_run) link;
    struct worker_process *worker;
    int64_t number;
    struct run *run;
    struct run_request request;
    json_t *request_json; /* which the request borrows from */
    /* A limiter is locked while it waits for a reservation, so each shared run has its own. */
    struct rate_limiter *own_limiter;
};

/* A reservation that awaits its answer. */
struct question {
    LIST_ENTRY(question) link;
    int64_t number;
    pthread_cond_t answered;
    bool has_answer;
    double wait;
};

struct worker_process {
    struct rate_limiter *limiter;
    bool must_reserve;
    FILE *output; /* its own lock keeps lines whole */

    pthread_mutex_t mutex; /* guards what follows */
    LIST_HEAD(, hosted_run) runs;
    size_t threads; /* a run's thread outlasts its place in the list */
    pthread_cond_t thread_ended;
    LIST_HEAD(, question) questions;
    int64_t last_question;
};

static void send_message(struct worker_process *worker, int64_t run, const char *type,
                         json_t *payload)
{
    AUTO_BUFFER struct buffer line = {0};

    worker_message_add(&line, run, type, payload);
    fputs(line.data, worker->output);
    fflush(worker->output);
}

static void send_for_run(void *context, const char *type, json_t *payload)
{
    struct hosted_run *hosted = context;

    send_message(hosted->worker, hosted->number, type, payload);
}

static void *beat(void *context)
{
    while (true) {
        sleep(1);
        send_message(context, 0, "heartbeat", json_object());
    }
    return NULL;
}

/* The time that the answer took is added, so that a slow store makes no request early. */
static double reserve(void *context, uint64_t key, double seconds)
{
    struct worker_process *worker = context;
    double began = clock_monotonic();
    struct timespec deadline = {(time_t)began + ANSWER_PATIENCE, 0};
    struct question question = {.answered = PTHREAD_COND_INITIALIZER};
    int problem = 0;

    pthread_mutex_lock(&worker->mutex);
    question.number = ++worker->last_question;
    LIST_INSERT_HEAD(&worker->questions, &question, link);
    pthread_mutex_unlock(&worker->mutex);

    struct reservation reservation = {question.number, (int64_t)(key >> 1),
                                      (int64_t)(seconds * 1e6), 0};

    send_message(worker, 0, "reserve", mapping_render(reservation_keys, &reservation, NULL));
    pthread_mutex_lock(&worker->mutex);
    while (!question.has_answer && !problem)
        problem =
            pthread_cond_clockwait(&question.answered, &worker->mutex, CLOCK_MONOTONIC, &deadline);
    LIST_REMOVE(&question, link);
    pthread_mutex_unlock(&worker->mutex);
    return question.has_answer ? question.wait + clock_monotonic() - began : -1;
}

static void take_answer(struct worker_process *worker, const json_t *payload)
{
    struct reservation answer;
    struct question *question;

    mapping_parse(reservation_keys, payload, &answer, NULL);
    pthread_mutex_lock(&worker->mutex);
    LIST_FOREACH (question, &worker->questions, link)
        if (question->number == answer.number) {
            question->has_answer = true;
            question->wait = (double)answer.wait / 1e6;
            pthread_cond_signal(&question->answered);
        }
    pthread_mutex_unlock(&worker->mutex);
}

static void *execute(void *context)
{
    struct hosted_run *hosted = context;
    struct worker_process *worker = hosted->worker;
    json_t *eof = run_execute(hosted->run), *news = catalog_cache_take_news();

    pthread_mutex_lock(&worker->mutex);
    LIST_REMOVE(hosted, link);

    bool was_last = LIST_EMPTY(&worker->runs);

    pthread_mutex_unlock(&worker->mutex);
    run_free(hosted->run);
    json_decref(hosted->request_json);
    rate_limiter_free(hosted->own_limiter);
    if (news)
        send_message(worker, 0, "catalogs", news);
    send_for_run(hosted, "eof", eof);
    free(hosted);
    /* A first load's peak is not what an idle worker should hold. */
    if (was_last)
        malloc_trim(0);
    /* OpenSSL would do this as the thread ends, when the process may be shutting it down. */
    OPENSSL_thread_stop();
    pthread_mutex_lock(&worker->mutex);
    worker->threads--;
    pthread_cond_signal(&worker->thread_ended);
    pthread_mutex_unlock(&worker->mutex);
    return NULL;
}

static void make_reserve(struct worker_process *worker, struct rate_limiter *limiter)
{
    if (worker->must_reserve)
        rate_limiter_set_reserver(limiter, &(struct reserver){reserve, worker});
}

/* Each shared run has some descriptors. No program is started from there to inherit the limit. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static bool start_run(struct worker_process *worker, int64_t number, json_t *request)
{
    struct rate_limiter *own_limiter = NULL;
    struct error error;
    pthread_t thread;

    if (number) {
        raise_descriptor_limit();
        own_limiter = rate_limiter_attach(fcntl(WORKER_LIMITER, F_DUPFD_CLOEXEC, 0), &error);
        if (!own_limiter) {
            send_message(worker, number, "eof", run_eof_of(&error));
            return true;
        }
        make_reserve(worker, own_limiter);
    }
    struct hosted_run *hosted = xmalloc(sizeof *hosted);

    *hosted = (struct hosted_run){.worker = worker,
                                  .number = number,
                                  .request_json = json_incref(request),
                                  .own_limiter = own_limiter};
    aws_settings_adopt(json_object_get(request, "aws_settings"));
    run_request_parse(&hosted->request, request);
    hosted->run = run_new(&hosted->request, own_limiter ?: worker->limiter,
                          &(struct sink){send_for_run, hosted});
    pthread_mutex_lock(&worker->mutex);
    LIST_INSERT_HEAD(&worker->runs, hosted, link);
    worker->threads++;
    pthread_mutex_unlock(&worker->mutex);
    return pthread_create(&thread, NULL, execute, hosted) == 0 && pthread_detach(thread) == 0;
}

static bool obey(struct worker_process *worker, const char *line)
{
    struct worker_message message;
    bool is_sound = worker_message_parse(line, &message);
    AUTO_JSON json_t *json = message.json;
    const char *type = message.type;
    json_t *payload = message.payload;
    struct pushed_event pushed = {0};
    struct hosted_run *hosted;

    if (text_equal(type, "push"))
        mapping_parse(pushed_event_keys, payload, &pushed, NULL);

    size_t size = (size_t)pushed.size;
    AUTO_FREE char *event = size ? xmalloc(size) : NULL;

    if (event && fread(event, 1, size, stdin) != size)
        return false;
    if (text_equal(type, "run"))
        return start_run(worker, message.run, payload);
    if (text_equal(type, "lookup"))
        program_lookup_configure(json_incref(payload));
    if (text_equal(type, "must_reserve")) {
        worker->must_reserve = true;
        make_reserve(worker, worker->limiter);
    }
    if (text_equal(type, "catalogs"))
        catalog_cache_merge(payload);
    if (text_equal(type, "reserved"))
        take_answer(worker, payload);
    /* These may cross the `eof` of the run that they were meant for. */
    pthread_mutex_lock(&worker->mutex);
    LIST_FOREACH (hosted, &worker->runs, link)
        if (hosted->number == message.run)
            break;
    if (hosted && text_equal(type, "stop"))
        run_stop(hosted->run);
    if (hosted && text_equal(type, "hurry"))
        run_hurry(hosted->run);
    if (hosted && text_equal(type, "refresh"))
        run_refresh(hosted->run, payload);
    if (hosted && event)
        run_push(hosted->run, event, size, pushed.sequence);
    pthread_mutex_unlock(&worker->mutex);
    return is_sound;
}

static void serve(struct worker_process *worker)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    bool sound = true;

    while (sound && getline(&line, &capacity, stdin) > 0)
        sound = obey(worker, line);
    /* A run that nobody supervises must not go on, and it cannot be unwound from here. */
    pthread_mutex_lock(&worker->mutex);
    if (!LIST_EMPTY(&worker->runs) || !sound)
        _exit(1);
    while (worker->threads)
        pthread_cond_wait(&worker->thread_ended, &worker->mutex);
    pthread_mutex_unlock(&worker->mutex);
}

struct rate_limiter *worker_settle_in(const char *name, struct error *error)
{
    struct stat input;

    if (fstat(WORKER_SOCKET, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        error_set(error, ERROR_INVALID, "usage", "only \"syncd serve\" starts workers");
        return NULL;
    }
    /* If the daemon has died before this, the socket is at its end. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, name);
    return rate_limiter_attach(WORKER_LIMITER, error);
}

int worker_main(void)
{
    /* Static, since the heartbeat's thread outlives this function. */
    static struct worker_process worker = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                                           .thread_ended = PTHREAD_COND_INITIALIZER};
    struct error error;
    pthread_t heart;

    if (!(worker.limiter = worker_settle_in("syncd-worker", &error)))
        return error_report(&error);
    worker.output = must_allocate(fdopen(WORKER_SOCKET, "w"));
    if (pthread_create(&heart, NULL, beat, &worker) != 0)
        return 1;
    serve(&worker);
    rate_limiter_free(worker.limiter);
    return 0;
}

int worker_spawn(const char *command, int socket, int limiter, pid_t *pid)
{
    char *arguments[] = {"syncd", (char *)command, NULL};
    char *environment[COUNT_OF(inherited) + 1] = {NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t blocked;
    size_t count = 0;

    for (char **entry = environ; *entry; entry++)
        for (size_t i = 0; i < COUNT_OF(inherited) && count < COUNT_OF(inherited); i++)
            if (text_starts_with(*entry, inherited[i]))
                environment[count++] = *entry;
    /* Ctrl-C and service managers signal the whole group, but it is the daemon that stops runs. */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGHUP);
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGTERM);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, WORKER_SOCKET);
    posix_spawn_file_actions_adddup2(&files, limiter, WORKER_LIMITER);
    posix_spawn_file_actions_addclosefrom_np(&files, WORKER_LIMITER + 1);

    /* This is the running program even after an upgrade has replaced its file. */
    int problem = posix_spawn(pid, "/proc/self/exe", &files, &attributes, arguments, environment);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return problem;
}
