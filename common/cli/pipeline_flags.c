#include "common/cli/pipeline_flags.h"

#include "common/cli/connector_cli.h"
#include "common/json.h"
#include "common/stream_name.h"
#include "common/text.h"

#include <string.h>

/* The flag on the command line that picks this connector, or NULL. */
static const char *picking_flag(const struct invocation *invocation,
                                const struct connector_cli *cli)
{
    for (const struct config_flag *flag = cli->flags; flag->name; flag++)
        if (flag->picks_type && flag_given(invocation, flag->name))
            return flag->name;
    return NULL;
}

static bool check_one_type(const struct invocation *invocation, const char *side,
                           struct error *error)
{
    const char *first = NULL;

    FOR_EACH_CONNECTOR_CLI (cli) {
        const char *flag = text_equal(cli->side, side) ? picking_flag(invocation, cli) : NULL;

        if (first && flag) {
            error_usage(error, "both --%s and --%s are given", first, flag);
            return error_hint(error, "a pipeline has one %s: leave one of them out", side);
        }
        first = first ? first : flag;
    }
    return true;
}

static bool apply_flag(json_t *pipeline, const struct connector_cli *cli,
                       const struct config_flag *flag, const char *value, struct error *error)
{
    json_t *config = connector_cli_config(cli, pipeline);
    AUTO_JSON json_t *typed = flag->kind == CONFIG_FLAG_TEXT ? json_string(value)
                              : flag->kind == CONFIG_FLAG_NUMBER
                                  ? json_loads(value, JSON_DECODE_ANY, NULL)
                                  : json_true();

    /* Most likely a shell variable that was not set. */
    if (!*value && flag->kind != CONFIG_FLAG_LIVE)
        return error_usage(error, "--%s is empty", flag->name);
    if (flag->kind == CONFIG_FLAG_NUMBER && json_number_value(typed) <= 0)
        return error_usage(error, "--%s must be a number above 0, not \"%.80s\"", flag->name,
                           value);
    if (!config && !flag->picks_type && json_object_get(pipeline, cli->side))
        return error_usage(error, "--%s needs a %s of type %s", flag->name, cli->side, cli->type);
    if (!config)
        config = connector_cli_replace_side(cli, pipeline, value);
    if (flag->picks_type)
        json_object_del(config, "credential_id");
    if (flag->synonym)
        json_object_del(config, flag->synonym);
    if (flag->rival)
        json_object_del(config, flag->rival);
    json_object_set(config, flag->key, typed);
    return true;
}

static bool apply_flags(const struct invocation *invocation, json_t *pipeline, bool picks_type,
                        struct error *error)
{
    FOR_EACH_CONNECTOR_CLI (cli)
        for (const struct config_flag *flag = cli->flags; flag->name; flag++) {
            const char *value = flag_given(invocation, flag->name);

            if (value && flag->picks_type == picks_type &&
                !apply_flag(pipeline, cli, flag, value, error))
                return false;
        }
    return true;
}

/* What the file leaves out of a stream must stay out of the copies that other streams hold. */
static void keep_exclusions(json_t *streams, const json_t *earlier)
{
    json_t *entry;
    size_t i;

    json_array_foreach (earlier, i, entry)
        if (!json_find_named(streams, json_text(entry, "name")) &&
            (json_object_get(entry, "fields") || json_object_get(entry, "exclude_fields"))) {
            json_object_set_new(entry, "enabled", json_false());
            json_array_append(streams, entry);
        }
}

/* The entry for the same stream, whichever of the two names is in the plural. */
static json_t *find_entry(const json_t *pipeline, const json_t *streams, const char *name)
{
    const char *type = json_string_value(json_at(pipeline, "source.type"));

    /* A program may have both "item" and "items". */
    if (type && !connector_cli_find(type))
        return json_find_named(streams, name);

    json_t *entry = stream_name_find(streams, name);

    for (size_t i = 0; !entry && i < json_array_size(streams); i++)
        if (stream_name_fit(json_text(json_array_get(streams, i), "name"), name))
            entry = json_array_get(streams, i);
    return entry;
}

static bool apply_streams(json_t *pipeline, const json_t *lists, struct error *error)
{
    AUTO_JSON json_t *streams = json_array();

    stream_names_expand(json_object_get(pipeline, "streams"));
    for (size_t i = 0; i < json_array_size(lists); i++) {
        AUTO_FREE char *list = xstrdup(json_string_value(json_array_get(lists, i)));
        /* Where commas part the names, a space is part of one. */
        const char *separators = strchr(list, ',') ? ",\r\n" : " \t\r\n";

        for (char *rest = list, *name; (name = strsep(&rest, separators));) {
            name = text_trim(name);

            json_t *known = find_entry(pipeline, json_object_get(pipeline, "streams"), name);

            if (*name && !find_entry(pipeline, streams, name))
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
    if (!check_one_type(invocation, "source", error) ||
        !check_one_type(invocation, "destination", error))
        return false;
    /* The flags that pick a type go first, since the others must fit that type. */
    return apply_flags(invocation, pipeline, true, error) &&
           apply_flags(invocation, pipeline, false, error) &&
           (!lists || apply_streams(pipeline, lists, error));
}

bool pipeline_flags_apply(const struct invocation *invocation, json_t *pipeline,
                          struct error *error)
{
    return pipeline_flags_apply_given(invocation, pipeline, error) &&
           connector_cli_apply_environment(pipeline, error);
}

void pipeline_flags_add_default_sides(json_t *pipeline)
{
    FOR_EACH_CONNECTOR_CLI (cli)
        if (!json_object_get(pipeline, cli->side))
            connector_cli_replace_side(cli, pipeline, NULL);
}

bool pipeline_flags_are_live(const struct invocation *invocation)
{
    FOR_EACH_CONNECTOR_CLI (cli)
        for (const struct config_flag *flag = cli->flags; flag->name; flag++)
            if (flag->kind == CONFIG_FLAG_LIVE && flag_given(invocation, flag->name))
                return true;
    return false;
}
