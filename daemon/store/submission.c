#include "store/submission.h"

#include "common/json.h"
#include "common/text.h"

enum { MOST_TRIES = 3 };

void submissions_free(struct submissions *list)
{
    for (struct submission *each = STAILQ_FIRST(list), *next; each; each = next) {
        next = STAILQ_NEXT(each, link);
        transaction_release(&each->transaction);
        free(each);
    }
    STAILQ_INIT(list);
}

/* Runs a statement even if the transaction has failed. */
static bool execute(const struct transaction *transaction, const char *sql, struct error *error)
{
    AUTO_JSON json_t *rows = transaction->driver->query(transaction->connection, sql, NULL, error);

    return rows;
}

static void run_work(struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;

    if (!submission->is_one_statement)
        transaction_read_clock(transaction);
    if (!transaction_failed(transaction))
        submission->work(transaction, submission->context);
}

/* False if the enclosing transaction is lost too, as after a full disk. */
static bool run_in_savepoint(struct submission *submission, struct error *error)
{
    struct transaction *transaction = &submission->transaction;

    if (!execute(transaction, "SAVEPOINT work", error))
        return false;
    run_work(submission);
    if ((transaction_failed(transaction) || transaction->is_dry_run) &&
        !execute(transaction, "ROLLBACK TO work", error)) {
        if (transaction_failed(transaction))
            *error = transaction->error;
        return false;
    }
    return execute(transaction, "RELEASE work", error);
}

static void write_notices(const struct transaction *transaction)
{
    json_t *notice;
    size_t i;

    if (!transaction_failed(transaction) && !transaction->is_dry_run)
        json_array_foreach (transaction->notices, i, notice)
            log_write((enum log_level)json_int_or(notice, "level", LOG_INFO),
                      json_incref(json_object_get(notice, "fields")), "%s",
                      json_text(notice, "message"));
}

static void run_group(struct submissions *group)
{
    const struct transaction *transaction = &STAILQ_FIRST(group)->transaction;
    struct submission *each;
    struct error error, ignored;
    bool ok = execute(transaction, transaction->driver->begin, &error);

    STAILQ_FOREACH (each, group, link)
        ok = ok && run_in_savepoint(each, &error);
    ok = ok && execute(transaction, "COMMIT", &error);
    if (!ok)
        execute(transaction, "ROLLBACK", &ignored);
    if (!ok && text_equal(error.code, STORE_FULL) && transaction->driver->reclaim)
        execute(transaction, transaction->driver->reclaim, &ignored);
    STAILQ_FOREACH (each, group, link) {
        if (!ok)
            each->transaction.error = error;
        write_notices(&each->transaction);
    }
}

/* Returns whether a retry is safe and may help. A commit with no answer may have taken effect. */
static bool try_alone(struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;
    struct error *error = &transaction->error, ignored;

    if (!transaction->driver->reconnect(transaction->connection, error))
        return false;
    if (submission->is_one_statement) {
        run_work(submission);
        return false;
    }
    if (execute(transaction, transaction->driver->begin, error))
        run_work(submission);
    if (!transaction_failed(transaction) && !transaction->is_dry_run) {
        execute(transaction, "COMMIT", error);
        return false;
    }
    execute(transaction, "ROLLBACK", &ignored);
    return text_equal(error->code, STORE_DEADLOCK) || text_equal(error->code, STORE_UNREACHABLE);
}

static void run_alone(struct submission *submission)
{
    struct transaction *transaction = &submission->transaction;

    for (int tries = 1; try_alone(submission) && tries < MOST_TRIES; tries++) {
        json_array_clear(transaction->notices);
        transaction->error = (struct error){0};
        transaction->is_dry_run = false;
    }
    write_notices(transaction);
}

void submissions_run(struct submissions *group)
{
    if (STAILQ_FIRST(group)->transaction.driver->shared)
        run_alone(STAILQ_FIRST(group));
    else
        run_group(group);
}
