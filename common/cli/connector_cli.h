/*
 * What a command line needs to know of a connector: the flags that set its config, and the keys
 * that people write differently from the API. syncctl links no connector, so this is a table of its
 * own, in the connector's cli.c. A connector with no table is configured from a file alone.
 */
#pragma once

#include "common/error.h"

enum config_flag_kind {
    CONFIG_FLAG_TEXT,
    CONFIG_FLAG_NUMBER,
    CONFIG_FLAG_LIVE, /* a switch that turns on live changes, which only a run that follows gets */
};

/* A flag that sets one key of the config. */
struct config_flag {
    const char *name, *key;
    enum config_flag_kind kind;
    bool picks_type;          /* the flag replaces a credential_id, or a side of another type */
    const char *synonym;      /* optional: another key that says the same thing */
    const char *rival;        /* optional: a key that takes its place */
    const char *variables[3]; /* of the environment, the first one preferred */
    const char *file_flag;    /* for a credential's secret: the flag that reads it from a file */
};

struct connector_cli {
    const char *side, *type;
    struct config_flag flags[6];  /* ends with a flag that has no name */
    const char *duration_keys[4]; /* seconds, which a file may write as "5m"; ends with NULL */
    const char *path_key;         /* optional: a file's name, which may be relative */
    /* Optional: what a config starts with when no file describes its side. */
    const char *default_key, *default_value;
    const char *default_unless; /* optional: text by which a flag's value sets that key itself */
    /* Optional: fills absent keys from variables that have no flag. Fails with ERROR_INVALID. */
    bool (*apply_environment)(json_t *config, struct error *error);
};

/* Call this first in main(). The list ends with NULL. The first of each side is its default. */
void connector_cli_set_list(const struct connector_cli *const *list);
const struct connector_cli *const *connector_cli_list(void);

#define FOR_EACH_CONNECTOR_CLI(cli)                                                                \
    for (const struct connector_cli *const *each = connector_cli_list(), *(cli); ((cli) = *each);  \
         each++)

/* NULL if that type has no table. */
const struct connector_cli *connector_cli_find(const char *type);

/* The dotted path of a key, such as "source.TYPE.KEY". The caller frees it. */
char *connector_cli_field(const struct connector_cli *cli, const char *key);
/*
 * Replaces the connector's side of the pipeline, and returns the new config, which is borrowed.
 * `value` is that of the flag which picks the connector, or NULL.
 */
json_t *connector_cli_replace_side(const struct connector_cli *cli, json_t *pipeline,
                                   const char *value);
/* The side's config if the side has that type, or NULL. What is malformed is left to validation. */
json_t *connector_cli_config(const struct connector_cli *cli, const json_t *pipeline);
/*
 * Fills what is absent from variables such as STRIPE_API_KEY. A variable never changes a side's
 * type, and never replaces a credential_id.
 */
bool connector_cli_apply_environment(json_t *pipeline, struct error *error) MUST_CHECK;
