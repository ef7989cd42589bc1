#include "connectors/stripe/stripe.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "connectors/stripe/access.h"
#include "connectors/stripe/catalog/former_fields.h"
#include "connectors/stripe/catalog/personal_table.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/connect/account_index.h"
#include "connectors/stripe/core/selection.h"
#include "connectors/stripe/diagnose.h"
#include "connectors/stripe/finance/finance.h"
#include "connectors/stripe/identity.h"
#include "connectors/stripe/probe.h"
#include "connectors/stripe/read.h"
#include "connectors/stripe/refresh.h"
#include "connectors/stripe/webhooks/signature.h"
#include "connectors/stripe/webhooks/webhook_endpoint.h"

EMBED(stripe_spec_text, "lib/connectors/stripe/spec.json");

static bool validate(const json_t *json, struct error *error)
{
    struct stripe_config config = stripe_config_parse(json);
    bool live = config.is_live;

    /* Every check here depends on the key. */
    if (!*config.api_key)
        return true;
    if (live && text_starts_with(config.base_url, "http://") && !url_is_loopback(config.base_url))
        return error_invalid(error, "base_url",
                             "must be https, or a live key would cross the network in the clear");
    if (live && config.webhook_url && text_starts_with(config.webhook_url, "http://"))
        return error_invalid(error, "webhook_url", "must be https in live mode");
    if (config.wrong_mode) {
        error_invalid(error, "api_key", "is a %s key, but the pipeline is for %s mode",
                      live ? "live" : "test", live ? "test" : "live");
        return error_hint(error, "make another pipeline, with its own tables, for the other mode");
    }
    if (config.is_organization && !config.account_id)
        return error_invalid(error, "account_id", "is needed with an organization's key");
    return true;
}

static json_t *discover(const struct connector *self, const json_t *json, struct error *error)
{
    (void)self;

    struct stripe_config config = stripe_config_parse(json);
    AUTO_RESOURCES const struct resources *resources = resources_open(&config, error);

    return resources ? former_fields_discover(resources, &config) : NULL;
}

static json_t *stream_digests(const json_t *json, const struct catalog *catalog,
                              struct error *error)
{
    struct stripe_config config = stripe_config_parse(json);
    AUTO_RESOURCES const struct resources *resources = resources_open(&config, error);

    if (!resources)
        return NULL;

    struct selection *selections = selections_new(&config, catalog, resources);
    json_t *digests = json_object();

    for (size_t i = 0; i < resources->count; i++)
        if (selections[i].stream)
            json_object_set_new(digests, resources->all[i].name,
                                json_string(selections[i].schema_digest));
    selections_free(selections, resources->count);
    return digests;
}

static const char *mode(const json_t *config)
{
    return stripe_config_parse(config).is_live ? "live" : "test";
}

static bool can_replay_changes(const json_t *config)
{
    return stripe_config_parse(config).poll_events;
}

static bool drops_personal_data(const json_t *config)
{
    return stripe_config_parse(config).drops_personal_data;
}

static bool plan_webhooks(const json_t *json, bool has_address, struct webhook_plan *plan,
                          struct error *error)
{
    struct stripe_config config = stripe_config_parse(json);
    const json_t *secret = config.webhook_secret;

    plan->port = config.webhook_port;
    plan->has_endpoint = config.webhook_url != NULL;
    plan->made_endpoint =
        json_is_string(config.webhook_endpoint_id) || json_array_size(config.webhook_endpoint_id);
    if (!has_address && !plan->port)
        return !plan->has_endpoint ||
               error_invalid(error, "source.stripe.webhook_port",
                             "is needed to take the webhooks of webhook_url");
    return plan->has_endpoint || json_is_string(secret) || json_array_size(secret) ||
           error_invalid(error, "source.stripe.webhook_secret",
                         "is needed to take webhooks, unless webhook_url is set");
}

const struct source stripe_source = {
    .connector = {.type = "stripe",
                  .spec = stripe_spec_text,
                  .validate = validate,
                  .validates_parts = true},
    .account_key = "account_id",
    .poll_interval_key = "poll_interval",
    .selection_keys = (const char *const[]){"connected_accounts", NULL},
    .deferred_prefix = ACCOUNT_KEY_PREFIX,
    .can_replay_changes = can_replay_changes,
    .discover = discover,
    .identify = identity_pin,
    .prove_copy = identity_prove_copy,
    .had_same_key = identity_had_same_key,
    .check_access = access_check,
    .diagnose = stripe_diagnose,
    .field_shapes = resources_field_shapes,
    .stream_digests = stream_digests,
    .mode = mode,
    .setup = webhook_endpoint_setup,
    .teardown = webhook_endpoint_teardown,
    .authenticate = signature_authenticate,
    .signature_header = "Stripe-Signature",
    .plan_webhooks = plan_webhooks,
    .personal_table = stripe_personal_table,
    .drops_personal_data = drops_personal_data,
    .volatile_fields = resources_volatile_fields,
    .check_refresh = refresh_check,
    .read = stripe_read,
    .views = &stripe_views,
    .probe = &stripe_probe,
};
