#include "store/store.h"

#include "common/json.h"
#include "common/text.h"
#include "store/folder.h"
#include "store/migrate.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

enum { MOST_IN_A_COMMIT = 64, MOST_TRIES = 3 };

struct submission {
    STAILQ_ENTRY(submission) link;
    store_work *work;
    store_done *done;
    void *context;
    json_t *arguments, *result;
    struct transaction transaction;
    bool bare; /* one statement, outside any transaction */
    bool found_unusable;
};

STAILQ_HEAD(submissions, submission);

struct store {
    const struct driver *driver;
    void *connection;
    char *location;
    struct keyring *keyring;
    int folder_lock;
    bool migrated;

    store_called *on_called;
    void *listener;
    store_unusable *on_unusable;
    void *owner;

    pthread_t thread;
    bool has_thread;
    int submitted; /* an eventfd, which wakes the thread */
    struct event *reporter;
    pthread_mutex_t mutex; /* guards what follows */
    struct submissions waiting, finished;
    json_t *called;
    _Atomic bool listening;
    bool closing;
};

static struct submission *submission_new(struct store *store, store_work *work, json_t *arguments,
                                         store_done *done, void *context)
{
    struct submission *submission = xmalloc(sizeof *submission);

    *submission = (struct submission){
        .work = work,
        .done = done,
        .context = context,
        .arguments = arguments,
        .transaction = {.driver = store->driver,
                        .connection = store->connection,
                        .location = store->location,
                        .keyring = store->keyring,
                        .owned = json_array(),
                        .notices = json_array()},
    };
    return submission;
}

static void submissions_free(struct submissions *list)
{
    for (struct submission *each = STAILQ_FIRST(list), *next; each; each = next) {
        next = STAILQ_NEXT(each, link);
        json_decref(each->arguments);
        json_decref(each->result);
        json_decref(each->transaction.owned);
        json_decref(each->transaction.notices);
        free(each);
    }
    STAILQ_INIT(list);
}

static bool execute(struct store *store, const char *sql, struct error *error)
{
    AUTO_JSON json_t *rows = store->driver->query(store->connection, sql, NULL, error);

    return rows;
}

static void run_work(struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;

    if (!submission->bare)
        transaction->now =
            json_int_or(transaction_row(transaction, transaction->driver->now, NULL), "now", 0);
    if (!transaction_failed(transaction))
        submission->result = submission->work(transaction, submission->arguments);
    json_array_clear(transaction->owned);
}

/* False if the enclosing transaction is lost too, as after a full disk. */
static bool run_submission(struct store *store, struct submission *submission, struct error *error)
{
    struct transaction *transaction = &submission->transaction;

    if (!execute(store, "SAVEPOINT work", error))
        return false;
    run_work(submission);
    if ((transaction_failed(transaction) || transaction->rehearsal) &&
        !execute(store, "ROLLBACK TO work", error)) {
        if (transaction_failed(transaction))
            *error = transaction->error;
        return false;
    }
    return execute(store, "RELEASE work", error);
}

static void write_notices(const struct transaction *transaction)
{
    json_t *notice;
    size_t i;

    if (!transaction_failed(transaction) && !transaction->rehearsal)
        json_array_foreach (transaction->notices, i, notice)
            log_write((enum log_level)json_int_or(notice, "level", LOG_INFO),
                      json_incref(json_object_get(notice, "fields")), "%s",
                      json_text(notice, "message"));
}

static void run_group(struct store *store, struct submissions *group)
{
    struct submission *each;
    struct error error, ignored;
    bool sound = execute(store, store->driver->begin, &error);

    STAILQ_FOREACH (each, group, link)
        sound = sound && run_submission(store, each, &error);
    sound = sound && execute(store, "COMMIT", &error);
    if (!sound)
        execute(store, "ROLLBACK", &ignored);
    STAILQ_FOREACH (each, group, link) {
        if (!sound)
            each->transaction.error = error;
        write_notices(&each->transaction);
    }
}

/* Says whether another try is safe and may help. A commit with no answer may have happened. */
static bool try_alone(struct store *store, struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;
    struct error *error = &transaction->error, ignored;

    if (!store->driver->reconnect(store->connection, error))
        return false;
    if (submission->bare) {
        run_work(submission);
        return false;
    }
    if (execute(store, store->driver->begin, error))
        run_work(submission);
    if (!transaction_failed(transaction) && !transaction->rehearsal) {
        execute(store, "COMMIT", error);
        return false;
    }
    execute(store, "ROLLBACK", &ignored);
    return text_equal(error->code, STORE_DEADLOCK) || text_equal(error->code, STORE_UNREACHABLE);
}

