#include "store/submission.h"

#include "common/json.h"
#include "common/text.h"

#include <sys/param.h>

enum { MOST_TRIES = 3, LARGEST_GROUP = 128 };

/* How a try at a transaction has ended. */
enum ending {
    ENDED_WELL,
    ENDED_UNDONE,  /* nothing took effect */
    ENDED_UNKNOWN, /* the commit got no answer, and may have taken effect */
};

void submissions_free(struct submissions *list)
{
    for (struct submission *each = STAILQ_FIRST(list), *next; each; each = next) {
        next = STAILQ_NEXT(each, link);
        transaction_release(&each->transaction);
        free(each->pipeline_id);
        free(each);
    }
    STAILQ_INIT(list);
}

/*
 * In a shared database only steps share a commit. Each locks one pipeline, and all those locks are
 * taken at once and in order, so they cannot deadlock. A pipeline's later steps keep waiting.
 */
static bool may_join(const struct submission *first, const struct submission *other,
                     json_t *pipelines)
{
    if (!first->transaction.driver->shared)
        return first->kind != SUBMISSION_READ;
    if (first->kind != SUBMISSION_STEP || other->kind != SUBMISSION_STEP ||
        json_object_get(pipelines, other->pipeline_id))
        return false;
    return json_object_set_new_nocheck(pipelines, other->pipeline_id, json_true()) == 0;
}

void submissions_take_group(struct submissions *waiting, struct submissions *group)
{
    struct submissions passed = STAILQ_HEAD_INITIALIZER(passed);
    const struct submission *first = STAILQ_FIRST(waiting);
    AUTO_JSON json_t *pipelines = json_object();
    struct submission *each;

    for (size_t count = 0; count < LARGEST_GROUP && (each = STAILQ_FIRST(waiting));) {
        if (each->runs_alone && each != first)
            break;

        bool joins = !first->runs_alone && may_join(first, each, pipelines);

        STAILQ_REMOVE_HEAD(waiting, link);
        STAILQ_INSERT_TAIL(joins || each == first ? group : &passed, each, link);
        if (!joins && each == first)
            break;
        count += joins;
    }
    STAILQ_CONCAT(&passed, waiting);
    STAILQ_CONCAT(waiting, &passed);
}

/* Runs a statement even if the transaction has failed. */
static bool execute(const struct transaction *transaction, const char *sql, struct error *error)
{
    AUTO_JSON json_t *rows = transaction->driver->query(transaction->connection, sql, NULL, error);

    return rows;
}

static bool is_kept(const struct transaction *transaction)
{
    return !transaction_failed(transaction) && !transaction->is_dry_run;
}

/* False if the enclosing transaction is lost too, as after a full disk. */
static bool run_in_savepoint(struct submission *submission, struct error *error)
{
    struct transaction *transaction = &submission->transaction;

    if (!execute(transaction, "SAVEPOINT work", error))
        return false;
    submission->work(transaction, submission->context);
    if (!is_kept(transaction) && !execute(transaction, "ROLLBACK TO work", error)) {
        if (transaction_failed(transaction))
            *error = transaction->error;
        return false;
    }
    return execute(transaction, "RELEASE work", error);
}

static bool run_bare(struct submission *submission, struct error *error)
{
    struct transaction *transaction = &submission->transaction;

    if (!transaction_failed(transaction))
        submission->work(transaction, submission->context);
    if (transaction_failed(transaction))
        *error = transaction->error;
    return is_kept(transaction);
}

static void preload(struct submission *const *members, size_t count)
{
    struct lookup_request requests[LARGEST_GROUP];

    for (size_t i = 0; i < count; i++)
        requests[i] = (struct lookup_request){members[i]->pipeline_id, members[i]->lookups};
    lookup_preload(&members[0]->transaction, requests, count);
    for (size_t i = 1; i < count; i++)
        members[i]->transaction.preloaded = members[0]->transaction.preloaded;
}

static void start_over(struct transaction *transaction, struct statement_queue *queue)
{
    json_array_clear(transaction->notices);
    transaction->error = (struct error){0};
    transaction->is_dry_run = false;
    transaction->preloaded = NULL;
    transaction->queue = transaction->driver->query_all ? queue : NULL;
}

