#include "store/jobs.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"
#include "store/labels.h"
#include "store/rows.h"
#include "workflows/job_kind.h"

#define IS_RUNNING "state IN ('running', 'stopping')"
#define IS_CURRENT "state IN ('queued', 'running', 'stopping')"
#define IS_HELD "id = $id AND epoch = $epoch AND lease_until IS NOT NULL"
#define IS_CURRENT_WRITER IS_CURRENT " AND only_reads = 0"
/* Only one job runs in a slot. A pipeline has one for jobs that only read, and one for all else. */
#define SLOT(job)                                                                                  \
    " CASE WHEN " job ".only_reads <> 0 THEN " job ".pipeline_id || ' reader' ELSE " job           \
    ".pipeline_id END"
#define OWN_SLOT SLOT("jobs")
#define DUE_SLOT SLOT("due")

/* The jobs that run, and the queued ones of clients. A statement reads them once. */
#define WITH_LEASED                                                                                \
    "WITH leased AS MATERIALIZED (SELECT" OWN_SLOT " AS slot, destination_key, heavy, lane,"       \
    " state <> 'queued' AS runs FROM jobs WHERE lease_until IS NOT NULL) "
#define RUNNING "FROM leased WHERE runs"
/* A lane is one connection for all its jobs, and comes out of the share of long jobs. */
#define LANES "count(DISTINCT lane)"

/* Holds for a job, named `due`, that only a lack of room keeps from running. */
#define IS_RUNNABLE                                                                                \
    " due.state = 'queued' AND due.run_at <= $now"                                                 \
    " AND" DUE_SLOT " NOT IN (SELECT slot " RUNNING ")"                                            \
    " AND (due.attended <> 0 OR" DUE_SLOT " NOT IN (SELECT slot FROM leased))"

/* As the index jobs_with_news has it. */
#define HAS_NEWS "due.has_news <> 0 AND due.state = 'queued'"

#define DUE_AND_OWN "FROM jobs AS due JOIN pipelines AS own ON own.id = due.pipeline_id"

static struct jobs jobs_of(struct transaction *transaction, const json_t *rows)
{
    return (struct jobs){rows_to_jobs(transaction, rows), json_array_size(rows)};
}

static struct jobs select_jobs(struct transaction *transaction, const char *sql, json_t *parameters)
{
    return jobs_of(transaction, transaction_rows(transaction, sql, parameters));
}

static const struct job *first_of(struct jobs jobs)
{
    return jobs.count ? jobs.items : NULL;
}

/* The names of the known kinds, as a list in SQL. A newer daemon may share the store. */
static const char *known_kinds(struct transaction *transaction)
{
    AUTO_BUFFER struct buffer list = {0};

    for (const struct job_kind *const *kind = job_kinds; *kind; kind++)
        buffer_printf(&list, "%s'%s'", list.size ? ", " : "", (*kind)->name);
    return arena_text(&transaction->arena, list.data);
}

int64_t jobs_insert(struct transaction *transaction, const struct job *job)
{
    /* The last verify and the last resync are kept, since a pipeline's status shows them. */
    transaction_rows(transaction,
                     "DELETE FROM jobs WHERE id IN (SELECT id FROM jobs WHERE pipeline_id = $id"
                     " ORDER BY id DESC LIMIT $kept OFFSET $kept - 1) AND finished_at IS NOT NULL"
                     " AND id NOT IN (SELECT max(id) FROM jobs WHERE pipeline_id = $id"
                     " AND request IS NOT NULL GROUP BY kind)",
                     json_pack("{ss si}", "id", job->pipeline_id, "kept", JOBS_KEPT));
    return rows_insert(transaction, "jobs", job_columns, job);
}

const struct lookup unfinished_jobs = {
    "SELECT " SPARSE
    " * FROM jobs WHERE pipeline_id = $id AND finished_at IS NULL ORDER BY pipeline_id, id",
    "pipeline_id", false};

