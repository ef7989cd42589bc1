#include "common/cli/pipeline_flags.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

struct setting {
    const char *flag, *side, *type, *key;
    bool picks_type;        /* it replaces a side of another type */
    const char *rivals[3];  /* other keys that say the same */
    const char *sources[3]; /* environment variables, the first one preferred */
};

static const struct setting settings[] = {
    {"stripe-api-key", "source", "stripe", "api_key", true, {"credential_id"}, {"STRIPE_API_KEY"}},
    {"stripe-base-url", "source", "stripe", "base_url", false, {0}, {0}},
    {"sqlite-path", "destination", "sqlite", "path", true, {"credential_id"}, {0}},
    {"postgres-url",
     "destination",
     "postgres",
     "url",
     true,
     {"credential_id", "connection_string"},
     {"POSTGRES_URL", "DATABASE_URL"}},
    {"postgres-schema", "destination", "postgres", "schema", false, {0}, {0}},
};

/* The side's config if the side has that type, or NULL. What is malformed is left to validation. */
static json_t *config_of(const json_t *pipeline, const char *side, const char *type)
{
    json_t *holder = json_object_get(pipeline, side);

    if (!text_equal(json_text(holder, "type"), type))
        return NULL;
    return json_object_get(holder, type) ? json_object_get(holder, type) : json_child(holder, type);
}

static json_t *replace_side(json_t *pipeline, const struct setting *setting)
{
    json_t *config = json_object();

    if (text_equal(setting->type, "postgres"))
        json_object_set_new(config, "schema", json_string(FLAGS_SCHEMA));
    json_object_set_new(pipeline, setting->side,
                        json_pack("{ss so}", "type", setting->type, setting->type, config));
    return config;
}

static bool apply_flag(json_t *pipeline, const struct setting *setting, const char *value,
                       struct error *error)
{
    json_t *config = config_of(pipeline, setting->side, setting->type);

    /* Most likely a shell variable that was not set. */
    if (!*value)
        return error_usage(error, "--%s is empty", setting->flag);
    if (!config && !setting->picks_type && json_object_get(pipeline, setting->side))
        return error_usage(error, "--%s needs a %s of type %s", setting->flag, setting->side,
                           setting->type);
    if (!config)
        config = replace_side(pipeline, setting);
    for (const char *const *rival = setting->rivals; *rival; rival++)
        json_object_del(config, *rival);
    json_object_set_new(config, setting->key, json_string(value));
    return true;
}

static json_t *find_stream(const json_t *streams, const char *name)
{
    for (size_t i = 0; i < json_array_size(streams); i++)
        if (text_equal(json_text(json_array_get(streams, i), "name"), name))
            return json_array_get(streams, i);
    return NULL;
}

/* What the file leaves out of a stream must stay out of the copies that other streams hold. */
static void keep_exclusions(json_t *streams, const json_t *earlier)
{
    json_t *entry;
    size_t i;

    json_array_foreach (earlier, i, entry)
        if (!find_stream(streams, json_text(entry, "name")) &&
            (json_object_get(entry, "fields") || json_object_get(entry, "exclude_fields"))) {
            json_object_set_new(entry, "enabled", json_false());
            json_array_append(streams, entry);
        }
}

static bool apply_streams(json_t *pipeline, const json_t *lists, struct error *error)
{
    AUTO_JSON json_t *streams = json_array();

    for (size_t i = 0; i < json_array_size(lists); i++) {
        AUTO_FREE char *list = xstrdup(json_string_value(json_array_get(lists, i)));

        for (char *rest = list, *name; (name = strsep(&rest, ", \t\r\n"));) {
            json_t *known = find_stream(json_object_get(pipeline, "streams"), name);

            if (*name && !find_stream(streams, name))
                json_array_append_new(streams,
                                      known ? json_incref(known) : json_pack("{ss}", "name", name));
            json_object_del(known, "enabled");
        }
    }
    if (!json_array_size(streams)) {
        error_usage(error, "--streams names no stream");
        return error_hint(error, "write it as --streams customer,invoice, or leave it out");
    }
    keep_exclusions(streams, json_object_get(pipeline, "streams"));
    json_object_set(pipeline, "streams", streams);
    json_object_del(pipeline, "default_streams");
    return true;
}

bool pipeline_flags_apply_given(const struct invocation *invocation, json_t *pipeline,
                                struct error *error)
{
    const json_t *lists = json_object_get(invocation->given, "streams");

    if (!json_is_object(pipeline))
        return error_invalid(error, "", "a pipeline must be a JSON object");
    if (flag_given(invocation, "postgres-url") && flag_given(invocation, "sqlite-path")) {
        error_usage(error, "both --postgres-url and --sqlite-path are given");
        return error_hint(error, "a pipeline has one destination: leave one of them out");
    }
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        const char *value = flag_given(invocation, settings[i].flag);

        if (value && !apply_flag(pipeline, &settings[i], value, error))
            return false;
    }
    return !lists || apply_streams(pipeline, lists, error);
}

static void fill_absent(json_t *pipeline, const struct setting *setting, const char *value)
{
    json_t *config = json_object_get(pipeline, setting->side)
                         ? config_of(pipeline, setting->side, setting->type)
                         : replace_side(pipeline, setting);

    for (const char *const *rival = setting->rivals; *rival; rival++)
        if (json_object_get(config, *rival))
            return;
    if (config && !json_object_get(config, setting->key))
        json_object_set_new(config, setting->key, json_lossy_string(value));
}

static bool fill_rate_limit(json_t *config, struct error *error)
{
    const char *text = getenv("RATE_LIMIT");

    if (!config || !text || !*text || json_object_get(config, "rate_limit"))
        return true;

    AUTO_JSON json_t *rate = json_loads(text, JSON_DECODE_ANY, NULL);

    if (json_number_value(rate) <= 0)
        return error_usage(
            error, "RATE_LIMIT must be a number of requests a second, above 0, not \"%s\"", text);
    json_object_set(config, "rate_limit", rate);
    return true;
}

bool pipeline_flags_apply(const struct invocation *invocation, json_t *pipeline,
                          struct error *error)
{
    if (!pipeline_flags_apply_given(invocation, pipeline, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        for (const char *const *name = settings[i].sources; *name; name++) {
            const char *value = getenv(*name);

            if (value && *value)
                fill_absent(pipeline, &settings[i], value);
        }
    return fill_rate_limit(config_of(pipeline, "source", "stripe"), error);
}

void pipeline_flags_add_default_sides(const struct invocation *invocation, json_t *pipeline)
{
    const char *schema = flag_value(invocation, "postgres-schema");

    json_object_update_missing_new(pipeline,
                                   json_pack("{s{ss s{}} s{ss s{ss}}}", "source", "type", "stripe",
                                             "stripe", "destination", "type", "postgres",
                                             "postgres", "schema", schema ? schema : FLAGS_SCHEMA));
}
