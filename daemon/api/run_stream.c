#include "api/run_stream.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/run_progress.h"
#include "engine/secrets.h"

enum { MOST_UNSENT = 256 << 10 };

static void hold(struct run_stream *stream, bool held)
{
    if (stream->task)
        task_hold(stream->task, held);
    if (stream->runner)
        runner_hold(stream->runner, held);
}

static void on_client_changed(struct ndjson *answer)
{
    struct run_stream *stream = (struct run_stream *)answer;

    if (answer->connection)
        hold(stream, false);
    else if (stream->task)
        task_stop(stream->task);
    else if (stream->runner)
        runner_stop(stream->runner);
}

/* A caller that saves the config would else not know that it lacks what the connector has set. */
static void warn_if_new(struct run_stream *stream, enum side side, const char *key,
                        const json_t *value)
{
    const json_t *before = json_object_get(pipeline_config(stream->request.pipeline, side), key);

    if (json_equal(value, before) || (json_is_array(value) && !json_array_size(value)))
        return;

    AUTO_JSON json_t *log = json_pack(
        "{ss so}", "level", "warn", "message",
        json_sprintf("the %s has a new value for \"%s\", which is not shown since it may be secret",
                     side_name(side), key));

    ndjson_send(&stream->answer, "log", log);
}

/*
 * The config as the caller can save it and send it back. It has the secrets that the caller sent in
 * this request, and no other: a credential's id stands for its keys, and a new secret is left out.
 */
static json_t *control_as_shown(struct run_stream *stream, const json_t *control)
{
    enum side side = control_side(control);
    const json_t *written = pipeline_config(stream->written, side);
    const json_t *filled = pipeline_config(stream->request.pipeline, side);
    json_t *shown = control_redact(control, stream->request.pipeline),
           *config = control_config(shown), *value;
    const char *key;

    json_object_foreach (control_config(control), key, value) {
        json_t *sent = json_object_get(written, key);
        bool is_masked = !json_equal(json_object_get(config, key), value);

        if (written && is_masked)
            warn_if_new(stream, side, key, value);
        if (sent && is_masked)
            json_object_set(config, key, sent);
        else if (!sent && (json_object_get(filled, key) || (written && is_masked)))
            json_object_del(config, key);
    }
    json_object_set(config, "credential_id", json_object_get(written, "credential_id"));
    return shown;
}

static void on_message(void *context, const char *type, json_t *payload)
{
    struct run_stream *stream = context;
    /* A runner has hidden the secrets already. */
    AUTO_JSON json_t *shown =
        stream->task && text_equal(type, "control") ? control_as_shown(stream, payload) : NULL;

    if (!text_equal(type, "ack") &&
        ndjson_send(&stream->answer, type, shown ? shown : payload) > MOST_UNSENT)
        hold(stream, true);
}

/* A worker that died, or never began, has told of no state, and the caller would lose its own. */
static void complete_eof(const struct run_request *request, json_t *eof)
{
    const json_t *failure = json_object_get(eof, "error");
    struct run_progress *run_progress = run_progress_new(request, NULL);
    struct error error;

    if (failure)
        error_from_json(&error, failure);
    json_object_update_missing_new(
        eof, run_progress_eof(run_progress, !failure, "", failure ? &error : NULL));
    run_progress_free(run_progress);
}

static void on_run_ended(void *context, json_t *eof)
{
    struct run_stream *stream = context;

    stream->task = NULL;
    stream->runner = NULL;
    api_of(stream->answer.call)->stateless_runs -= stream->written != NULL;
    if (stream->written && !json_object_get(eof, "run_progress"))
        complete_eof(&stream->request, eof);
    ndjson_end(&stream->answer, eof);
    free(stream);
}

struct run_stream *run_stream_begin(struct call *call, const struct error *error)
{
    if (error) {
        call_fail(call, error);
        return NULL;
    }
    if (!call_has_client(call)) {
        call_answer(call, HTTP_NOCONTENT, NULL);
        return NULL;
    }
    struct run_stream *stream = xmalloc(sizeof *stream);

    *stream = (struct run_stream){
        .answer = {.on_change = on_client_changed, .eof_alone = !call->route->media_type},
        .observer = {on_message, on_run_ended, stream},
    };
    ndjson_begin(&stream->answer, call);
    return stream;
}
