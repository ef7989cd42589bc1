#include "store/session.h"

#include "common/json.h"
#include "common/text.h"
#include "common/timer.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct store_session {
    struct session_settings settings;
    pthread_t thread;
    bool has_thread;
    int submitted; /* an eventfd, which wakes the thread */
    struct event *reporter;
    _Atomic bool listening;

    pthread_mutex_t mutex; /* guards what follows */
    struct submissions waiting, finished, spent;
    json_t *called;
    bool is_asleep, closing;
};

/* Fails the waiting submissions too, or each would wait out the same time-out in turn. */
static void fail_waiting(struct store_session *session, const struct error *error)
{
    struct submission *each;

    STAILQ_FOREACH (each, &session->waiting, link)
        each->transaction.error = *error;
    STAILQ_CONCAT(&session->finished, &session->waiting);
}

/* Waits for a submission or a notification. The caller holds the mutex. */
static void await_work(struct store_session *session)
{
    const struct session_settings *settings = &session->settings;
    bool listens = settings->called && settings->driver->listen;
    eventfd_t count;

    if (!listens && !STAILQ_EMPTY(&session->waiting))
        return;

    AUTO_JSON json_t *called = json_object();

    if ((session->is_asleep = STAILQ_EMPTY(&session->waiting)))
        eventfd_read(session->submitted, &count);
    pthread_mutex_unlock(&session->mutex);
    if (listens) {
        session->listening = settings->driver->is_listening(settings->connection);
        settings->driver->listen(settings->connection, session->submitted, called);
    } else {
        poll(&(struct pollfd){session->submitted, POLLIN, 0}, 1, -1);
    }
    pthread_mutex_lock(&session->mutex);
    json_object_update(session->called, called);
    if (json_object_size(called))
        event_active(session->reporter, 0, 0);
}

static void run_waiting(struct store_session *session)
{
    struct submissions group = STAILQ_HEAD_INITIALIZER(group);

    submissions_take_group(&session->waiting, &group);

    const struct submission *first = STAILQ_FIRST(&group);

    if (!first)
        return;
    pthread_mutex_unlock(&session->mutex);
    if (session->settings.run)
        session->settings.run(session->settings.context, &group);
    else
        submissions_run(&group);
    pthread_mutex_lock(&session->mutex);
    STAILQ_CONCAT(&session->finished, &group);
    if (text_equal(first->transaction.error.code, STORE_UNREACHABLE))
        fail_waiting(session, &first->transaction.error);
    event_active(session->reporter, 0, 0);
}

/* The loop's thread could free these, but it would keep taking this thread's allocator lock. */
static void free_spent(struct store_session *session)
{
    struct submissions spent = STAILQ_HEAD_INITIALIZER(spent);

    STAILQ_CONCAT(&spent, &session->spent);
    pthread_mutex_unlock(&session->mutex);
    submissions_free(&spent);
    pthread_mutex_lock(&session->mutex);
}

static void *serve_submissions(void *context)
{
    struct store_session *session = context;

    pthread_mutex_lock(&session->mutex);
    while (!session->closing || !STAILQ_EMPTY(&session->waiting)) {
        await_work(session);
        run_waiting(session);
        free_spent(session);
    }
    pthread_mutex_unlock(&session->mutex);
    return NULL;
}

EVENT_CALLBACK(report_finished)
{
    struct store_session *session = context;
    const struct session_settings *settings = &session->settings;
    struct submissions finished = STAILQ_HEAD_INITIALIZER(finished);
    AUTO_JSON json_t *called = json_object();
    struct submission *each;

    pthread_mutex_lock(&session->mutex);
    json_object_update(called, session->called);
    json_object_clear(session->called);
    STAILQ_CONCAT(&finished, &session->finished);
    pthread_mutex_unlock(&session->mutex);
    STAILQ_FOREACH (each, &finished, link) {
        bool failed = transaction_failed(&each->transaction);

        each->done(each->context, failed ? &each->transaction.error : NULL);
        if (settings->reported)
            settings->reported(settings->context, each);
    }
    pthread_mutex_lock(&session->mutex);
    STAILQ_CONCAT(&session->spent, &finished);
    pthread_mutex_unlock(&session->mutex);
    if (json_object_size(called))
        settings->called(settings->context, called);
}

struct store_session *store_session_new(const struct session_settings *settings)
{
    struct store_session *session = xcalloc(1, sizeof *session);

    session->settings = *settings;
    session->called = json_object();
    pthread_mutex_init(&session->mutex, NULL);
    session->submitted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    STAILQ_INIT(&session->waiting);
    STAILQ_INIT(&session->finished);
    STAILQ_INIT(&session->spent);
    session->reporter = must_allocate(event_new(settings->loop, -1, 0, report_finished, session));
    return session;
}

void store_session_free(struct store_session *session)
{
    if (!session)
        return;
    if (session->has_thread) {
        pthread_mutex_lock(&session->mutex);
        session->closing = true;
        eventfd_write(session->submitted, 1);
        pthread_mutex_unlock(&session->mutex);
        pthread_join(session->thread, NULL);
    }
    event_free(session->reporter);
    close(session->submitted);
    json_decref(session->called);
    submissions_free(&session->finished);
    submissions_free(&session->spent);
    session->settings.driver->close(session->settings.connection);
    keyring_free(session->settings.keyring);
    free(session);
}

struct submission *store_session_submission(const struct store_session *session,
                                            struct submission submission)
{
    const struct session_settings *settings = &session->settings;
    struct submission *copy = xmalloc(sizeof *copy);

    *copy = submission;
    copy->transaction = transaction_make(settings->driver, settings->connection, settings->location,
                                         settings->keyring);
    return copy;
}

void store_session_submit(struct store_session *session, struct submission *submission)
{
    struct error error;

    pthread_mutex_lock(&session->mutex);
    if (submission->kind == SUBMISSION_TICK || submission->kind == SUBMISSION_STATEMENT)
        STAILQ_INSERT_HEAD(&session->waiting, submission, link);
    else
        STAILQ_INSERT_TAIL(&session->waiting, submission, link);
    if (session->is_asleep || !session->has_thread)
        eventfd_write(session->submitted, 1);
    session->is_asleep = false;
    if (!session->has_thread && session->submitted >= 0)
        session->has_thread =
            pthread_create(&session->thread, NULL, serve_submissions, session) == 0;
    if (!session->has_thread) {
        error_set(&error, ERROR_TRANSIENT, "no_thread", "cannot start the store's thread");
        fail_waiting(session, &error);
        event_active(session->reporter, 0, 0);
    }
    pthread_mutex_unlock(&session->mutex);
}

bool store_session_recall(struct store_session *session, store_work *work, const void *context)
{
    struct submissions recalled = STAILQ_HEAD_INITIALIZER(recalled);
    struct submission *found;

    pthread_mutex_lock(&session->mutex);
    STAILQ_FOREACH (found, &session->waiting, link)
        if (found->work == work && found->context == context)
            break;
    if (found)
        STAILQ_REMOVE(&session->waiting, found, submission, link);
    pthread_mutex_unlock(&session->mutex);
    if (!found)
        return false;
    STAILQ_INSERT_TAIL(&recalled, found, link);
    submissions_free(&recalled);
    return true;
}

bool store_session_is_listening(const struct store_session *session)
{
    return session->listening;
}