struct jobs jobs_unfinished(struct transaction *transaction, const char *pipeline_id)
{
    return jobs_of(transaction, lookup_rows(transaction, &unfinished_jobs, pipeline_id));
}

#define CLAIMED_COLUMNS                                                                            \
    "due.id, due.pipeline_id, due.kind, due.attended, due.heavy, due.attempts,"                    \
    " due.destination_key, CASE WHEN own.epoch < $now THEN $now ELSE own.epoch + 1 END AS epoch,"  \
    " own.generation "

/*
 * The jobs that have been due for longest, of those that would each fit alone. Thousands may wait
 * for a full destination, so the tests that need only the index come first.
 */
static struct jobs choose(struct transaction *transaction, struct lease lease,
                          const struct claim_limits *limits)
{
    AUTO_FREE char *sql = xasprintf(
        WITH_LEASED
        "SELECT " CLAIMED_COLUMNS DUE_AND_OWN
        " WHERE due.heavy <= $heavy AND due.destination_key NOT IN"
        " (SELECT destination_key " RUNNING " GROUP BY destination_key"
        " HAVING count(*) - count(lane) + " LANES " >= $most)"
        " AND (due.heavy = 0 OR due.destination_key NOT IN (SELECT destination_key " RUNNING
        " GROUP BY destination_key HAVING sum(heavy) > 0 AND sum(heavy) + " LANES
        " >= $most_heavy))"
        " AND (due.attended = 0 OR due.owner = $owner) AND due.kind IN (%s) AND" IS_RUNNABLE
        "%s ORDER BY due.run_at LIMIT $room%s",
        known_kinds(transaction), limits->news_first ? " AND " HAS_NEWS : "",
        transaction->driver->skip_locked);

    return select_jobs(transaction, sql,
                       json_pack("{ss si sb si si}", "owner", lease.owner, "room", limits->room,
                                 "heavy", limits->long_room > 0, "most", limits->per_destination,
                                 "most_heavy", limits->long_per_destination));
}

/*
 * Whether the running jobs, which include the claims made since the choice, leave room for it. The
 * jobs of a lane are adjacent.
 */
static bool fits(const struct job *chosen, const struct jobs running[2],
                 const struct claim_limits *limits)
{
    int all = 0, long_ones = 0, lanes = 0;

    for (const struct jobs *jobs = running; jobs < running + 2; jobs++)
        for (const struct job *other = jobs->items; other < jobs->items + jobs->count; other++)
            if (text_equal(other->destination_key, chosen->destination_key) &&
                !(other->lane && other > jobs->items && text_equal(other->lane, other[-1].lane))) {
                all++;
                long_ones += other->is_long;
                lanes += other->lane != NULL;
            }
    return all < limits->per_destination &&
           (!chosen->is_long || (limits->long_room > 0 &&
                                 (!long_ones || long_ones + lanes < limits->long_per_destination)));
}

static bool has_slot_of(struct jobs jobs, const struct job *chosen)
{
    for (const struct job *job = jobs.items; job < jobs.items + jobs.count; job++)
        if (text_equal(job->pipeline_id, chosen->pipeline_id) &&
            job_is_writer(job) == job_is_writer(chosen))
            return true;
    return false;
}

static void take(struct transaction *transaction, struct lease lease, const struct job *job)
{
    transaction_write(
        transaction, "pipelines", job->pipeline_id,
        "UPDATE pipelines SET epoch = $epoch, fence = fence + 1 " EACH_ROW " WHERE id = $id",
        json_pack("{ss sI}", "id", job->pipeline_id, "epoch", (json_int_t)job->epoch));
    transaction_write(
        transaction, "jobs", job->pipeline_id,
        "UPDATE jobs SET state = 'running', owner = $owner, epoch = $epoch, lane = NULL,"
        " lease_until = $until, generation = $generation " EACH_ROW " WHERE id = $id",
        json_pack("{sI ss sI sI sI}", "id", (json_int_t)job->id, "owner", lease.owner, "until",
                  (json_int_t)transaction->now + lease.ms, "epoch", (json_int_t)job->epoch,
                  "generation", (json_int_t)job->generation));
}

