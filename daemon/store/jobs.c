#include "store/jobs.h"

#include "common/json.h"

/* Holds for a job, named `due`, that only a lack of room keeps from running. */
#define IS_RUNNABLE                                                                                \
    " due.state = 'queued' AND due.run_at <= $now"                                                 \
    " AND NOT EXISTS (" OF_ITS_PIPELINE " AND state = 'running')"                                  \
    " AND NOT EXISTS (" OF_ITS_PIPELINE " AND state = 'queued' AND attended > due.attended)"
#define OF_ITS_PIPELINE "SELECT 1 FROM jobs WHERE pipeline_id = due.pipeline_id"

#define IS_HELD "id = $id AND epoch = $epoch AND lease_until IS NOT NULL"

#define RUNNING "FROM jobs WHERE state = 'running'"
#define DUE_AND_OWN "FROM jobs AS due JOIN pipelines AS own ON own.id = due.pipeline_id"

/* Returns `more`, with the keys of `object` that it lacks. */
static json_t *with(json_t *object, json_t *more)
{
    json_object_update_missing(more, object);
    return more;
}

/* Makes room for one more job, by deleting the pipeline's oldest finished ones. */
static void trim(struct transaction *transaction, const char *pipeline_id)
{
    transaction_rows(transaction,
                     "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE pipeline_id = $id"
                     " ORDER BY id DESC LIMIT $kept OFFSET $kept - 1) AND finished_at IS NOT NULL"
                     " AND id NOT IN (SELECT max(id) FROM jobs WHERE pipeline_id = $id"
                     " AND request IS NOT NULL GROUP BY kind)",
                     json_pack("{ss si}", "id", pipeline_id, "kept", JOBS_KEPT));
}

json_t *jobs_add(struct transaction *transaction, const char *pipeline_id, const char *kind,
                 bool heavy, json_t *lease)
{
    trim(transaction, pipeline_id);
    return transaction_row(
        transaction,
        "INSERT INTO jobs (pipeline_id, kind, state, attended, heavy, owner, lease_until, run_at,"
        " created_at, destination_key) VALUES ($pipeline_id, $kind, 'queued', $attended, $heavy,"
        " $owner, $now + $lease_ms, $now, $now,"
        " (SELECT destination_key FROM pipelines WHERE id = $pipeline_id)) RETURNING *",
        with(lease, json_pack("{ss ss sb sb}", "pipeline_id", pipeline_id, "kind", kind, "attended",
                              lease != NULL, "heavy", heavy)));
}

/*
 * The jobs that have been due for longest, of those that would each fit alone. Thousands may wait
 * for a full destination, so the tests that need only the index come first.
 */
static json_t *choose(struct transaction *transaction, json_t *lease,
                      const struct claim_limits *limits)
{
    AUTO_FREE char *sql = xasprintf(
        "SELECT due.id, due.heavy, due.destination_key " DUE_AND_OWN
        " WHERE due.heavy <= $heavy AND due.destination_key NOT IN"
        " (SELECT destination_key " RUNNING " GROUP BY destination_key HAVING count(*) >= $most)"
        " AND (due.heavy = 0 OR due.destination_key NOT IN (SELECT destination_key " RUNNING
        " GROUP BY destination_key HAVING sum(heavy) >= $most_heavy))"
        " AND (due.attended = 0 OR due.owner = $owner) AND" IS_RUNNABLE
        " ORDER BY due.run_at LIMIT $room%s",
        transaction->driver->skip_locked);

    return transaction_rows(
        transaction, sql,
        with(lease, json_pack("{si sb si si}", "room", limits->room, "heavy",
                              limits->heavy_room > 0, "most", limits->per_destination, "most_heavy",
                              limits->heavy_per_destination)));
}

/* Whether the claims made since the choice have left room for it. */
static bool fits(const json_t *chosen, const json_t *running, const struct claim_limits *limits)
{
    const json_t *destination = json_object_get(chosen, "destination_key");
    int64_t all = 0, heavy = 0;
    json_t *other;
    size_t i;

    json_array_foreach (running, i, other)
        if (json_equal(json_object_get(other, "destination_key"), destination)) {
            all++;
            heavy += json_int_or(other, "heavy", 0);
        }
    return all < limits->per_destination &&
           (!json_int_or(chosen, "heavy", 0) ||
            (limits->heavy_room > 0 && heavy < limits->heavy_per_destination));
}

