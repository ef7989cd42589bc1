#include "ctl/relist.h"

#include "common/cli/progress.h"
#include "common/text.h"
#include "ctl/columns.h"
#include "ctl/polling.h"
#include "ctl/request_batch.h"
#include "ctl/tally.h"

#include <math.h>
#include <unistd.h>

enum { LOOK_MICROSECONDS = 200000 };

/* Draws the job's progress line, or erases it if `job` is NULL. */
static void draw(const struct session *session, const json_t *job)
{
    if (!isatty(STDERR_FILENO) || session->json)
        return;
    fputs("\r\033[K", stderr);
    if (job)
        fprintf(stderr, "%s: %.0f%%", session->invocation->command->name,
                floor(json_number_or(job, "fraction", 0) * 100));
}

/* Says what the job waits for, when that changes. */
static void explain(const struct session *session, const json_t *job, char **explained)
{
    const char *cause = json_text(job, "waiting_on");

    if (cause && !text_equal(cause, *explained)) {
        draw(session, NULL);
        output_line(stderr, "waiting on: %s", cause);
        free(*explained);
        *explained = xstrdup(cause);
    }
}

static json_t *await_job(struct session *session, long long id, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/jobs/%lld", id);
    AUTO_FREE char *explained = NULL;

    for (;; usleep(LOOK_MICROSECONDS)) {
        AUTO_JSON json_t *job = client_get(&session->client, path, error);

        if (!job || json_text(job, "finished_at")) {
            draw(session, NULL);
            if (job || !session_should_retry(session, error))
                return json_incref(job);
            continue;
        }
        session->in_outage = false;
        explain(session, job, &explained);
        draw(session, job);
    }
}

static void print_streams(const struct column *columns, const json_t *job)
{
    AUTO_JSON json_t *rows = stream_rows(job);
    const char *name, *kind;
    json_t *stream, *ids;

    if (json_array_size(rows))
        output_table(columns, rows);
    json_object_foreach (json_object_get(job, "streams"), name, stream)
        json_object_foreach (json_object_get(stream, "samples"), kind, ids) {
            AUTO_BUFFER struct buffer list = {0};

            for (size_t i = 0; i < json_array_size(ids); i++)
                buffer_printf(&list, " %s", json_string_value(json_array_get(ids, i)));
            if (list.size)
                output_line(stdout, "%s, %s:%s", name, kind, list.data);
        }
}

static bool judge(const json_t *job, struct error *error)
{
    if (!text_equal(json_text(job, "state"), "done")) {
        error_from_json(error, json_object_get(job, "last_error"));
        error->kind = ERROR_BLOCKED;
        return error_prefix(error, "the %s did not finish", json_text_or(job, "kind", ""));
    }
    if (progress_has_no_differences(job, error))
        return true;
    return error_hint(error, "run: syncctl pipeline verify %s --repair",
                      json_text_or(job, "pipeline_id", "ID"));
}

static bool run_one(struct session *session, const struct column *columns, struct error *error)
{
    bool waits = !flag_given(session->invocation, "no-wait");

    struct request request = {.method = "POST", .path = session->path.data};
    AUTO_JSON json_t *asked = client_send(&session->client, &request, error);
    long long id = json_int_or(asked, "id", 0);
    AUTO_JSON json_t *job = asked && waits ? await_job(session, id, error) : json_incref(asked);

    if (!job)
        return false;
    if (session->json)
        output_json(job);
    else if (waits)
        print_streams(columns, job);
    else
        output_line(stdout, "started the %s as job %lld", json_text_or(job, "kind", ""), id);
    return !waits || judge(job, error);
}

/* The jobs of several pipelines. */
struct relists {
    const struct relist_command *command;
    const char *path;
    const json_t *ids;
    json_t *job_ids;   /* in the same order, as texts; null for one that is not to be followed */
    json_t *explained; /* by pipeline, what it was last said to wait on */
    bool waits;
    struct tally tally;
};

static void prepare_start(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct relists *relists = context;

    request->method = "POST";
    path_set(path, "pipelines", json_string_value(json_array_get(relists->ids, index)),
             relists->path);
}

static void finish_start(void *context, size_t index, json_t *job, const struct error *error)
{
    struct relists *relists = context;
    const char *id = json_string_value(json_array_get(relists->ids, index));
    long long job_id = json_int_or(job, "id", 0);
    AUTO_FREE char *started = xasprintf("started as job %lld", job_id);

    if (error)
        tally_fail(&relists->tally, id, NULL, error);
    else if (relists->waits)
        json_array_set_new(relists->job_ids, index, json_sprintf("%lld", job_id));
    else
        tally_succeed(&relists->tally, id, job, started);
}

static bool is_over(void *context, size_t index, json_t *job, const struct error *refusal,
                    bool is_last)
{
    struct relists *relists = context;
    const char *id = json_string_value(json_array_get(relists->ids, index));
    const char *cause = json_text(job, "waiting_on");
    struct error error;

    (void)is_last;
    if (job && !json_text(job, "finished_at")) {
        if (cause && !text_equal(cause, json_text(relists->explained, id))) {
            output_line(stderr, "%s is waiting on: %s", id, cause);
            json_object_set_new(relists->explained, id, json_string(cause));
        }
        return false;
    }
    if (job && judge(job, &error))
        tally_succeed(&relists->tally, id, job, relists->command->succeeded);
    else
        tally_fail(&relists->tally, id, job, job ? &error : refusal);
    return true;
}

static bool run_several(struct session *session, const struct relist_command *command,
                        const char *path, struct error *error)
{
    AUTO_JSON json_t *ids = targets_find(session, false, error);
    AUTO_JSON json_t *job_ids = json_array(), *explained = json_object();
    size_t count = json_array_size(ids);

    if (!ids)
        return false;
    while (json_array_size(job_ids) < count)
        json_array_append_new(job_ids, json_null());

    struct relists relists = {command,
                              path,
                              ids,
                              job_ids,
                              explained,
                              !flag_given(session->invocation, "no-wait"),
                              tally_begin(session, count)};
    struct request_batch starts = {count, prepare_start, finish_start, &relists};
    struct polling ends = {"jobs", "", job_ids, INFINITY, is_over, &relists};
    bool is_complete =
        request_batch_send(&session->client, &starts, error) && polling_run(session, &ends, error);

    return tally_end(&relists.tally, is_complete,
                     relists.waits ? command->failed : "were not started", error);
}

bool relist_run(struct session *session, const struct relist_command *command, struct error *error)
{
    const struct invocation *invocation = session->invocation;
    AUTO_BUFFER struct buffer path = {0};

    buffer_add_text(&path, command->path);
    path_add_query(&path, "streams", flag_given(invocation, "streams"));
    path_add_query(&path, "created_after", flag_given(invocation, "from"));
    path_add_query(&path, "created_before", flag_given(invocation, "to"));
    path_add_query(&path, "wait", "false");
    if (!targets_is_single(session))
        return run_several(session, command, path.data, error);
    session_pipeline_path(session, path.data);
    return run_one(session, command->columns, error);
}
