#include "ctl/relist.h"

#include "common/cli/progress.h"
#include "common/text.h"
#include "ctl/columns.h"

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

static bool judge(const struct session *session, const json_t *job, struct error *error)
{
    if (!text_equal(json_text(job, "state"), "done")) {
        error_from_json(error, json_object_get(job, "last_error"));
        error->kind = ERROR_BLOCKED;
        return error_prefix(error, "the %s did not finish", json_text_or(job, "kind", ""));
    }
    if (progress_has_no_differences(job, error))
        return true;
    return error_hint(error, "run: syncctl pipeline verify %s --repair", session->id);
}

bool relist_run(struct session *session, const struct column *columns, struct error *error)
{
    bool waits = !flag_given(session->invocation, "no-wait");

    path_add_query(&session->path, "streams", flag_given(session->invocation, "streams"));
    path_add_query(&session->path, "wait", "false");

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
    return !waits || judge(session, job, error);
}