/* NULL if another job of its pipeline has been claimed since the choice. */
static json_t *take(struct transaction *transaction, json_t *lease, json_t *chosen)
{
    json_t *job = transaction_row(
        transaction,
        "SELECT due.id, due.pipeline_id, due.kind, due.attended, due.heavy, due.attempts,"
        " CASE WHEN own.epoch < $now THEN $now ELSE own.epoch + 1 END AS epoch,"
        " own.generation " DUE_AND_OWN " WHERE due.id = $id AND" IS_RUNNABLE,
        json_incref(chosen));

    if (!job)
        return NULL;
    transaction_rows(
        transaction,
        "UPDATE pipelines SET epoch = $epoch, fence = fence + 1 WHERE id = $pipeline_id",
        json_incref(job));
    transaction_rows(transaction,
                     "UPDATE jobs SET state = 'running', interrupted = 0, owner = $owner,"
                     " lease_until = $now + $lease_ms, epoch = $epoch, generation = $generation"
                     " WHERE id = $id",
                     with(job, json_copy(lease)));
    return job;
}

json_t *jobs_claim(struct transaction *transaction, json_t *lease, struct claim_limits limits)
{
    json_t *claimed = transaction_own(transaction, json_array()), *chosen, *each;
    size_t i;

    while (limits.room > 0 && json_array_size(chosen = choose(transaction, lease, &limits))) {
        bool may_be_more = json_array_size(chosen) == (size_t)limits.room;

        /* A choice cannot see the claims that other daemons have yet to commit. */
        transaction_lock(transaction, "claims");

        json_t *running =
            transaction_rows(transaction, "SELECT destination_key, heavy " RUNNING, NULL);

        json_array_foreach (chosen, i, each) {
            json_t *job = fits(each, running, &limits) ? take(transaction, lease, each) : NULL;

            if (!job)
                continue;
            json_array_append(claimed, job);
            json_array_append(running, each);
            limits.room--;
            limits.heavy_room -= (int)json_int_or(job, "heavy", 0);
        }
        if (!may_be_more)
            break;
    }
    return claimed;
}

json_t *jobs_owned(struct transaction *transaction, json_t *lease)
{
    return transaction_rows(transaction,
                            "SELECT id, epoch, interrupted, lease_until, (SELECT max(id) FROM inbox"
                            " WHERE pipeline_id = jobs.pipeline_id) AS last_event FROM jobs"
                            " WHERE lease_until IS NOT NULL AND owner = $owner",
                            json_incref(lease));
}

json_t *jobs_peek(struct transaction *transaction, json_t *ticket)
{
    return transaction_row(transaction, "SELECT * FROM jobs WHERE " IS_HELD, json_incref(ticket));
}

json_t *jobs_held(struct transaction *transaction, json_t *ticket)
{
    if (transaction->driver->shared) {
        AUTO_FREE char *lock = xasprintf(
            "SELECT 1 FROM pipelines WHERE id = (SELECT pipeline_id FROM jobs WHERE id = $id)%s",
            transaction->driver->lock_row);

        transaction_rows(transaction, lock, json_incref(ticket));
    }
    return jobs_peek(transaction, ticket);
}

void jobs_renew(struct transaction *transaction, json_t *job, json_t *lease)
{
    int64_t left = json_int_or(job, "lease_until", 0) - transaction->now;

    if (left < json_int_or(lease, "lease_ms", 0) * 3 / 4)
        transaction_rows(transaction,
                         "UPDATE jobs SET lease_until = $now + $lease_ms WHERE " IS_HELD,
                         with(lease, json_copy(job)));
}

json_t *jobs_abandoned(struct transaction *transaction, json_t *lease)
{
    /* Where the folder's lock admits one daemon, any other owner has ended. */
    AUTO_FREE char *sql =
        xasprintf("SELECT due.* " DUE_AND_OWN " WHERE lease_until IS NOT NULL"
                  " AND (lease_until < $now OR ($shared = 0 AND owner <> $owner))%s",
                  transaction->driver->skip_locked);

    return transaction_rows(transaction, sql,
                            with(lease, json_pack("{sb}", "shared", transaction->driver->shared)));
}

