#include "worker/worker.h"

#include "common/clock.h"
#include "common/crash.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/catalog_cache.h"
#include "engine/program_lookup.h"
#include "engine/run.h"
#include "engine/wire.h"
#include "worker/protocol.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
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

struct worker_process {
    struct rate_limiter *limiter;
    FILE *output; /* its own lock keeps lines whole */
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t mutex; /* guards `run` */
    struct run *run;
    struct run_request request;
    json_t *request_json; /* which the request borrows from */

    int64_t asked; /* the number of the last reservation; the limiter's lock guards it */
    pthread_mutex_t answer_mutex; /* guards what follows */
    pthread_cond_t has_answer;
    int64_t answered;
    double wait;
};

static void send_message(void *context, const char *type, json_t *payload)
{
    struct worker_process *worker = context;
    AUTO_BUFFER struct buffer line = {0};

    wire_add_message(&line, type, payload);
    fputs(line.data, worker->output);
    fflush(worker->output);
}

static void *beat(void *context)
{
    while (true) {
        sleep(1);
        send_message(context, "heartbeat", json_object());
    }
    return NULL;
}

/* The time that the answer took is added, so that a slow store makes no request early. */
static double reserve(void *context, uint64_t key, double seconds)
{
    struct worker_process *worker = context;
    double began = clock_monotonic(), wait;
    struct timespec deadline = {(time_t)began + ANSWER_PATIENCE, 0};
    struct reservation reservation = {++worker->asked, (int64_t)(key >> 1),
                                      (int64_t)(seconds * 1e6), 0};
    int problem = 0;

    send_message(worker, "reserve", mapping_render(reservation_keys, &reservation, NULL));
    pthread_mutex_lock(&worker->answer_mutex);
    while (worker->answered != worker->asked && !problem)
        problem = pthread_cond_clockwait(&worker->has_answer, &worker->answer_mutex,
                                         CLOCK_MONOTONIC, &deadline);
    wait = problem ? -1 : worker->wait + clock_monotonic() - began;
    pthread_mutex_unlock(&worker->answer_mutex);
    return wait;
}

static void take_answer(struct worker_process *worker, const json_t *payload)
{
    struct reservation answer;

    mapping_parse(reservation_keys, payload, &answer, NULL);
    pthread_mutex_lock(&worker->answer_mutex);
    /* A late answer may follow that to a later question. */
    if (answer.number > worker->answered) {
        worker->answered = answer.number;
        worker->wait = (double)answer.wait / 1e6;
    }
    pthread_cond_signal(&worker->has_answer);
    pthread_mutex_unlock(&worker->answer_mutex);
}

static void *execute(void *context)
{
    struct worker_process *worker = context;
    json_t *eof = run_execute(worker->run), *news = catalog_cache_take_news();

    pthread_mutex_lock(&worker->mutex);
    run_free(worker->run);
    worker->run = NULL;
    json_decref(worker->request_json);
    pthread_mutex_unlock(&worker->mutex);
    if (news)
        send_message(worker, "catalogs", news);
    send_message(worker, "eof", eof);
    /* A first load's peak is not what an idle worker should hold. */
    malloc_trim(0);
    return NULL;
}

static bool start_run(struct worker_process *worker, json_t *request)
{
    if (worker->has_thread)
        pthread_join(worker->thread, NULL);
    worker->request_json = json_incref(request);
    run_request_parse(&worker->request, request);
    worker->run = run_new(&worker->request, worker->limiter, &(struct sink){send_message, worker});
    worker->has_thread = pthread_create(&worker->thread, NULL, execute, worker) == 0;
    return worker->has_thread;
}

static bool obey(struct worker_process *worker, const char *line)
{
    struct worker_message message;
    bool is_sound = worker_message_parse(line, &message);
    AUTO_JSON json_t *json = message.json;
    const char *type = message.type;
    json_t *payload = message.payload;
    struct pushed_event pushed = {0};

    if (text_equal(type, "push"))
        mapping_parse(pushed_event_keys, payload, &pushed, NULL);

    size_t size = (size_t)pushed.size;
    AUTO_FREE char *event = size ? xmalloc(size) : NULL;

    if (event && fread(event, 1, size, stdin) != size)
        return false;
    if (text_equal(type, "run"))
        return start_run(worker, payload);
    if (text_equal(type, "lookup"))
        program_lookup_configure(json_incref(payload));
    if (text_equal(type, "must_reserve"))
        rate_limiter_set_reserver(worker->limiter, &(struct reserver){reserve, worker});
    if (text_equal(type, "catalogs"))
        catalog_cache_merge(payload);
    if (text_equal(type, "reserved"))
        take_answer(worker, payload);
    /* These may cross the `eof` of the run that they were meant for. */
    pthread_mutex_lock(&worker->mutex);
    if (worker->run && text_equal(type, "stop"))
        run_stop(worker->run);
    if (worker->run && event)
        run_push(worker->run, event, size, pushed.sequence);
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
    if (worker->run || !sound)
        _exit(1);
    pthread_mutex_unlock(&worker->mutex);
    if (worker->has_thread)
        pthread_join(worker->thread, NULL);
}

int worker_main(void)
{
    /* Static, since the heartbeat's thread outlives this function. */
    static struct worker_process worker = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                                           .answer_mutex = PTHREAD_MUTEX_INITIALIZER,
                                           .has_answer = PTHREAD_COND_INITIALIZER};
    struct error error;
    struct stat input;
    pthread_t heart;

    if (fstat(WORKER_SOCKET, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        error_set(&error, ERROR_INVALID, "usage", "only \"syncd serve\" starts workers");
        return error_report(&error);
    }
    /* If the daemon has died before this, the socket is at its end. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, "syncd-worker");
    if (!(worker.limiter = rate_limiter_attach(WORKER_LIMITER, &error)))
        return error_report(&error);
    worker.output = must_allocate(fdopen(WORKER_SOCKET, "w"));
    if (pthread_create(&heart, NULL, beat, &worker) != 0)
        return 1;
    serve(&worker);
    rate_limiter_free(worker.limiter);
    return 0;
}

int worker_spawn(int socket, int limiter, pid_t *pid)
{
    char *arguments[] = {"syncd", "worker", NULL}, *environment[COUNT_OF(inherited) + 1] = {NULL};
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
