#include "store/store.h"

#include "common/json.h"
#include "common/text.h"
#include "store/folder.h"
#include "store/migrate.h"
#include "store/space.h"
#include "store/submission.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { MOST_IN_A_COMMIT = 64 };

struct store {
    const struct driver *driver;
    void *connection;
    char *location;
    struct keyring *keyring;
    int folder_lock;
    bool migrated;

    store_called *on_called;
    const char *listener_name;
    void *listener;
    store_unusable *on_unusable;
    void *owner;

    pthread_t thread;
    bool has_thread;
    int submitted; /* an eventfd, which wakes the thread */
    struct event *reporter;
    pthread_mutex_t mutex; /* guards what follows */
    struct submissions waiting, finished, spent;
    json_t *called;
    _Atomic bool listening;
    bool closing;
};

static struct submission *submission_new(struct store *store, store_work *work, store_done *done,
                                         void *context)
{
    struct submission *submission = xmalloc(sizeof *submission);

    *submission = (struct submission){
        .work = work,
        .done = done,
        .context = context,
        .transaction =
            transaction_make(store->driver, store->connection, store->location, store->keyring),
    };
    return submission;
}

/* Fails the waiting submissions too, or each would wait out the same time-out in turn. */
static void fail_waiting(struct store *store, const struct error *error)
{
    struct submission *each;

    if (!text_equal(error->code, STORE_UNREACHABLE))
        return;
    STAILQ_FOREACH (each, &store->waiting, link)
        each->transaction.error = *error;
    STAILQ_CONCAT(&store->finished, &store->waiting);
}

/* Waits for a submission or a notification. The caller holds the mutex. */
static void await_work(struct store *store)
{
    AUTO_JSON json_t *called = json_object();
    eventfd_t count;

    if (STAILQ_EMPTY(&store->waiting))
        eventfd_read(store->submitted, &count);
    pthread_mutex_unlock(&store->mutex);
    if (store->driver->listen) {
        store->listening = store->driver->is_listening(store->connection);
        store->driver->listen(store->connection, store->submitted, called);
    } else {
        poll(&(struct pollfd){store->submitted, POLLIN, 0}, 1, -1);
    }
    pthread_mutex_lock(&store->mutex);
    json_object_update(store->called, called);
    if (json_object_size(called))
        event_active(store->reporter, 0, 0);
}

static void migrate_work(struct transaction *transaction, void *context)
{
    (void)context;
    migrate_store(transaction);
}

static bool migrate(struct store *store, struct error *error)
{
    struct submissions group = STAILQ_HEAD_INITIALIZER(group);
    struct submission *submission = submission_new(store, migrate_work, NULL, NULL);

    STAILQ_INSERT_TAIL(&group, submission, link);
    submissions_run(&group);
    store->migrated = !transaction_failed(&submission->transaction);
    *error = submission->transaction.error;
    submissions_free(&group);
    return store->migrated;
}

/* Migrates first if the store was down when the daemon started. */
static void run_once_migrated(struct store *store, struct submissions *group)
{
    struct submission *first = STAILQ_FIRST(group);

    if (store->migrated || migrate(store, &first->transaction.error))
        submissions_run(group);
    else
        first->found_unusable = first->transaction.error.kind != ERROR_TRANSIENT;
}

static void run_waiting(struct store *store)
{
    struct submissions group = STAILQ_HEAD_INITIALIZER(group);
    struct submission *next;
    int most = store->driver->shared ? 1 : MOST_IN_A_COMMIT;

    for (int i = 0; i < most && (next = STAILQ_FIRST(&store->waiting)); i++) {
        STAILQ_REMOVE_HEAD(&store->waiting, link);
        STAILQ_INSERT_TAIL(&group, next, link);
    }
    if (!(next = STAILQ_FIRST(&group)))
        return;
    pthread_mutex_unlock(&store->mutex);
    run_once_migrated(store, &group);
    pthread_mutex_lock(&store->mutex);
    STAILQ_CONCAT(&store->finished, &group);
    fail_waiting(store, &next->transaction.error);
    event_active(store->reporter, 0, 0);
}

/* The loop's thread could free these, but it would keep taking this thread's allocator lock. */
static void free_spent(struct store *store)
{
    struct submissions spent = STAILQ_HEAD_INITIALIZER(spent);

    STAILQ_CONCAT(&spent, &store->spent);
    pthread_mutex_unlock(&store->mutex);
    submissions_free(&spent);
    pthread_mutex_lock(&store->mutex);
}

static void *serve_submissions(void *context)
{
    struct store *store = context;

    pthread_mutex_lock(&store->mutex);
    while (!store->closing || !STAILQ_EMPTY(&store->waiting)) {
        await_work(store);
        run_waiting(store);
        free_spent(store);
    }
    pthread_mutex_unlock(&store->mutex);
    return NULL;
}

static void report_finished(evutil_socket_t unused, short what, void *context)
{
    struct store *store = context;
    struct submissions finished = STAILQ_HEAD_INITIALIZER(finished);
    AUTO_JSON json_t *called = json_object();
    struct submission *each;

    (void)unused, (void)what;
    pthread_mutex_lock(&store->mutex);
    json_object_update(called, store->called);
    json_object_clear(store->called);
    STAILQ_CONCAT(&finished, &store->finished);
    pthread_mutex_unlock(&store->mutex);
    STAILQ_FOREACH (each, &finished, link) {
        bool failed = transaction_failed(&each->transaction);

        each->done(each->context, failed ? &each->transaction.error : NULL);
        if (each->found_unusable && store->on_unusable) {
            store->on_unusable(store->owner, &each->transaction.error);
            store->on_unusable = NULL;
        }
    }
    pthread_mutex_lock(&store->mutex);
    STAILQ_CONCAT(&store->spent, &finished);
    pthread_mutex_unlock(&store->mutex);
    if (store->on_called &&
        (json_object_get(called, "") || json_object_get(called, store->listener_name)))
        store->on_called(store->listener);
}

