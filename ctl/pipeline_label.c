#include "ctl/session.h"
#include "ctl/targets.h"

#include <string.h>

static const struct flag flags[] = {
    SELECTOR_FLAG,
    {0},
};

static const char details[] = "NAME=VALUE sets a label, and NAME- removes one.\n"
                              "\n"
                              "Examples:\n"
                              "  syncctl pipeline label billing team=finance trial-\n"
                              "  syncctl pipeline label -l team=billing tier=gold";

/* The selected pipelines, and the body of the request for each. */
struct relabelling {
    const json_t *pipelines;
    json_t *bodies;
};

static bool change_label(json_t *labels, const char *word, struct error *error)
{
    size_t size = strcspn(word, "=");

    if (size && word[size] &&
        json_object_setn_new(labels, word, size, json_string(word + size + 1)) == 0)
        return true;
    if (size < 2 || word[size] || word[size - 1] != '-')
        return error_usage(error, "give NAME=VALUE or NAME-, not \"%s\"", word);
    json_object_deln(labels, word, size - 1);
    return true;
}

static json_t *body_for(json_t *pipeline, char *const *words, struct error *error)
{
    json_t *labels = json_child(pipeline, "labels");

    for (; *words; words++)
        if (!change_label(labels, *words, error))
            return NULL;
    return json_pack("{sO?}", "labels", json_object_size(labels) ? labels : NULL);
}

/* If-Match keeps the labels that someone else has set since the pipeline was read. */
static void adjust(void *context, size_t index, struct request *request)
{
    const struct relabelling *relabelling = context;

    request->body = json_array_get(relabelling->bodies, index);
    request->generation =
        json_int_or(json_array_get(relabelling->pipelines, index), "generation", 0);
}

static bool label_selected(struct session *session, struct error *error)
{
    AUTO_JSON json_t *pipelines = targets_select(session, false, error);
    AUTO_JSON json_t *ids = json_array(), *bodies = json_array();
    json_t *pipeline;
    size_t i;

    json_array_foreach (pipelines, i, pipeline) {
        json_array_append(ids, json_object_get(pipeline, "id"));
        if (json_array_append_new(bodies,
                                  body_for(pipeline, session->invocation->arguments, error)) != 0)
            return false;
    }

    struct target_change change = {ids,
                                   {"PATCH", .path = ""},
                                   "labelled pipeline",
                                   adjust,
                                   &(struct relabelling){pipelines, bodies}};

    return pipelines && targets_send(session, change, error);
}

static bool handle(struct session *session, struct error *error)
{
    if (flag_given(session->invocation, "label"))
        return label_selected(session, error);
    if (session->invocation->argument_count < 2)
        return error_usage(error, "give an id or -l, and then NAME=VALUE or NAME-");

    AUTO_JSON json_t *pipeline =
        client_get(&session->client, session_pipeline_path(session, ""), error);
    AUTO_JSON json_t *body =
        pipeline ? body_for(pipeline, session->invocation->arguments + 1, error) : NULL;
    struct request request = {"PATCH", .body = body,
                              .generation = json_int_or(pipeline, "generation", 0)};

    return body && session_change(session, request, "labelled pipeline", error);
}

static const struct subcommand pipeline_label = {
    .command.name = "pipeline label",
    .command.arguments = "ID|-l SELECTOR NAME=VALUE|NAME-...",
    .command.fewest_arguments = 1,
    .command.most_arguments = SIZE_MAX,
    .command.summary = "Set or remove a pipeline's labels",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};

REGISTER_COMMAND(pipeline_label.command);
