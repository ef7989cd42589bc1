#include "common/cli/connector_cli.h"

#include "common/text.h"

#include <assert.h>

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

json_t *connector_cli_replace_side(const struct connector_cli *cli, json_t *pipeline)
{
    json_t *config = json_object();

    if (cli->default_key)
        json_object_set_new(config, cli->default_key, json_string(cli->default_value));
    json_object_set_new(pipeline, cli->side,
                        json_pack("{ss so}", "type", cli->type, cli->type, config));
    return config;
}