/*
 * Runs the members in one transaction. In SQLite a savepoint costs a copy of each page that
 * changes, so steps and ticks go without; their failure undoes the whole.
 */
static enum ending try_together(struct submission *const *members, size_t count,
                                struct error *error)
{
    struct transaction *first = &members[0]->transaction;
    const struct driver *driver = first->driver;
    struct statement_queue queue = {0};
    struct error ignored;

    *error = (struct error){0};
    for (size_t i = 0; i < count; i++)
        start_over(&members[i]->transaction, &queue);
    transaction_begin(first,
                      members[0]->kind == SUBMISSION_READ ? driver->begin_reading : driver->begin);
    for (size_t i = 1; i < count; i++)
        members[i]->transaction.now = first->now;
    preload(members, count);

    bool ok = !transaction_failed(first);

    if (!ok)
        *error = first->error;
    for (size_t i = 0; ok && i < count; i++)
        ok = count > 1 && members[i]->kind == SUBMISSION_WRITE ? run_in_savepoint(members[i], error)
                                                               : run_bare(members[i], error);

    bool committed = ok && transaction_commit(first, error);

    statement_queue_clear(&queue);
    for (size_t i = 0; i < count; i++)
        members[i]->transaction.queue = NULL;
    if (committed)
        return ENDED_WELL;
    execute(first, "ROLLBACK", &ignored);
    if (text_equal(error->code, STORE_FULL) && driver->reclaim)
        execute(first, driver->reclaim, &ignored);
    return ok && text_equal(error->code, STORE_UNREACHABLE) ? ENDED_UNKNOWN : ENDED_UNDONE;
}

static bool is_connected(const struct transaction *transaction, struct error *error)
{
    return !transaction->driver->reconnect ||
           transaction->driver->reconnect(transaction->connection, error);
}

/* Tries again after a deadlock or a lost connection. False leaves the cause, if any, in `error`. */
static bool run_together(struct submission *const *members, size_t count, struct error *error)
{
    for (int tries = 1; is_connected(&members[0]->transaction, error); tries++) {
        enum ending ending = try_together(members, count, error);

        if (ending != ENDED_UNDONE || tries == MOST_TRIES ||
            !(text_equal(error->code, STORE_DEADLOCK) ||
              text_equal(error->code, STORE_UNREACHABLE)))
            return ending == ENDED_WELL;
    }
    return false;
}

/* Whether each member would meet the same failure alone, perhaps after a long wait. */
static bool fails_all(const struct driver *driver, const struct error *error)
{
    return text_equal(error->code, STORE_UNREACHABLE) ||
           (!driver->shared && text_equal(error->code, STORE_BUSY));
}

/* A group that fails is halved, until the member that is at fault is alone. */
// NOLINTNEXTLINE(misc-no-recursion): at most as deep as the logarithm of LARGEST_GROUP
static void run_members(struct submission *const *members, size_t count)
{
    struct error error;

    if (run_together(members, count, &error))
        return;
    if (count == 1 || fails_all(members[0]->transaction.driver, &error)) {
        for (size_t i = 0; i < count; i++)
            members[i]->transaction.error = error;
        return;
    }
    /* Each half would wait out the lock again. */
    size_t part = text_equal(error.code, STORE_BUSY) ? 1 : (count + 1) / 2;

    for (size_t done = 0; done < count; done += part)
        run_members(members + done, MIN(part, count - done));
}

static void write_notices(const struct transaction *transaction)
{
    json_t *notice;
    size_t i;

    if (is_kept(transaction))
        json_array_foreach (transaction->notices, i, notice)
            log_write((enum log_level)json_int_or(notice, "level", LOG_INFO),
                      json_incref(json_object_get(notice, "fields")), "%s",
                      json_text(notice, "message"));
}

void submissions_run(struct submissions *group)
{
    struct submission *members[LARGEST_GROUP], *each = STAILQ_FIRST(group);
    size_t count = 0;

    if (each->kind == SUBMISSION_STATEMENT) {
        if (is_connected(&each->transaction, &each->transaction.error))
            each->work(&each->transaction, each->context);
        return;
    }
    do
        members[count++] = each;
    while ((each = STAILQ_NEXT(each, link)));
    run_members(members, count);
    for (size_t i = 0; i < count; i++)
        write_notices(&members[i]->transaction);
}