#define IS_FROM_THE_FUTURE " AND (epoch > $now + $margin OR created_at > $now + $margin)"

void jobs_rewind(struct transaction *transaction, json_t *lease, int64_t margin)
{
    json_t *values = with(lease, json_pack("{sI}", "margin", (json_int_t)margin));

    transaction_rows(transaction,
                     "UPDATE jobs SET run_at = $now, due_at = 0"
                     " WHERE state = 'queued' AND run_at > $now" IS_FROM_THE_FUTURE,
                     json_incref(values));
    transaction_rows(transaction,
                     "UPDATE jobs SET lease_until = $now + $lease_ms"
                     " WHERE lease_until > $now + $lease_ms" IS_FROM_THE_FUTURE,
                     values);
}

static void release(struct transaction *transaction, json_t *job, json_t *changes)
{
    transaction_rows(transaction,
                     "UPDATE jobs SET state = $state, run_at = $run_at, finished_at = $finished_at,"
                     " attempts = $attempts, heavy = $heavy, last_error = $last_error,"
                     " due_at = $due_at, owner = NULL, lease_until = NULL"
                     " WHERE id = $id AND epoch = $epoch",
                     with(job, changes));
}

void jobs_requeue(struct transaction *transaction, json_t *job, int64_t run_at)
{
    release(transaction, job,
            json_pack("{ss sI sI}", "state", "queued", "run_at", (json_int_t)run_at, "due_at",
                      (json_int_t)run_at));
}

void jobs_close(struct transaction *transaction, json_t *job)
{
    bool failed = json_is_object(json_object_get(job, "last_error"));

    release(transaction, job,
            json_pack("{ss sI}", "state", failed ? "failed" : "done", "finished_at",
                      (json_int_t)transaction->now));
}

void jobs_cancel(struct transaction *transaction, const char *pipeline_id)
{
    json_t *job,
        *queued = transaction_rows(
            transaction,
            "SELECT * FROM jobs WHERE pipeline_id = $id AND state = 'queued' AND attended = 0",
            json_pack("{ss}", "id", pipeline_id));
    size_t i;

    json_array_foreach (queued, i, job)
        jobs_close(transaction, job);
}

bool jobs_interrupt(struct transaction *transaction, const char *pipeline_id, bool attended_too)
{
    return transaction_row(transaction,
                           "UPDATE jobs SET interrupted = 1 WHERE pipeline_id = $id"
                           " AND state = 'running' AND attended <= $attended RETURNING id",
                           json_pack("{ss sb}", "id", pipeline_id, "attended", attended_too));
}

void jobs_hasten(struct transaction *transaction, int64_t id)
{
    transaction_rows(
        transaction,
        "UPDATE jobs SET due_at = 0, run_at = CASE WHEN run_at > $now THEN $now ELSE run_at END"
        " WHERE id = $id AND state = 'queued'",
        json_pack("{sI}", "id", (json_int_t)id));
}

bool jobs_wake(struct transaction *transaction, const char *pipeline_id)
{
    return transaction_row(transaction,
                           "UPDATE jobs SET run_at = $now WHERE pipeline_id = $id"
                           " AND state = 'queued' AND kind = 'sync' AND run_at > $now"
                           " AND (attempts = 0 OR last_error IS NULL) RETURNING id",
                           json_pack("{ss}", "id", pipeline_id));
}

void jobs_lighten(struct transaction *transaction, json_t *job)
{
    transaction_rows(transaction, "UPDATE jobs SET heavy = 0 WHERE id = $id", json_incref(job));
}

json_t *jobs_add_relist(struct transaction *transaction, const char *pipeline_id, const char *kind,
                        json_t *request)
{
    trim(transaction, pipeline_id);
    return transaction_row(
        transaction,
        "INSERT INTO jobs (pipeline_id, kind, state, attended, heavy, request, run_at, created_at)"
        " VALUES ($id, $kind, 'new', 0, 1, $request, $now, $now) RETURNING *",
        json_pack("{ss ss sO}", "id", pipeline_id, "kind", kind, "request", request));
}

