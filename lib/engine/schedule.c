#include "engine/schedule.h"

#include "common/cron.h"
#include "common/json.h"
#include "common/mapping.h"
#include "common/text.h"
#include "export/s3.h"

const char *const scheduled_run_names[] = {
    [SCHEDULED_VERIFY] = "verify",
    [SCHEDULED_REPAIR] = "repair",
    [SCHEDULED_RESYNC] = "resync",
    [SCHEDULED_EXPORT] = "export",
    NULL,
};

static const struct mapping keys[] = {
    MAP(schedule, cron),     MAP_ENUM(schedule, run, scheduled_run_names),
    MAP(schedule, streams),  MAP(schedule, to),
    MAP(schedule, position), {0},
};

struct schedule schedule_parse(const json_t *json)
{
    struct schedule schedule;

    mapping_parse(keys, json, &schedule, NULL);
    return schedule;
}

json_t *schedule_render(const struct schedule *schedule)
{
    json_t *json = mapping_render(keys, schedule, NULL);

    if (!schedule->to)
        json_object_del(json, "to");
    return json;
}

struct schedules schedules_of(const json_t *pipeline, struct arena *arena)
{
    const json_t *list = json_object_get(pipeline, "schedules");
    struct schedules all = {arena_allocate(arena, json_array_size(list), sizeof *all.items),
                            json_array_size(list)};

    for (size_t i = 0; i < all.count; i++) {
        all.items[i] = schedule_parse(json_array_get(list, i));
        all.items[i].position = (int64_t)i;
    }
    return all;
}

static bool validate_target(const struct schedule *schedule, const char *field, struct error *error)
{
    if (schedule->run != SCHEDULED_EXPORT)
        return !schedule->to || error_invalid(error, field, "is only for an export");

    const char *to = schedule->to ?: "";
    AUTO_FREE char *bucket = s3_normal_address(to);

    return bucket || *to == '/' ||
           error_invalid(error, field, "must be a folder's absolute path, or s3://BUCKET/PREFIX");
}

void schedules_find_mistakes(const json_t *pipeline, struct mistakes *mistakes)
{
    AUTO_ARENA struct arena arena = {0};
    struct schedules all = schedules_of(pipeline, &arena);
    struct error error;
    struct cron cron;

    for (size_t i = 0; i < all.count && !mistakes_are_full(mistakes); i++) {
        const char *field = arena_printf(&arena, "schedules[%zu]", i);
        const char *when = arena_printf(&arena, "%s.cron", field);
        const char *run = arena_printf(&arena, "%s.run", field);
        const char *to = arena_printf(&arena, "%s.to", field);

        if (all.items[i].cron && !mistakes_touch(mistakes, when) &&
            !cron_parse(&cron, all.items[i].cron, when, &error))
            mistakes_add(mistakes, &error);
        if (!mistakes_touch(mistakes, run) && !mistakes_touch(mistakes, to) &&
            !validate_target(&all.items[i], to, &error))
            mistakes_add(mistakes, &error);
        for (size_t earlier = 0; earlier < i && !mistakes_touch(mistakes, field); earlier++)
            if (schedule_equal(&all.items[earlier], &all.items[i]))
                mistakes_invalid(mistakes, field, "is the same as schedules[%zu]", earlier);
    }
}

bool schedule_equal(const struct schedule *one, const struct schedule *other)
{
    return text_equal(one->cron, other->cron) && one->run == other->run &&
           text_equal(one->to, other->to) &&
           (one->streams == other->streams || json_equal(one->streams, other->streams));
}

int64_t schedule_next(const struct schedule *schedule, int64_t after)
{
    struct error error;
    struct cron cron;

    return schedule->cron && cron_parse(&cron, schedule->cron, "cron", &error)
               ? 1000 * cron_next(&cron, after / 1000)
               : 0;
}

struct relist_request schedule_relist_request(const struct schedule *schedule)
{
    return (struct relist_request){.streams = schedule->streams,
                                   .compares = schedule->run != SCHEDULED_RESYNC,
                                   .repairs = schedule->run == SCHEDULED_REPAIR};
}
