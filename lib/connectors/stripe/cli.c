#include "connectors/stripe/cli.h"

#include "common/json.h"

static bool fill_rate_limit(json_t *config, struct error *error)
{
    const char *text = getenv("RATE_LIMIT");

    if (!text || !*text || json_object_get(config, "rate_limit"))
        return true;

    AUTO_JSON json_t *rate = json_loads(text, JSON_DECODE_ANY, NULL);

    if (json_number_value(rate) <= 0)
        return error_usage(
            error, "RATE_LIMIT must be a number of requests a second, above 0, not \"%s\"", text);
    json_object_set(config, "rate_limit", rate);
    return true;
}

const struct connector_cli stripe_cli = {
    .side = "source",
    .type = "stripe",
    .flags = {{.name = "stripe-api-key",
               .key = "api_key",
               .picks_type = true,
               .variables = {"STRIPE_API_KEY"},
               .file_flag = "stripe-api-key-file"},
              {.name = "stripe-base-url", .key = "base_url"},
              {.name = "stripe-rate-limit", .key = "rate_limit", .kind = CONFIG_FLAG_NUMBER},
              {.name = "backfill-limit", .key = "backfill_limit", .kind = CONFIG_FLAG_NUMBER},
              {.name = "websocket", .key = "websocket", .kind = CONFIG_FLAG_LIVE}},
    .duration_keys = {"poll_interval", "events_overlap", "reconcile_interval"},
    .path_key = "openapi_spec",
    .apply_environment = fill_rate_limit,
};
