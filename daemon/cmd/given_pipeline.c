#include "cmd/given_pipeline.h"

#include "common/cli/document.h"
#include "common/text.h"
#include "driver/written_pipeline.h"
#include "engine/pipeline.h"
#include "engine/resolve.h"
#include "engine/saved_pipeline.h"
#include "engine/tidy.h"

static json_t *read_pipeline(const struct invocation *invocation, struct documents *file,
                             struct error *error)
{
    if (!connector_flags_apply(invocation, error))
        return NULL;

    const char *path = flag_value(invocation, "config");
    AUTO_JSON json_t *pipeline =
        path ? json_incref(documents_read_one(file, path, error)) : json_object();

    return pipeline && pipeline_flags_apply(invocation, pipeline, error) ? json_incref(pipeline)
                                                                         : NULL;
}

static void report_mistakes(const struct mistakes *found, const struct document *file,
                            struct error *error)
{
    AUTO_MISTAKES struct mistakes hinted = {0};

    for (size_t i = 0; i < mistakes_count(found); i++) {
        struct error each = mistakes_get(found, i);

        if (text_equal(each.field, "source"))
            error_hint(&each, "set STRIPE_API_KEY, or give a pipeline with --config");
        if (text_equal(each.field, "destination"))
            error_hint(&each, "give --postgres-url or --sqlite-path, or a pipeline with --config");
        mistakes_add(&hinted, &each);
    }
    document_report(file, &hinted, error);
}

json_t *given_pipeline(const struct invocation *invocation, struct error *error)
{
    AUTO_DOCUMENTS struct documents file = {.leniency = LENIENT};
    AUTO_JSON json_t *saved = read_pipeline(invocation, &file, error);
    AUTO_MISTAKES struct mistakes found = {0};
    json_t *pipeline = saved ? written_pipeline_accept(saved, file.items, &found) : NULL;

    if (saved && !pipeline)
        report_mistakes(&found, file.items, error);
    return pipeline;
}

/* A source that cannot be asked is left for the command to report. */
static void name_streams(json_t *pipeline)
{
    struct error later;
    const struct source *source = resolve_source(pipeline, &later);
    AUTO_JSON json_t *discovered =
        source
            ? source->discover(&source->connector, pipeline_config(pipeline, SIDE_SOURCE), &later)
            : NULL;

    tidy_stream_names(pipeline, discovered);
}

json_t *given_pipeline_offline(const struct invocation *invocation, struct error *error)
{
    AUTO_DOCUMENTS struct documents file = {0};
    AUTO_JSON json_t *saved = read_pipeline(invocation, &file, error);
    AUTO_JSON json_t *pipeline = pipeline_without_status(saved);

    if (!pipeline)
        return NULL;
    pipeline_flags_add_default_sides(pipeline);
    tidy_document(pipeline);
    if (pipeline_validate_shape(pipeline, error)) {
        name_streams(pipeline);
        return json_incref(pipeline);
    }
    document_blame(file.items, error);
    return NULL;
}

json_t *given_source(const struct invocation *invocation, struct error *error)
{
    AUTO_DOCUMENTS struct documents file = {.leniency = LENIENT};
    AUTO_JSON json_t *saved = read_pipeline(invocation, &file, error);
    AUTO_JSON json_t *pipeline = pipeline_without_status(saved);
    AUTO_MISTAKES struct mistakes all = {0}, found = {0};

    if (!pipeline)
        return NULL;
    for (size_t i = 0; file.items && i < mistakes_count(&file.items->mistakes); i++) {
        struct error unread = mistakes_get(&file.items->mistakes, i);

        mistakes_add(&all, &unread);
    }
    document_note_unread(pipeline, &all);
    pipeline_find_mistakes(pipeline, &(struct pipeline_basis){0}, &all);
    for (size_t i = 0; i < mistakes_count(&all); i++) {
        struct error each = mistakes_get(&all, i);

        if (!text_equal(each.field, "destination") && !text_starts_with(each.field, "destination."))
            mistakes_add(&found, &each);
    }
    if (mistakes_count(&found)) {
        report_mistakes(&found, file.items, error);
        return NULL;
    }
    json_object_del(pipeline, "destination");
    return json_incref(pipeline);
}