/* In a shared database, a group would hold the locks of all its members, in no order. */
static void run_alone(struct store *store, struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;

    for (int tries = 1; try_alone(store, submission) && tries < MOST_TRIES; tries++) {
        json_decref(submission->result);
        submission->result = NULL;
        json_array_clear(transaction->notices);
        transaction->error = (struct error){0};
        transaction->rehearsal = false;
    }
    write_notices(transaction);
}

static void run_all(struct store *store, struct submissions *group)
{
    if (store->driver->shared)
        run_alone(store, STAILQ_FIRST(group));
    else
        run_group(store, group);
}

/* Those that waited behind a store that does not answer would each wait as long again. */
static void share_outage(struct store *store, const struct error *error)
{
    struct submission *each;

    if (!text_equal(error->code, STORE_UNREACHABLE))
        return;
    STAILQ_FOREACH (each, &store->waiting, link)
        each->transaction.error = *error;
    STAILQ_CONCAT(&store->finished, &store->waiting);
}

/* Called with the mutex held, as is the next. It does not sleep while a submission waits. */
static void await_news(struct store *store)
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

static bool migrate(struct store *store, struct error *error);

/* The store may have been down at the start. */
static void run_once_migrated(struct store *store, struct submissions *group)
{
    struct submission *first = STAILQ_FIRST(group);

    if (store->migrated || migrate(store, &first->transaction.error))
        run_all(store, group);
    else
        first->found_unusable = first->transaction.error.kind != ERROR_PASSING;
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
    share_outage(store, &next->transaction.error);
    event_active(store->reporter, 0, 0);
}

static void *serve_submissions(void *context)
{
    struct store *store = context;

    pthread_mutex_lock(&store->mutex);
    while (!store->closing || !STAILQ_EMPTY(&store->waiting)) {
        await_news(store);
        run_waiting(store);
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

        each->done(each->context, failed ? NULL : each->result,
                   failed ? &each->transaction.error : NULL);
        if (each->found_unusable && store->on_unusable) {
            store->on_unusable(store->owner, &each->transaction.error);
            store->on_unusable = NULL;
        }
    }
    submissions_free(&finished);
    if (json_object_size(called) && store->on_called)
        store->on_called(store->listener, called);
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

void store_submit(struct store *store, store_work *work, json_t *arguments, store_done *done,
                  void *context)
{
    enqueue(store, submission_new(store, work, arguments, done, context), false);
}

void store_submit_first(struct store *store, store_work *work, json_t *arguments, store_done *done,
                        void *context)
{
    enqueue(store, submission_new(store, work, arguments, done, context), true);
}

void store_submit_statement(struct store *store, store_work *work, json_t *arguments,
                            store_done *done, void *context)
{
    struct submission *submission = submission_new(store, work, arguments, done, context);

    submission->bare = true;
    enqueue(store, submission, true);
}

void store_listen(struct store *store, store_called *called, void *context)
{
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

static json_t *migrate_work(struct transaction *transaction, json_t *arguments)
{
    (void)arguments;
    migrate_store(transaction);
    return NULL;
}

static bool migrate(struct store *store, struct error *error)
{
    struct submissions group = STAILQ_HEAD_INITIALIZER(group);
    struct submission *submission = submission_new(store, migrate_work, NULL, NULL, NULL);

    STAILQ_INSERT_TAIL(&group, submission, link);
    run_all(store, &group);
    store->migrated = !transaction_failed(&submission->transaction);
    *error = submission->transaction.error;
    submissions_free(&group);
    return store->migrated;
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

static char *path_in(const char *folder)
{
    return xasprintf("%s/" STORE_FILE_NAME, folder);
}

bool store_exists(const char *folder)
{
    AUTO_FREE char *path = path_in(folder);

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

    /* Errors quote this, so it is not the URL. */
    store->location = url ? xstrdup("--store") : path_in(location->folder);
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
    store->reporter = must_allocate(event_new(loop, -1, 0, report_finished, store));
    if (open_files(store, location, error)) {
        store->has_thread = store->submitted >= 0 &&
                            pthread_create(&store->thread, NULL, serve_submissions, store) == 0;
        if (store->has_thread)
            return store;
        error_set(error, ERROR_PASSING, "no_thread", "cannot start the store's thread");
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
    if (store->connection)
        store->driver->close(store->connection);
    keyring_free(store->keyring);
    if (store->folder_lock >= 0)
        close(store->folder_lock);
    free(store->location);
    free(store);
}

bool store_failure_passes(const struct error *error)
{
    return text_equal(error->code, STORE_UNREACHABLE) || text_equal(error->code, STORE_DEADLOCK) ||
           text_equal(error->code, STORE_BUSY) || text_equal(error->code, STORE_FULL);
}

const struct driver *store_driver(const struct store *store)
{
    return store->driver;
}
