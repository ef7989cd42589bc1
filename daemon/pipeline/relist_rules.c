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
    if (nearest_match(&nearest))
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

static void check_schedule(const json_t *filled, const struct catalog *catalog,
                           const struct schedule *schedule, struct mistakes *mistakes)
{
    struct relist_request request = schedule_relist_request(schedule);
    AUTO_FREE char *field = xasprintf("schedules[%d].streams", (int)schedule->position);
    AUTO_FREE char *run = xasprintf("schedules[%d].run", (int)schedule->position);
    size_t count = mistakes_touch(mistakes, field) ? 0 : json_array_size(request.streams);
    struct error error;

    if (!mistakes_touch(mistakes, run) &&
        !(schedule->run == SCHEDULED_EXPORT
              ? export_check_destination(filled, run, &error)
              : relist_check_destination(filled, &request, run, &error)))
        mistakes_add(mistakes, &error);
    for (size_t i = 0; i < count; i++)
        if (!relist_find_stream(catalog, json_string_value(json_array_get(request.streams, i)),
                                field, &error))
            mistakes_add(mistakes, &error);
}

void relist_check_schedules(const json_t *filled, struct mistakes *mistakes)
{
    AUTO_ARENA struct arena arena = {0};
    struct schedules all = schedules_of(filled, &arena);
    struct error error;
    struct catalog *catalog = all.count ? resolve_catalog(filled, &error) : NULL;

    if (all.count && !catalog)
        mistakes_add(mistakes, &error);
    for (size_t i = 0; catalog && i < all.count; i++)
        check_schedule(filled, catalog, &all.items[i], mistakes);
    catalog_free(catalog);
}
