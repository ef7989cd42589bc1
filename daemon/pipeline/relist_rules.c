#include "pipeline/relist_rules.h"

#include "common/stream_name.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "engine/schedule.h"
#include "pipeline/export_rules.h"

const char *relist_find_stream(const struct catalog *catalog, const char *typed, const char *field,
                               struct error *error)
{
    struct nearest nearest = {.typed = typed};
    enum stream_fit best = FIT_NONE;
    const char *found = NULL;

    for (size_t i = 0; i < catalog->count; i++) {
        enum stream_fit fit = stream_name_fit(typed, catalog->streams[i].name);

        if (fit > best) {
            best = fit;
            found = catalog->streams[i].name;
        }
    }
    if (found)
        return found;
    for (size_t i = 0; i < catalog->count; i++)
        nearest_offer(&nearest, catalog->streams[i].name);
    error_invalid(error, field, "the pipeline has no stream \"%.80s\"", typed);
    if (nearest.best)
        error_hint(error, "did you mean \"%s\"?", nearest.best);
    return NULL;
}

bool relist_check_destination(const json_t *filled, const struct relist_request *request,
                              const char *field, struct error *error)
{
    const struct destination *destination = resolve_destination(filled, error);

    if (destination && request->compares && !destination->read_rows)
        return error_invalid(error, field, "%s cannot be read back, and so cannot be verified",
                             destination->connector.type);
    return destination != NULL;
}

bool relist_check_schedules(const json_t *filled, struct error *error)
{
    AUTO_ARENA struct arena arena = {0};
    struct schedules all = schedules_of(filled, &arena);
    struct catalog *catalog = all.count ? resolve_catalog(filled, error) : NULL;
    bool is_valid = catalog || !all.count;

    for (size_t i = 0; is_valid && i < all.count; i++) {
        struct relist_request request = schedule_relist_request(&all.items[i]);
        const char *field = arena_printf(&arena, "schedules[%zu].streams", i);
        const char *run = arena_printf(&arena, "schedules[%zu].run", i);

        is_valid = all.items[i].run == SCHEDULED_EXPORT
                       ? export_check_destination(filled, run, error)
                       : relist_check_destination(filled, &request, run, error);
        for (size_t j = 0; is_valid && j < json_array_size(request.streams); j++)
            is_valid = relist_find_stream(
                catalog, json_string_value(json_array_get(request.streams, j)), field, error);
    }
    catalog_free(catalog);
    return is_valid;
}