/*
 * The jobs that rule a claim out: those that run, and those of clients, which go first. The choice
 * has locked its rows and read them as they now are, but it saw other rows as of an earlier moment.
 * Nor could it see the claims that other daemons had yet to commit.
 */
static void find_rivals(struct transaction *transaction, struct jobs *running, struct jobs *urgent)
{
    transaction_lock(transaction, "claims");

    struct jobs all =
        select_jobs(transaction,
                    "SELECT pipeline_id, destination_key, heavy, state = 'queued' AS"
                    " attended, lane, kind FROM jobs WHERE lease_until IS NOT NULL ORDER BY 4, 5",
                    NULL);

    *running = (struct jobs){all.items, 0};
    while (running->count < all.count && !all.items[running->count].has_client)
        running->count++;
    *urgent = (struct jobs){all.items + running->count, all.count - running->count};
}

struct jobs jobs_claim(struct transaction *transaction, struct lease lease,
                       struct claim_limits limits)
{
    size_t most = limits.room > 0 ? (size_t)limits.room : 0;
    struct jobs claimed = {arena_allocate(&transaction->arena, most, sizeof(struct job)), 0};

    for (bool may_be_more = true; may_be_more && limits.room > 0;) {
        struct jobs chosen = choose(transaction, lease, &limits), urgent;
        struct jobs running[] = {{0}, {claimed.items + claimed.count, 0}};

        bool is_full = chosen.count == (size_t)limits.room;

        may_be_more = is_full || limits.news_first;
        limits.news_first &= is_full;
        if (!chosen.count)
            continue;
        find_rivals(transaction, &running[0], &urgent);
        for (const struct job *job = chosen.items; job < chosen.items + chosen.count; job++) {
            if (has_slot_of(running[0], job) || has_slot_of(running[1], job) ||
                (!job->has_client && has_slot_of(urgent, job)) || !fits(job, running, &limits))
                continue;
            take(transaction, lease, job);
            claimed.items[claimed.count++] = *job;
            running[1].count++;
            limits.room--;
            limits.long_room -= job->is_long;
        }
    }
    return claimed;
}

bool jobs_is_held(struct transaction *transaction, struct ticket ticket)
{
    const json_t *row, *rows = lookup_rows(transaction, &unfinished_jobs, ticket.pipeline_id);
    size_t i;

    json_array_foreach (rows, i, row)
        if (json_int_or(row, "id", 0) == ticket.id)
            return json_int_or(row, "epoch", 0) == ticket.epoch &&
                   json_int_or(row, "lease_until", 0);
    return false;
}

/* Where the folder's lock admits one daemon, any other owner has ended. */
#define IS_ABANDONED "(lease_until < $now OR ($shared = 0 AND owner <> $owner))"

const json_t *jobs_ask_held(struct transaction *transaction, struct lease lease)
{
    return transaction_ask(
        transaction,
        "SELECT " SPARSE " id, pipeline_id, epoch, lease_until, owner = $owner AS is_own,"
        " state = 'stopping' AS is_stopping,"
        " (SELECT max(id) FROM inbox WHERE pipeline_id = jobs.pipeline_id) AS last_event,"
        " (SELECT max(id) FROM refreshes WHERE pipeline_id = jobs.pipeline_id AND result IS NULL"
        " AND expires_at > $now) AS last_refresh"
        " FROM jobs WHERE lease_until IS NOT NULL AND (owner = $owner OR " IS_ABANDONED ")",
        json_pack("{ss sb}", "owner", lease.owner, "shared", transaction->driver->shared));
}

struct held_job *jobs_held(struct transaction *transaction, const json_t *rows, size_t *count)
{
    static const struct mapping columns[] = {
        MAP(held_job, id),          MAP(held_job, pipeline_id),  MAP(held_job, epoch),
        MAP(held_job, lease_until), MAP(held_job, is_own),       MAP(held_job, is_stopping),
        MAP(held_job, last_event),  MAP(held_job, last_refresh), {0},
    };

