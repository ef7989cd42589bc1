#include "connectors/stripe/stripe.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "connectors/stripe/access.h"
#include "connectors/stripe/identity.h"
#include "connectors/stripe/read.h"
#include "connectors/stripe/resource.h"
#include "connectors/stripe/signature.h"
#include "connectors/stripe/stripe_config.h"
#include "connectors/stripe/webhook_endpoint.h"

EMBED(stripe_spec_text, "lib/connectors/stripe/spec.json");

static bool validate(const json_t *config, struct error *error)
{
    const char *base_url = json_text_or(config, "base_url", "");
    bool live = stripe_key_is_live(config);

    if (live && text_starts_with(base_url, "http://") && !url_is_loopback(base_url))
        return error_invalid(error, "base_url",
                             "must be https, or a live key would cross the network in the clear");
    if (live && text_starts_with(json_text_or(config, "webhook_url", ""), "http://"))
        return error_invalid(error, "webhook_url", "must be https in live mode");
    if (json_flag_or(config, "livemode", live) != live) {
        error_invalid(error, "api_key", "is a %s key, but the pipeline is for %s mode",
                      live ? "live" : "test", live ? "test" : "live");
        return error_hint(error, "make another pipeline, with its own tables, for the other mode");
    }
    if (stripe_key_is_of_organization(config) && !json_text(config, "account_id"))
        return error_invalid(error, "account_id", "is needed with an organization's key");
    return true;
}

static json_t *discover(const struct connector *self, const json_t *config, struct error *error)
{
    (void)self;

    AUTO_RESOURCES const struct resources *resources = resources_open(config, error);

    return resources ? json_incref(resources->discovered) : NULL;
}

static const char *mode(const json_t *config)
{
    return stripe_key_is_live(config) ? "live" : "test";
}

const struct source stripe_source = {
    .connector = {.type = "stripe", .spec = stripe_spec_text, .validate = validate},
    .discover = discover,
    .identify = identity_pin,
    .check_access = access_check,
    .field_shapes = resources_field_shapes,
    .mode = mode,
    .setup = webhook_endpoint_setup,
    .teardown = webhook_endpoint_teardown,
    .authenticate = signature_authenticate,
    .signature_header = "Stripe-Signature",
    .volatile_fields = resources_volatile_fields,
    .read = stripe_read,
};
