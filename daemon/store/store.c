#include "store/store.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "store/folder.h"
#include "store/migrate.h"
#include "store/session.h"
#include "store/space.h"

#include <unistd.h>

struct store {
    const struct driver *driver;
    char *location;
    int folder_lock;
    struct store_session *writer, *reader;
    _Atomic bool migrated;
    double reader_rests_until; /* on the monotonic clock */

    store_called *on_called;
    const char *listener_name;
    void *listener;
    store_unusable *on_unusable;
    void *owner;
    struct {
        store_called *called;
        void *context;
    } watchers[TOPIC_COUNT];
};

static void migrate_work(struct transaction *transaction, void *context)
{
    (void)context;
    migrate_store(transaction);
}

static bool migrate(struct store *store, struct error *error)
{
    struct submissions group = STAILQ_HEAD_INITIALIZER(group);
    struct submission *submission =
        store_session_submission(store->writer, (struct submission){.work = migrate_work});

    STAILQ_INSERT_TAIL(&group, submission, link);
    submissions_run(&group);
    store->migrated = !transaction_failed(&submission->transaction);
    *error = submission->transaction.error;
    submissions_free(&group);
    return store->migrated;
}

/* Migrates first if the store was down when the daemon started. */
static void run_once_migrated(void *context, struct submissions *group)
{
    struct store *store = context;
    struct submission *each;
    struct error error;

    if (store->migrated || migrate(store, &error)) {
        submissions_run(group);
        return;
    }
    STAILQ_FOREACH (each, group, link) {
        each->transaction.error = error;
        each->found_unusable = error.kind != ERROR_TRANSIENT;
    }
}

static bool uses_reader(const struct store *store)
{
    return store->migrated && clock_monotonic() >= store->reader_rests_until;
}

/* A server that is out of connections may refuse the reader while the writer keeps its own. */
static void note_failed_read(struct store *store, const struct error *error)
{
    if (!uses_reader(store) || !text_equal(error->code, STORE_UNREACHABLE))
        return;
    store->reader_rests_until = clock_monotonic() + MINUTE;
    log_error(LOG_WARN, NULL, "using the write connection for reads, for a minute", error);
}

static void on_reported(void *context, const struct submission *submission)
{
    struct store *store = context;

    if (submission->kind == SUBMISSION_READ)
        note_failed_read(store, &submission->transaction.error);
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++)
        if (submission->transaction.has_changed[topic] && store->watchers[topic].called &&
            !transaction_failed(&submission->transaction))
            store->watchers[topic].called(store->watchers[topic].context);
    if (submission->found_unusable && store->on_unusable) {
        store->on_unusable(store->owner, &submission->transaction.error);
        store->on_unusable = NULL;
    }
}

static void on_called(void *context, const json_t *owners)
{
    struct store *store = context;

    if (store->on_called &&
        (json_object_get(owners, "") || json_object_get(owners, store->listener_name)))
        store->on_called(store->listener);
}

static void submit(struct store *store, struct submission submission)
{
    struct store_session *session =
        submission.kind == SUBMISSION_READ && uses_reader(store) ? store->reader : store->writer;

    store_session_submit(session, store_session_submission(session, submission));
}

#define SUBMISSION(its_kind) .kind = (its_kind), .work = work, .done = done, .context = context

void store_submit(struct store *store, store_work *work, store_done *done, void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_WRITE)});
}

void store_submit_alone(struct store *store, store_work *work, store_done *done, void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_WRITE), .runs_alone = true});
}

void store_submit_step(struct store *store, const char *pipeline_id,
                       const struct lookup *const *lookups, store_work *work, store_done *done,
                       void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_STEP),
                                      .pipeline_id = xstrdup(pipeline_id), .lookups = lookups});
}

void store_submit_read(struct store *store, const char *pipeline_id,
                       const struct lookup *const *lookups, store_work *work, store_done *done,
                       void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_READ),
                                      .pipeline_id = xstrdup(pipeline_id), .lookups = lookups});
}

void store_submit_first(struct store *store, store_work *work, store_done *done, void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_TICK)});
}

bool store_recall(struct store *store, store_work *work, const void *context)
{
    return store_session_recall(store->writer, work, context);
}

void store_submit_statement(struct store *store, store_work *work, store_done *done, void *context)
{
    submit(store, (struct submission){SUBMISSION(SUBMISSION_STATEMENT)});
}

void store_listen(struct store *store, const char *owner, store_called *called, void *context)
{
    store->listener_name = owner;
    store->on_called = called;
    store->listener = context;
}

void store_watch(struct store *store, enum topic topic, store_called *called, void *context)
{
    store->watchers[topic].called = called;
    store->watchers[topic].context = context;
}

void store_on_unusable(struct store *store, store_unusable *callback, void *context)
{
    store->on_unusable = callback;
    store->owner = context;
}

bool store_is_listening(const struct store *store)
{
    return store_session_is_listening(store->writer);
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

/* Each session has keys of its own, since it reloads them when the key file changes. */
static struct store_session *open_session(struct store *store, struct event_base *loop,
                                          const struct store_location *location, bool writes,
                                          struct error *error)
{
    const struct driver *driver = store->driver;
    const char *address = location->url ? location->url : store->location;
    struct session_settings settings = {.loop = loop,
                                        .driver = driver,
                                        .location = store->location,
                                        .keyring = keyring_load(location->key_file, error),
                                        .run = writes ? run_once_migrated : NULL,
                                        .reported = on_reported,
                                        .called = writes ? on_called : NULL,
                                        .context = store};
    bool inspects = writes && !location->url && store_exists(location->folder);

    if (settings.keyring && (!inspects || store_sqlite_inspect(address, error)) &&
        (settings.connection = (writes ? driver->open : driver->open_reader)(address, error)))
        return store_session_new(&settings);
    keyring_free(settings.keyring);
    return NULL;
}

static bool open_files(struct store *store, struct event_base *loop,
                       const struct store_location *location, struct error *error)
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
    return (store->writer = open_session(store, loop, location, true, error)) &&
           migrate_unless_down(store, error) &&
           (store->reader = open_session(store, loop, location, false, error));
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
    if (!open_files(store, loop, location, error)) {
        store_close(store);
        return NULL;
    }
    if (!location->url)
        space_make_reserve(store->location);
    return store;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    /* The last connection to SQLite empties the write-ahead log, which a reader cannot do. */
    store_session_free(store->reader);
    store_session_free(store->writer);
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
