/* Gives a handle its pipeline, by the steps of `syncd sync --config`. */
#include "common/cli/connector_cli.h"
#include "driver/written_pipeline.h"
#include "public/handle.h"

struct origin {
    const char *path, *text; /* one of them */
};

/* The handle's error is the first mistake. Its message has them all, one a line. */
static bool fail_with(struct syncd *handle, const struct mistakes *found,
                      const struct document *document)
{
    for (size_t i = 0; i < mistakes_count(found); i++) {
        struct error each = mistakes_get(found, i);

        document_blame(document, &each);
        buffer_printf(&handle->long_message, "%s%s", i ? "\n" : "", each.message);
    }
    return mistakes_none(found, &handle->error);
}

static bool read_pipeline(struct syncd *handle, void *argument)
{
    const struct origin *origin = argument;
    struct error *error = &handle->error;
    AUTO_DOCUMENTS struct documents file = {.leniency = LENIENT};
    AUTO_MISTAKES struct mistakes found = {0};
    json_t *written = origin->path ? documents_read_one(&file, origin->path, error)
                                   : documents_parse_one(&file, origin->text, error);

    if (!written || !connector_cli_apply_environment(written, error))
        return false;
    handle->pipeline = written_pipeline_accept(written, file.items, &found);
    return handle->pipeline || fail_with(handle, &found, file.items);
}

/* A failure leaves no pipeline, so that a caller who misses it does not run the last one. */
static enum syncd_status load(struct syncd *handle, struct origin origin)
{
    if (!handle_enter(handle))
        return SYNCD_BUSY;
    json_decref(handle->pipeline);
    json_decref(handle->state);
    handle->pipeline = handle->state = NULL;

    bool is_loaded = origin.path || origin.text
                         ? handle_perform(handle, read_pipeline, &origin, NULL)
                         : error_usage(&handle->error, "the pipeline to load is NULL");

    return handle_leave(handle, handle_status(handle, is_loaded));
}

enum syncd_status syncd_load_file(struct syncd *handle, const char *path)
{
    return load(handle, (struct origin){.path = path});
}

enum syncd_status syncd_load_text(struct syncd *handle, const char *text)
{
    return load(handle, (struct origin){.text = text});
}
