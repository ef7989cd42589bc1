#include "connectors/stripe/stripe.h"

#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "common/url.h"
#include "connectors/stripe/client.h"
#include "connectors/stripe/read.h"
#include "connectors/stripe/resource.h"
#include "connectors/stripe/signature.h"
#include "connectors/stripe/stripe_config.h"
#include "connectors/stripe/webhook_endpoint.h"

#include <string.h>

EMBED(stripe_spec_text, "daemon/connectors/stripe/spec.json");

/* A person waits for a check. */
enum { CHECK_PATIENCE = 5, IDENTIFY_PATIENCE = 120 };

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

/* A refusal for want of a permission names the account. */
static char *account_named_in(const char *message)
{
    const char *id = strstr(message, "account 'acct_");

    id = id ? strchr(id, '\'') + 1 : NULL;
    return id ? xstrndup(id, strcspn(id, "'")) : NULL;
}

static json_t *pin(const json_t *config, const char *account_id, int64_t created,
                   struct error *error)
{
    const char *pinned = json_text_or(config, "account_id", account_id);

    if (!pinned) {
        error_set(error, ERROR_BLOCKED, "account_unknown", "the key may not read its own account");
        error_hint(error, "give it permission to read Accounts, or set source.stripe.account_id");
        return NULL;
    }
    if (account_id && !text_equal(account_id, pinned)) {
        error_set(error, ERROR_BLOCKED, "wrong_account",
                  "the API key is for the account %s, but the pipeline is for %s", account_id,
                  pinned);
        error_hint(error, "use a key of %s, or make another pipeline", pinned);
        return NULL;
    }
    AUTO_RESOURCES const struct resources *resources = resources_open(config, error);

    if (!resources)
        return NULL;

    json_t *result = json_deep_copy(config);

    json_object_update_missing_new(
        result, json_pack("{ss sb ss so*}", "account_id", pinned, "livemode",
                          stripe_key_is_live(config), "api_version", resources->api_version,
                          "account_created", created ? json_integer(created) : NULL));
    return result;
}

static json_t *ask_for_account(const json_t *config, struct client *client, struct feed *feed,
                               struct error *error)
{
    struct call call = {
        .endpoint = {json_text(config, "account_id"), false, "/v1/account", ANSWER_ANY},
        .path = "/v1/account"};
    bool answered = client_call(client, &call, feed, error);
    AUTO_FREE char *id =
        answered ? slice_text(slice_get(call.reply.body, "id")) : account_named_in(error->message);
    int64_t created = stripe_time_or(slice_get(call.reply.body, "created"), 0);
    bool may_go_on = answered || (call.reply.outcome == OUTCOME_DENIED && call.reply.status == 403);

    buffer_free(&call.storage);
    client_free(client);
    return may_go_on ? pin(config, id, created, error) : NULL;
}

static json_t *identify(const struct source_request *request, struct error *error)
{
    return ask_for_account(request->config,
                           client_new(request->config, request->budget, IDENTIFY_PATIENCE),
                           request->feed, error);
}

static bool check(const struct connector *self, const json_t *config, const struct sink *sink,
                  struct error *error)
{
    AUTO_JSON json_t *pinned =
        ask_for_account(config, client_new(config, NULL, CHECK_PATIENCE), NULL, error);

    (void)self;
    (void)sink;
    return pinned != NULL;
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
    .connector = {.type = "stripe", .spec = stripe_spec_text, .validate = validate, .check = check},
    .discover = discover,
    .identify = identify,
    .mode = mode,
    .setup = webhook_endpoint_setup,
    .teardown = webhook_endpoint_teardown,
    .authenticate = signature_authenticate,
    .signature_header = "Stripe-Signature",
    .volatile_fields = resources_volatile_fields,
    .read = stripe_read,
};