static void enqueue(struct store *store, struct submission *submission, bool first)
{
    pthread_mutex_lock(&store->mutex);
    if (first)
        STAILQ_INSERT_HEAD(&store->waiting, submission, link);
    else
        STAILQ_INSERT_TAIL(&store->waiting, submission, link);
    eventfd_write(store->submitted, 1);
    pthread_mutex_unlock(&store->mutex);
}

void store_submit(struct store *store, store_work *work, store_done *done, void *context)
{
    enqueue(store, submission_new(store, work, done, context), false);
}

void store_submit_first(struct store *store, store_work *work, store_done *done, void *context)
{
    enqueue(store, submission_new(store, work, done, context), true);
}

void store_submit_statement(struct store *store, store_work *work, store_done *done, void *context)
{
    struct submission *submission = submission_new(store, work, done, context);

    submission->is_one_statement = true;
    enqueue(store, submission, true);
}

void store_listen(struct store *store, const char *owner, store_called *called, void *context)
{
    store->listener_name = owner;
    store->on_called = called;
    store->listener = context;
}

void store_on_unusable(struct store *store, store_unusable *callback, void *context)
{
    store->on_unusable = callback;
    store->owner = context;
}

bool store_is_listening(const struct store *store)
{
    return store->listening;
}

static bool migrate_unless_down(struct store *store, struct error *error)
{
    if (migrate(store, error))
        return true;
    if (!text_equal(error->code, STORE_UNREACHABLE))
        return error_prefix(error, "%s", store->location);
    log_write(LOG_WARN, json_pack("{ss}", "hint", error->hint), "waiting for the store: %s",
              error->message);
    return true;
}

char *store_path(const char *folder)
{
    return xasprintf("%s/" STORE_FILE_NAME, folder);
}

bool store_exists(const char *folder)
{
    AUTO_FREE char *path = store_path(folder);

    return access(path, F_OK) == 0;
}

static bool report_missing_key(const struct store_location *location, struct error *error)
{
    error_set(error, ERROR_BLOCKED, "key_file", "the key file %s is missing: %m",
              location->key_file);
    if (location->url)
        return error_hint(error, "give all daemons of a store the same --key-file; for a new "
                                 "store, make one with: (umask 077; openssl rand -hex 32 >key)");
    return error_hint(error, "the store cannot be read without it: restore it from a backup, "
                             "or name it with --key-file");
}

static bool open_files(struct store *store, const struct store_location *location,
                       struct error *error)
{
    const char *url = location->url, *key_file = location->key_file;

    /* Errors quote the location, and the URL may hold a password. */
    store->location = url ? xstrdup("--store") : store_path(location->folder);
    if ((store->folder_lock = folder_lock(location->folder, error)) < 0)
        return false;
    if (!url && !store_exists(location->folder) && !keyring_generate(key_file, error))
        return false;
    if (access(key_file, F_OK) != 0)
        return report_missing_key(location, error);
    return (store->keyring = keyring_load(key_file, error)) &&
           (url || !store_exists(location->folder) ||
            store_sqlite_inspect(store->location, error)) &&
           (store->connection = store->driver->open(url ? url : store->location, error)) &&
           migrate_unless_down(store, error);
}

void store_location_release(struct store_location *location)
{
    free(location->folder);
    free(location->url);
    free(location->key_file);
}

struct store *store_open(struct event_base *loop, const struct store_location *location,
                         struct error *error)
{
    struct store *store = xcalloc(1, sizeof *store);

    store->driver = location->url ? &store_postgres_driver : &store_sqlite_driver;
    store->called = json_object();
    pthread_mutex_init(&store->mutex, NULL);
    store->submitted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    STAILQ_INIT(&store->waiting);
    STAILQ_INIT(&store->finished);
    STAILQ_INIT(&store->spent);
    store->reporter = must_allocate(event_new(loop, -1, 0, report_finished, store));
    if (open_files(store, location, error)) {
        if (!location->url)
            space_make_reserve(store->location);
        store->has_thread = store->submitted >= 0 &&
                            pthread_create(&store->thread, NULL, serve_submissions, store) == 0;
        if (store->has_thread)
            return store;
        error_set(error, ERROR_TRANSIENT, "no_thread", "cannot start the store's thread");
    }
    store_close(store);
    return NULL;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    if (store->has_thread) {
        pthread_mutex_lock(&store->mutex);
        store->closing = true;
        eventfd_write(store->submitted, 1);
        pthread_mutex_unlock(&store->mutex);
        pthread_join(store->thread, NULL);
    }
    event_free(store->reporter);
    close(store->submitted);
    json_decref(store->called);
    submissions_free(&store->finished);
    submissions_free(&store->spent);
    if (store->connection)
        store->driver->close(store->connection);
    keyring_free(store->keyring);
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    free(store->location);
    free(store);
}

bool store_failure_is_transient(const struct error *error)
{
    return text_equal(error->code, STORE_UNREACHABLE) || text_equal(error->code, STORE_DEADLOCK) ||
           text_equal(error->code, STORE_BUSY) || text_equal(error->code, STORE_FULL);
}

const struct driver *store_driver(const struct store *store)
{
    return store->driver;
}
