#include "driver/written_pipeline.h"

#include "engine/pipeline.h"
#include "engine/saved_pipeline.h"

json_t *written_pipeline_accept(const json_t *written, const struct document *document,
                                struct error *error)
{
    AUTO_JSON json_t *pipeline = pipeline_without_status(written);
    json_t *state;

    if (pipeline_validate(pipeline, error) && pipeline_saved_state(written, &state, error)) {
        json_object_set_new(pipeline, "sync_state", state);
        return json_incref(pipeline);
    }
    document_blame(document, error);
    return NULL;
}
