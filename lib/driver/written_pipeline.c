#include "driver/written_pipeline.h"

#include "engine/pipeline.h"
#include "engine/saved_pipeline.h"

static json_t *valid_copy(const json_t *written, struct error *error)
{
    AUTO_JSON json_t *pipeline = pipeline_without_status(written);
    json_t *state;

    if (!pipeline_validate(pipeline, error) || !pipeline_saved_state(written, &state, error))
        return NULL;
    json_object_set_new(pipeline, "sync_state", state);
    return json_incref(pipeline);
}

json_t *written_pipeline_accept(const json_t *written, const struct document *document,
                                struct mistakes *found)
{
    struct error first = {0};

    for (size_t i = 0; document && i < mistakes_count(&document->mistakes); i++) {
        struct error unread = mistakes_get(&document->mistakes, i);

        mistakes_add(found, &unread);
    }

    json_t *valid = mistakes_count(found) ? NULL : valid_copy(written, &first);

    if (valid)
        return valid;

    AUTO_JSON json_t *pipeline = pipeline_without_status(written);

    document_note_unread(pipeline, found);
    pipeline_find_mistakes(pipeline, &(struct pipeline_basis){0}, found);
    if (!mistakes_count(found))
        mistakes_add(found, &first);
    return NULL;
}
