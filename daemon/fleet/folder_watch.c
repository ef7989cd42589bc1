#include "fleet/folder_watch.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/text.h"
#include "fleet/folder_apply.h"
#include "fleet/folder_scan.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum {
    FIRST_RETRY = 2, /* seconds */
    LONGEST_RETRY = 300,
    MOST_RESTLESS_SCANS = 30,
    FILES_PER_SECOND = 2000, /* a large folder is looked at less often */
    MOST_LISTED = 20,
};

struct folder_watch {
    char *folder;
    pthread_t thread;

    /* The thread's own. */
    struct folder_applier applier;
    struct folder_scan last;
    bool is_quiet;      /* the last two scans were alike, folders included */
    bool is_owed;       /* the files are to be applied once they are at rest */
    int restless_scans; /* in a row */
    double retry_at, retry_delay;

    pthread_mutex_t mutex;
    pthread_cond_t stop_asked;
    bool is_stopping, has_stopped, must_reload;
    json_t *problems; /* only the thread replaces it */
    int64_t problems_seen_at;
};

static void log_problems(const char *path, const json_t *list)
{
    json_t *problem;
    size_t i;

    json_array_foreach (list, i, problem)
        log_write(LOG_ERROR,
                  json_pack("{so sO*}", "file", json_lossy_string(path), "hint",
                            json_at(problem, "hint")),
                  "not applied: %s", json_text(problem, "message"));
}

/* Logs a file's problems when they change, and not at each retry. */
static void publish(struct folder_watch *watch, json_t *problems)
{
    const char *path;
    json_t *list;

    json_object_foreach (problems, path, list)
        if (!json_equal(list, json_object_get(watch->problems, path)))
            log_problems(path, list);
    if (json_object_size(watch->problems) && !json_object_size(problems))
        log_write(LOG_INFO, NULL, "every file in %s is applied", watch->folder);
    pthread_mutex_lock(&watch->mutex);
    json_decref(watch->problems);
    watch->problems = json_incref(problems);
    watch->problems_seen_at = clock_wall_ms() / 1000;
    pthread_mutex_unlock(&watch->mutex);
}

static void apply(struct folder_watch *watch, const struct manifest *manifest)
{
    AUTO_JSON json_t *problems = json_copy(watch->last.problems);
    bool is_complete = folder_apply(&watch->applier, manifest, problems);

    if (!manifest->count && !json_object_size(problems))
        log_write(LOG_WARN, json_pack("{ss}", "hint", "files must end in .yaml, .yml or .json"),
                  "%s holds no pipeline or credential", watch->folder);
    /* A pass that was cut short has not shown that the earlier problems are gone. */
    if (!is_complete)
        json_object_update_missing(problems, watch->problems);
    publish(watch, problems);
    watch->is_owed = false;
    watch->retry_delay =
        is_complete ? fmin(fmax(2 * watch->retry_delay, FIRST_RETRY), LONGEST_RETRY) : FIRST_RETRY;
    watch->retry_at = is_complete && !json_object_size(problems)
                          ? INFINITY
                          : clock_monotonic() + watch->retry_delay;
}

static void note_restless(struct folder_watch *watch)
{
    struct error error;

    watch->is_owed = true;
    watch->retry_delay = 0;
    if (++watch->restless_scans != MOST_RESTLESS_SCANS)
        return;

    AUTO_JSON json_t *problems = json_copy(watch->problems);

    error_invalid(&error, "", "the files in %s keep changing", watch->folder);
    error_hint(&error, "they are applied once they have been left alone for a few seconds");
    folder_problem_add(problems, watch->folder, &error);
    publish(watch, problems);
}

/*
 * Files are applied only when two scans in a row agree. So a file that is being written, or a set
 * of files that is half replaced, is not taken for the user's wish.
 */
static void look(struct folder_watch *watch)
{
    struct folder_scan *last = &watch->last, scan;
    struct manifest manifest;

    watch->is_owed |= clock_monotonic() >= watch->retry_at;
    if (watch->is_quiet && !watch->is_owed && folder_stamps_hold(last->folders) &&
        folder_stamps_hold(last->files))
        return;
    folder_scan_take(&scan, &manifest, watch->folder);

    bool is_at_rest = json_equal(scan.files, last->files) &&
                      json_equal(scan.problems, last->problems) && folder_stamps_hold(scan.files);

    watch->is_quiet = is_at_rest && json_equal(scan.folders, last->folders);
    folder_scan_release(last);
    *last = scan;
    if (is_at_rest)
        watch->restless_scans = 0;
    else
        note_restless(watch);
    if (is_at_rest && watch->is_owed)
        apply(watch, &manifest);
    manifest_free(&manifest);
}