    transaction_await(transaction, rows);

    struct held_job *all = arena_allocate(&transaction->arena, json_array_size(rows), sizeof *all);

    for (*count = 0; *count < json_array_size(rows); ++*count)
        mapping_parse(columns, json_array_get(rows, *count), &all[*count], NULL);
    return all;
}

void jobs_renew(struct transaction *transaction, const struct held_job *job, struct lease lease)
{
    if (job->lease_until - transaction->now < lease.ms * 3 / 4)
        transaction_write(transaction, "jobs", job->pipeline_id,
                          "UPDATE jobs SET lease_until = $until " EACH_ROW " WHERE " IS_HELD,
                          json_pack("{sI sI sI}", "id", (json_int_t)job->id, "epoch",
                                    (json_int_t)job->epoch, "until",
                                    (json_int_t)transaction->now + lease.ms));
}

struct jobs jobs_abandoned(struct transaction *transaction, struct lease lease)
{
    AUTO_FREE char *sql = xasprintf("SELECT due.id, due.pipeline_id, due.epoch " DUE_AND_OWN
                                    " WHERE lease_until IS NOT NULL"
                                    " AND " IS_ABANDONED " AND kind IN (%s)%s",
                                    known_kinds(transaction), transaction->driver->skip_locked);

    return select_jobs(
        transaction, sql,
        json_pack("{ss sb}", "owner", lease.owner, "shared", transaction->driver->shared));
}

#define IS_FROM_THE_FUTURE " AND (epoch > $now + $margin OR created_at > $now + $margin)"

void jobs_rewind(struct transaction *transaction, struct lease lease, int64_t margin)
{
    json_t *values =
        json_pack("{sI sI}", "margin", (json_int_t)margin, "lease_ms", (json_int_t)lease.ms);

    transaction_rows(transaction,
                     "UPDATE jobs SET run_at = $now, due_at = 0"
                     " WHERE state = 'queued' AND run_at > $now" IS_FROM_THE_FUTURE,
                     json_incref(values));
    transaction_rows(transaction,
                     "UPDATE jobs SET lease_until = $now + $lease_ms"
                     " WHERE lease_until > $now + $lease_ms" IS_FROM_THE_FUTURE,
                     values);
}

const json_t *jobs_ask_outlook(struct transaction *transaction, size_t most)
{
    const char *kinds = known_kinds(transaction);
    AUTO_FREE char *sql = xasprintf(
        WITH_LEASED
        "SELECT (SELECT min(run_at) FROM jobs WHERE state = 'queued' AND run_at > $now) AS next_at,"
        " (SELECT min(lease_until) FROM jobs WHERE lease_until >= $now) AS next_expiry,"
        " EXISTS (SELECT 1 FROM jobs AS due WHERE " HAS_NEWS ") AS news_waits,"
        " (SELECT count(*) FROM (SELECT 1 FROM jobs AS due WHERE due.heavy = 0"
        " AND due.kind IN (%s) AND" IS_RUNNABLE " LIMIT $most) AS short) AS short_waiting,"
        " count(*) AS waiting FROM (SELECT 1 FROM jobs AS due"
        " WHERE due.kind IN (%s) AND" IS_RUNNABLE " LIMIT $most) AS runnable",
        kinds, kinds);

    return transaction_ask(transaction, sql, json_pack("{sI}", "most", (json_int_t)most));
}

struct queue_outlook jobs_outlook(const json_t *rows)
{
    static const struct mapping columns[] = {
        MAP(queue_outlook, next_at),    MAP(queue_outlook, next_expiry),
        MAP(queue_outlook, waiting),    MAP(queue_outlook, short_waiting),
        MAP(queue_outlook, news_waits), {0},
    };
    struct queue_outlook outlook;

