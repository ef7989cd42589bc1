#include "pipeline/document.h"

#include "common/json.h"
#include "common/mapping.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "engine/tidy.h"

json_t *document_of_body(const json_t *body, struct arena *arena)
{
    static const char *const added[] = {"status",     "generation",    "observed_generation",
                                        "created_at", "updated_at",    "synced_through",
                                        "last_error", "failing_since", "sync_state",
                                        "used_by",    "change"};
    json_t *document = arena_own(arena, json_deep_copy(body));

    for (size_t i = 0; i < COUNT_OF(added); i++)
        json_object_del(document, added[i]);
    tidy_document(document);
    return document;
}

bool document_is_api_answer(const json_t *body)
{
    return json_object_get(body, "generation");
}

void document_merge(json_t *document, json_t *changes)
{
    const char *key;
    json_t *value;

    json_object_foreach (changes, key, value) {
        if (json_is_null(value))
            json_object_del(document, key);
        else
            json_object_set(document, key, value);
    }
}

const char *document_id(const json_t *document)
{
    return json_text(document, "id");
}

void document_set_id(json_t *document, const char *id)
{
    json_object_set_new(document, "id", json_string(id));
}

bool document_require_id(json_t *document, const char *id, struct error *error)
{
    if (!json_object_get(document, "id"))
        document_set_id(document, id);
    return text_equal(document_id(document), id) ||
           error_invalid(error, "id", "is \"%.80s\", and cannot be changed", id);
}

const char *document_type(const json_t *holder)
{
    return json_text_or(holder, "type", "");
}

json_t *document_config(const json_t *holder)
{
    return json_object_get(holder, document_type(holder));
}

void document_set_config(json_t *holder, json_t *config)
{
    json_object_set_new(holder, document_type(holder), config);
}

json_t *document_labels(const json_t *document)
{
    return json_object_get(document, "labels");
}

json_t *document_side(const json_t *pipeline, enum side side)
{
    return json_object_get(pipeline, side_name(side));
}

const char *document_credential_id(const json_t *pipeline, enum side side)
{
    return json_text(pipeline_config(pipeline, side), "credential_id");
}

json_t *document_side_as_credential(const json_t *pipeline, enum side side, struct arena *arena)
{
    const char *type = document_type(document_side(pipeline, side));
    json_t *config = json_deep_copy(pipeline_config(pipeline, side));

    json_object_del(config, "credential_id");
    return arena_own(arena, json_pack("{ss ss so}", "id", document_credential_id(pipeline, side),
                                      "type", type, type, config));
}

bool document_desired_status(const json_t *pipeline, enum desired_status *status)
{
    unsigned index = name_index(desired_status_names, json_text(pipeline, "desired_status"));

    *status = index;
    return desired_status_names[index];
}

void document_set_desired_status(json_t *pipeline, enum desired_status status)
{
    json_object_set_new(pipeline, "desired_status", json_string(desired_status_names[status]));
}

void document_remove_desired_status(json_t *pipeline)
{
    json_object_del(pipeline, "desired_status");
}

json_t *document_stream_selection(const json_t *pipeline, struct arena *arena)
{
    return arena_own(arena, json_pack("[O? O?]", json_object_get(pipeline, "streams"),
                                      json_object_get(pipeline, "default_streams")));
}

bool document_takes_default_streams(const json_t *pipeline)
{
    return json_flag_or(pipeline, "default_streams",
                        !json_array_size(json_object_get(pipeline, "streams")));
}

void document_take_tidied(json_t *document, const json_t *filled)
{
    AUTO_JSON json_t *lists = json_pack("{sO* sO*}", "streams", json_object_get(filled, "streams"),
                                        "schedules", json_object_get(filled, "schedules"));

    json_object_update(document, lists);
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        json_object_update_existing(pipeline_config(document, side), pipeline_config(filled, side));
}

const char *document_describe_edit(const json_t *before, const json_t *after, struct arena *arena)
{
    static const char *const keys[] = {"labels",  "source",          "destination",
                                       "streams", "default_streams", "schedules"};
    const char *detail = NULL;

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (json_differ_at(before, after, keys[i]))
            detail = arena_printf(arena, "%s %s", detail ? detail : "changed:", keys[i]);
    return detail;
}

bool documents_differ_in_schedules(const json_t *one, const json_t *other)
{
    return json_differ_at(one, other, "schedules");
}

bool documents_differ_for_runs(const json_t *one, const json_t *other)
{
    AUTO_JSON json_t *first = json_copy((json_t *)one);
    AUTO_JSON json_t *second = json_copy((json_t *)other);

    json_object_del(first, "schedules");
    json_object_del(second, "schedules");
    json_object_del(first, "labels");
    json_object_del(second, "labels");
    return !json_equal(first, second);
}

struct config_keys document_config_keys(const struct connector *connector, struct arena *arena)
{
    const json_t *schema = connector_shared_schema(connector);
    json_t *properties = json_object_get(schema, "properties"), *property;
    struct config_keys keys = {
        .items = arena_allocate(arena, json_object_size(properties), sizeof *keys.items),
        .is_fully_marked = json_flag_or(schema, "x-remote", false),
    };
    const char *name;

    json_object_foreach (properties, name, property)
        keys.items[keys.count++] = (struct config_key){
            .name = name,
            .default_value = json_object_get(property, "default"),
            .is_secret = json_object_get(property, "x-secret") != NULL,
            .address_kind = json_text(property, "x-place"),
            .chooses_trust = json_object_get(property, "x-trust") != NULL,
        };
    return keys;
}