/* False if the thread is to end. */
static bool rest(struct folder_watch *watch)
{
    struct timespec until;

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += 1 + (time_t)(json_object_size(watch->last.files) / FILES_PER_SECOND);
    pthread_mutex_lock(&watch->mutex);
    while (!watch->is_stopping &&
           pthread_cond_clockwait(&watch->stop_asked, &watch->mutex, CLOCK_MONOTONIC, &until) == 0)
        continue;
    if (watch->must_reload) {
        json_object_clear(watch->applier.applied);
        watch->is_owed = true;
        watch->must_reload = false;
    }

    bool goes_on = !watch->is_stopping;

    watch->has_stopped = !goes_on;
    pthread_mutex_unlock(&watch->mutex);
    return goes_on;
}

static void *watch_folder(void *context)
{
    do
        look(context);
    while (rest(context));
    return NULL;
}

static void release(struct folder_watch *watch)
{
    relay_free(watch->applier.relay);
    json_decref(watch->applier.applied);
    folder_scan_release(&watch->last);
    json_decref(watch->problems);
    free(watch->folder);
    free(watch);
}

struct folder_watch *folder_watch_new(struct server *server, const char *folder,
                                      struct error *error)
{
    struct folder_watch *watch = xmalloc(sizeof *watch);

    *watch = (struct folder_watch){
        .folder = xstrdup(folder),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .stop_asked = PTHREAD_COND_INITIALIZER,
        .problems = json_object(),
    };
    watch->applier = (struct folder_applier){relay_new(server, "--pipelines"), watch->folder, NULL};

    int problem = pthread_create(&watch->thread, NULL, watch_folder, watch);

    if (!problem)
        return watch;
    error_set(error, ERROR_TRANSIENT, "no_thread", "cannot start a thread: %s", strerror(problem));
    release(watch);
    return NULL;
}

void folder_watch_reload(struct folder_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->mutex);
    watch->must_reload = true;
    pthread_mutex_unlock(&watch->mutex);
}

void folder_watch_drain(struct folder_watch *watch)
{
    if (!watch)
        return;
    pthread_mutex_lock(&watch->mutex);
    watch->is_stopping = true;
    pthread_cond_signal(&watch->stop_asked);
    pthread_mutex_unlock(&watch->mutex);
}

bool folder_watch_is_drained(struct folder_watch *watch)
{
    if (!watch)
        return true;
    pthread_mutex_lock(&watch->mutex);

    bool has_stopped = watch->has_stopped;

    pthread_mutex_unlock(&watch->mutex);
    return has_stopped;
}

void folder_watch_free(struct folder_watch *watch)
{
    if (!watch)
        return;
    pthread_join(watch->thread, NULL);
    release(watch);
}

size_t folder_watch_count_problems(struct folder_watch *watch)
{
    if (!watch)
        return 0;
    pthread_mutex_lock(&watch->mutex);

    size_t count = json_object_size(watch->problems);

    pthread_mutex_unlock(&watch->mutex);
    return count;
}

void folder_watch_list_problems(struct folder_watch *watch, json_t *list)
{
    size_t listed = 0;
    const char *path;
    json_t *problems;

    if (!watch)
        return;
    pthread_mutex_lock(&watch->mutex);
    /* Each file's first problem goes before any second one, so that no file hides the others. */
    for (size_t i = 0; i < MOST_LISTED; i++)
        json_object_foreach (watch->problems, path, problems) {
            const json_t *problem = json_array_get(problems, i);

            if (listed == MOST_LISTED)
                break;
            if (!problem)
                continue;
            listed++;
            json_array_append_new(
                list,
                json_pack("{ss ss+ ss ss}", "code", "file_not_applied", "message",
                          "not applied: ", json_text(problem, "message"), "hint",
                          json_text_or(problem, "hint", "put it right; the daemon tries again"),
                          "last_seen_at", time_format(watch->problems_seen_at).text));
        }
    pthread_mutex_unlock(&watch->mutex);
}