json_t *jobs_open_relist(struct transaction *transaction, const char *pipeline_id)
{
    return transaction_row(transaction,
                           "SELECT * FROM jobs WHERE pipeline_id = $id"
                           " AND request IS NOT NULL AND finished_at IS NULL",
                           json_pack("{ss}", "id", pipeline_id));
}

json_t *jobs_last_of_kind(struct transaction *transaction, const char *pipeline_id,
                          const char *kind)
{
    return transaction_row(
        transaction,
        "SELECT * FROM jobs WHERE pipeline_id = $id AND kind = $kind ORDER BY id DESC LIMIT 1",
        json_pack("{ss ss}", "id", pipeline_id, "kind", kind));
}

void jobs_save_relist(struct transaction *transaction, json_t *job)
{
    transaction_rows(transaction,
                     "UPDATE jobs SET state = $state, progress = $progress,"
                     " last_error = $last_error, finished_at = $finished_at WHERE id = $id",
                     json_incref(job));
}

json_t *jobs_find(struct transaction *transaction, int64_t id)
{
    return transaction_row(transaction, "SELECT * FROM jobs WHERE id = $id",
                           json_pack("{sI}", "id", (json_int_t)id));
}

json_t *jobs_current(struct transaction *transaction, const char *pipeline_id)
{
    return transaction_row(
        transaction,
        "SELECT * FROM jobs WHERE pipeline_id = $id"
        " AND state IN ('queued', 'running') ORDER BY state DESC, run_at LIMIT 1",
        json_pack("{ss}", "id", pipeline_id));
}

json_t *jobs_all_current(struct transaction *transaction)
{
    json_t *by_pipeline = transaction_own(transaction, json_object()), *job;
    json_t *rows = transaction_rows(transaction,
                                    "SELECT pipeline_id, state, run_at FROM jobs"
                                    " WHERE state IN ('queued', 'running')"
                                    " ORDER BY state, run_at DESC",
                                    NULL);
    size_t i;

    json_array_foreach (rows, i, job)
        json_object_set(by_pipeline, json_text(job, "pipeline_id"), job);
    return by_pipeline;
}

json_t *jobs_list(struct transaction *transaction, json_t *filter)
{
    return transaction_rows(transaction,
                            "SELECT * FROM jobs WHERE id < coalesce($starting_after, id + 1)"
                            " AND pipeline_id = coalesce($pipeline, pipeline_id)"
                            " AND state = coalesce($state, state)"
                            " ORDER BY id DESC LIMIT $limit + 1",
                            json_incref(filter));
}

json_t *jobs_counts(struct transaction *transaction)
{
    return transaction_row(transaction,
                           "SELECT count(*) FILTER (WHERE state = 'queued') AS queued,"
                           " count(*) FILTER (WHERE state = 'queued' AND run_at <= $now) AS due,"
                           " count(*) FILTER (WHERE state = 'running') AS running"
                           " FROM jobs WHERE state IN ('queued', 'running')",
                           NULL);
}

json_t *jobs_outlook(struct transaction *transaction, size_t most)
{
    return transaction_row(
        transaction,
        "SELECT (SELECT min(run_at) FROM jobs WHERE state = 'queued' AND run_at > $now) AS next_at,"
        " (SELECT min(lease_until) FROM jobs WHERE lease_until >= $now) AS next_expiry,"
        " (SELECT count(*) FROM (SELECT 1 FROM jobs AS due WHERE due.heavy = 0 AND" IS_RUNNABLE
        " LIMIT $most) AS short) AS short_waiting,"
        " count(*) AS waiting FROM (SELECT 1 FROM jobs AS due WHERE" IS_RUNNABLE
        " LIMIT $most) AS runnable",
        json_pack("{sI}", "most", (json_int_t)most));
}

int64_t jobs_longest_wait(struct transaction *transaction)
{
    const json_t *row = transaction_row(
        transaction,
        "SELECT min(run_at) AS since FROM jobs AS due WHERE state = 'queued' AND run_at <= $now"
        " AND NOT EXISTS (" OF_ITS_PIPELINE " AND state = 'running')",
        NULL);

    return transaction->now - json_int_or(row, "since", transaction->now);
}
