#include "engine/saved_pipeline.h"

#include "common/json.h"

json_t *pipeline_without_status(const json_t *saved)
{
    json_t *copy = json_deep_copy(saved);

    json_object_del(copy, "status");
    json_object_del(copy, "sync_state");
    return copy;
}

bool sync_state_validate(const json_t *state, const char *field, struct error *error)
{
    if (json_is_object(json_at(state, "source.streams")))
        return true;
    error_invalid(error, field, "must have an object at source.streams");
    return error_hint(error, "give the whole state, as in the ending_state of an eof");
}

bool pipeline_saved_state(const json_t *saved, json_t **state, struct error *error)
{
    const json_t *given = json_object_get(saved, "sync_state");

    *state = NULL;
    if (!given || json_is_null(given))
        return true;
    if (!sync_state_validate(given, "sync_state", error))
        return false;
    *state = json_pack("{so sb}", "source", json_deep_copy(json_object_get(given, "source")),
                       "handed_in", true);
    return true;
}