    mapping_parse(columns, json_array_get(rows, 0), &outlook, NULL);
    return outlook;
}

const struct job *jobs_find(struct transaction *transaction, int64_t id)
{
    return first_of(select_jobs(transaction, "SELECT * FROM jobs WHERE id = $id",
                                json_pack("{sI}", "id", (json_int_t)id)));
}

const struct lookup last_requested_jobs = {
    "SELECT * FROM jobs WHERE id IN"
    " (SELECT max(id) FROM jobs WHERE pipeline_id = $id AND request IS NOT NULL GROUP BY kind)",
    NULL, false};

const struct job *jobs_last_of_kind(struct transaction *transaction, const char *pipeline_id,
                                    const struct job_kind *kind)
{
    struct jobs last =
        jobs_of(transaction, lookup_rows(transaction, &last_requested_jobs, pipeline_id));

    for (const struct job *job = last.items; job < last.items + last.count; job++)
        if (job->kind == kind)
            return job;
    return NULL;
}

/*
 * By their spelling, the states of a job that is running sort after "queued". A queued retry_setup
 * waits beside the sync, whose attempts and next run are the ones to show.
 */
const struct lookup current_job = {
    "SELECT * FROM jobs WHERE pipeline_id = $id AND " IS_CURRENT_WRITER
    " ORDER BY state DESC, kind = 'retry_setup', run_at LIMIT 1",
    NULL, false};

const struct job *jobs_current(struct transaction *transaction, const char *pipeline_id)
{
    return first_of(jobs_of(transaction, lookup_rows(transaction, &current_job, pipeline_id)));
}

struct jobs jobs_all_current(struct transaction *transaction)
{
    return select_jobs(transaction,
                       "SELECT pipeline_id, max(state) AS state, min(run_at) AS run_at FROM jobs"
                       " WHERE " IS_CURRENT_WRITER " GROUP BY pipeline_id",
                       NULL);
}

#define IS_IN_SCOPE IN_SCOPE("jobs.pipeline_id")

/* A filter is in the text only if it is given, so that the database can use its index. */
struct jobs jobs_list(struct transaction *transaction, const char *pipeline_id, const char *state,
                      struct page page)
{
    AUTO_FREE char *sql = xasprintf("SELECT * FROM jobs WHERE " IS_IN_SCOPE
                                    "%s%s%s ORDER BY id DESC LIMIT $limit + 1",
                                    page.has_after_number ? " AND id < $after_number" : "",
                                    pipeline_id ? " AND pipeline_id = $pipeline" : "",
                                    text_equal(state, "running") ? " AND " IS_RUNNING
                                    : state                      ? " AND state = $state"
                                                                 : "");
    json_t *values = json_pack("{ss? ss?}", "pipeline", pipeline_id, "state", state);

    return jobs_of(transaction,
                   labels_rows_in_scope(transaction, sql, page_parameters(page, values)));
}

json_t *jobs_counts(struct transaction *transaction)
{
    static const char sql[] = "SELECT count(*) FILTER (WHERE state = 'queued') AS queued,"
                              " count(*) FILTER (WHERE state = 'queued' AND run_at <= $now) AS due,"
                              " count(*) FILTER (WHERE " IS_RUNNING ") AS running"
                              " FROM jobs WHERE " IS_CURRENT " AND " IS_IN_SCOPE;

    return json_array_get(labels_rows_in_scope(transaction, sql, NULL), 0);
}

int64_t jobs_longest_wait(struct transaction *transaction)
{
    static const char sql[] =
        "SELECT min(run_at) AS since FROM jobs WHERE state = 'queued' AND run_at <= $now"
        " AND" OWN_SLOT " NOT IN (SELECT" OWN_SLOT " FROM jobs WHERE " IS_RUNNING ")"
        " AND " IS_IN_SCOPE;
    const json_t *row = json_array_get(labels_rows_in_scope(transaction, sql, NULL), 0);

    return transaction->now - json_int_or(row, "since", transaction->now);
}
