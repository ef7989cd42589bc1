#include "engine/selection_check.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/field_paths.h"
#include "engine/resolve.h"
#include "engine/tidy.h"

static const char *const path_lists[] = {"fields", "exclude_fields"};

struct selection_check {
    const json_t *discovered, *selection, *accepted;
    struct known_fields known;
    struct mistakes *mistakes;
};

static bool names_fields(const json_t *selection)
{
    for (size_t i = 0; i < json_array_size(selection); i++)
        for (size_t list = 0; list < COUNT_OF(path_lists); list++)
            if (json_object_get(json_array_get(selection, i), path_lists[list]))
                return true;
    return false;
}

/* A copy of the entry, without the keys that are wrong or unread. */
static json_t *sound_part(const struct selection_check *check, size_t index)
{
    json_t *sound = json_object(), *value;
    const char *key;

    json_object_foreach (json_array_get(check->selection, index), key, value) {
        AUTO_FREE char *field = xasprintf("streams[%zu].%s", index, key);

        if (!mistakes_touch(check->mistakes, field))
            json_object_set(sound, key, value);
    }
    return sound;
}

static bool check_options(const struct selection_check *check, const json_t *options, size_t index)
{
    struct error error;

    return catalog_check_entry(check->discovered, options, index, check->accepted, &check->known,
                               &error) ||
           mistakes_add(check->mistakes, &error);
}

/* A check stops at the first wrong path, so each is then tried alone. */
static void check_each_path(const struct selection_check *check, json_t *options, size_t index)
{
    for (size_t list = 0; list < COUNT_OF(path_lists); list++) {
        const json_t *paths = json_object_get(options, path_lists[list]);

        for (size_t i = 0; i < json_array_size(paths) && !mistakes_are_full(check->mistakes); i++) {
            AUTO_JSON json_t *alone =
                json_pack("{s[O]}", path_lists[list], json_array_get(paths, i));

            json_object_update_missing(alone, options);
            json_object_del(alone, path_lists[1 - list]);
            check_options(check, alone, index);
        }
    }
}

static void check_entries(const struct selection_check *check)
{
    struct error error;

    for (size_t i = 0; i < json_array_size(check->selection); i++) {
        AUTO_JSON json_t *options = sound_part(check, i);

        if (!json_text(options, "name"))
            continue;
        if (!check_options(check, options, i))
            check_each_path(check, options, i);
        if (!catalog_check_once(check->selection, i, &error))
            mistakes_add(check->mistakes, &error);
    }
}

static bool is_type_of_object(const json_t *discovered, const char *name)
{
    const json_t *streams = json_object_get(discovered, "streams");

    for (size_t i = 0; i < json_array_size(streams); i++)
        if (text_equal(json_string_value(json_at(json_array_get(streams, i), "metadata.object")),
                       name))
            return true;
    return false;
}

/* A name that `before` has is let through, so that a stored pipeline can still be edited. */
static void check_names_in_config(const struct selection_check *check, const struct source *source,
                                  const json_t *config, const json_t *before)
{
    const json_t *properties = json_at(connector_shared_schema(&source->connector), "properties");
    const char *key;
    json_t *names;
    struct error error;

    json_object_foreach ((json_t *)config, key, names) {
        if (!json_flag_or(json_object_get(properties, key), "x-streams", false))
            continue;
        for (size_t i = 0; i < json_array_size(names); i++) {
            const char *name = json_string_value(json_array_get(names, i));
            AUTO_FREE char *field = xasprintf("source.%s.%s[%zu]", source->connector.type, key, i);

            if (name && !json_contains_text(json_object_get(before, key), name) &&
                !is_type_of_object(check->discovered, name) &&
                !catalog_find_discovered(check->discovered, name, field, &error))
                mistakes_add(check->mistakes, &error);
        }
    }
}

static void check_against_source(json_t *pipeline, const struct source *source,
                                 const json_t *before, struct mistakes *mistakes)
{
    const json_t *config = pipeline_config(pipeline, SIDE_SOURCE);
    struct error error;
    AUTO_JSON json_t *discovered = source->discover(&source->connector, config, &error);
    struct selection_check check = {discovered, json_object_get(pipeline, "streams"),
                                    json_object_get(before, "streams"), .mistakes = mistakes};
    AUTO_JSON json_t *shapes = source->field_shapes && names_fields(check.selection)
                                   ? source->field_shapes(config, &check.known.is_complete)
                                   : NULL;

    if (!discovered) {
        mistakes_add(mistakes, &error);
        return;
    }
    check.known.shapes = shapes;
    tidy_stream_names(pipeline, discovered);
    check_names_in_config(&check, source, config,
                          before ? pipeline_config(before, SIDE_SOURCE) : NULL);
    check_entries(&check);
    if (mistakes_touch(mistakes, "streams") || mistakes_touch(mistakes, "default_streams"))
        return;

    struct catalog *catalog = catalog_of_pipeline(discovered, pipeline, &error);

    if (!catalog)
        mistakes_add(mistakes, &error);
    catalog_free(catalog);
}

/* Only the SQL destinations keep history. */
static void check_history(const json_t *pipeline, struct mistakes *mistakes)
{
    const json_t *streams = json_object_get(pipeline, "streams");
    struct error error;

    for (size_t i = 0; i < json_array_size(streams); i++) {
        if (!json_flag_or(json_array_get(streams, i), "history", false))
            continue;

        const struct destination *destination = resolve_destination(pipeline, &error);
        AUTO_FREE char *field = xasprintf("streams[%zu].history", i);

        if (!destination || destination->dialect)
            return;
        error_invalid(&error, field, "the destination %s keeps no history",
                      destination->connector.type);
        error_hint(&error, "leave it out, or sync into postgres or sqlite");
        mistakes_add(mistakes, &error);
    }
}

void selection_find_mistakes(json_t *pipeline, const json_t *before, struct mistakes *mistakes)
{
    const struct source *source = (const struct source *)resolve_builtin(
        SIDE_SOURCE, json_string_value(json_at(pipeline, "source.type")));

    /* The source's config may not have been checked. */
    if (mistakes_are_full(mistakes))
        return;
    check_history(pipeline, mistakes);
    if (source &&
        (tidy_names_streams(pipeline) || !json_flag_or(pipeline, "default_streams", true)))
        check_against_source(pipeline, source, before, mistakes);
}
