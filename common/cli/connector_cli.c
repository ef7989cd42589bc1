#include "common/cli/connector_cli.h"

#include "common/json.h"
#include "common/text.h"

#include <assert.h>
#include <string.h>

static const struct connector_cli *const *connectors;

void connector_cli_set_list(const struct connector_cli *const *list)
{
    connectors = list;
}

const struct connector_cli *const *connector_cli_list(void)
{
    assert(connectors);
    return connectors;
}

const struct connector_cli *connector_cli_find(const char *type)
{
    FOR_EACH_CONNECTOR_CLI (cli)
        if (text_equal(cli->type, type))
            return cli;
    return NULL;
}

char *connector_cli_field(const struct connector_cli *cli, const char *key)
{
    return xasprintf("%s.%s.%s", cli->side, cli->type, key);
}

json_t *connector_cli_replace_side(const struct connector_cli *cli, json_t *pipeline,
                                   const char *value)
{
    json_t *config = json_object();

    if (cli->default_key &&
        !(value && cli->default_unless && strcasestr(value, cli->default_unless)))
        json_object_set_new(config, cli->default_key, json_string(cli->default_value));
    json_object_set_new(pipeline, cli->side,
                        json_pack("{ss so}", "type", cli->type, cli->type, config));
    return config;
}

json_t *connector_cli_config(const struct connector_cli *cli, const json_t *pipeline)
{
    json_t *holder = json_object_get(pipeline, cli->side);
    json_t *config = json_object_get(holder, cli->type);

    if (!text_equal(json_text(holder, "type"), cli->type))
        return NULL;
    return config ? config : json_child(holder, cli->type);
}

static void fill_absent(json_t *pipeline, const struct connector_cli *cli,
                        const struct config_flag *flag, const char *value)
{
    if (!value || !*value)
        return;

    json_t *config = json_object_get(pipeline, cli->side)
                         ? connector_cli_config(cli, pipeline)
                         : connector_cli_replace_side(cli, pipeline, value);

    if (config && !json_object_get(config, flag->key) &&
        !json_object_get(config, "credential_id") &&
        !(flag->rival && json_object_get(config, flag->rival)) &&
        !(flag->synonym && json_object_get(config, flag->synonym)))
        json_object_set_new(config, flag->key, json_lossy_string(value));
}

bool connector_cli_apply_environment(json_t *pipeline, struct error *error)
{
    FOR_EACH_CONNECTOR_CLI (cli) {
        for (const struct config_flag *flag = cli->flags; flag->name; flag++)
            for (const char *const *variable = flag->variables; *variable; variable++)
                fill_absent(pipeline, cli, flag, getenv(*variable));

        json_t *config = cli->apply_environment ? connector_cli_config(cli, pipeline) : NULL;

        if (config && !cli->apply_environment(config, error))
            return false;
    }
    return true;
}
