/* The configured catalog as a program is given it. */
#include "connectors/exec/program.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/wire.h"

/* A destination may insist on a stream's time field, and every record has `_updated_at`. */
static void name_time_fields(json_t *configured)
{
    json_t *entry;
    size_t i;

    json_array_foreach (json_object_get(configured, "streams"), i, entry) {
        json_t *stream = json_object_get(entry, "stream");

        if (!json_text(stream, "newer_than_field"))
            json_object_set_new(stream, "newer_than_field", json_string("_updated_at"));
    }
}

json_t *program_catalog(const struct program *program, const struct catalog *catalog)
{
    json_t *configured = json_deep_copy(catalog->configured), *agreed = wire_additions();
    bool named = catalog->count && catalog->streams[0].named;

    for (size_t i = json_array_size(agreed); i-- > 0;) {
        const char *addition = json_string_value(json_array_get(agreed, i));

        if (!wire_has_addition(program->spec, addition) ||
            (named && text_equal(addition, ADDITION_DEFAULT_SELECTION)))
            json_array_remove(agreed, i);
    }
    if (json_array_size(agreed))
        json_object_set(configured, "additions", agreed);
    json_decref(agreed);
    if (program->run.side == SIDE_DESTINATION)
        name_time_fields(configured);
    return configured;
}
