#include "connectors/stripe/identity.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/http/call.h"
#include "connectors/stripe/http/path.h"
#include "connectors/stripe/http/reply.h"

#include <string.h>

/* A user is waiting for a check, and the daemon has its own backoff. */
enum { CHECK_RETRY_SECONDS = 5, SCHEDULED_RETRY_SECONDS = 30, RETRY_SECONDS = 120 };
enum { SAMPLE_LIMIT = 24 };

struct key_check {
    const struct source_request *request;
    struct stripe_config config;
    struct client *client;
};

static bool is_check(const struct source_request *request)
{
    return request->options->operation == OPERATION_CHECK;
}

/* Stripe's error for a missing permission usually names the account. */
static char *account_named_in(const char *message)
{
    const char *id = strstr(message, "account 'acct_");

    id = id ? strchr(id, '\'') + 1 : NULL;
    return id ? xstrndup(id, strcspn(id, "'")) : NULL;
}

/*
 * The top-level resource to ask for a row: its own, or its parent's. NULL for Stripe's reference
 * data, which is the same in every account, and so proves nothing.
 */
static const struct resource *resource_of_row(const struct resources *resources, const json_t *row)
{
    const struct resource *resource = resources_find(resources, json_text_or(row, "stream", ""));

    if (resource && resource->parent)
        resource = json_text(row, "parent_id") ? resource->parent : NULL;
    if (!resource || resource->parent || !json_text(row, "id"))
        return NULL;

    const json_t *stream =
        json_find_named(json_object_get(resources->discovered, "streams"), resource->name);

    return resource->v2 || resource->expires || json_is_true(json_at(stream, "metadata.default"))
               ? resource
               : NULL;
}

/* Users choose the ids of coupons and products, so another account may have one of the same id. */
static bool is_same_object(const json_t *row, struct slice object)
{
    int64_t created = json_text(row, "parent_id") ? 0 : json_time_or(row, "created", 0);

    return !slice_is_true(slice_get(object, "deleted"))
               ? !created || created == stripe_time_or(slice_get(object, "created"), 0)
               : slice_equals(slice_get(object, "object"), "customer");
}

static bool refuse_unproved(const char *account_id, bool saw_none, struct error *error)
{
    if (saw_none)
        error_set(error, ERROR_BLOCKED, "wrong_account",
                  "the API key is not for the account %s: it finds none of the objects that the "
                  "copy holds",
                  account_id);
    else
        error_set(error, ERROR_BLOCKED, "account_unknown",
                  "the API key may read neither its own account nor the objects that the copy "
                  "holds, so it may not be for %s",
                  account_id);
    return error_hint(
        error,
        "use a key of %s; if the key may read Accounts, syncd can confirm its account directly",
        account_id);
}

/* Fetches objects that the copy holds until one is found. An empty copy needs no proof. */
static bool prove_by_rows(const struct key_check *check, const struct resources *resources,
                          const json_t *rows, struct error *error)
{
    const struct source_request *request = check->request;
    const char *account_id = check->config.account_id;
    size_t asked = 0, absent = 0;

    for (size_t i = 0; i < json_array_size(rows) && absent < SAMPLE_LIMIT; i++) {
        const json_t *row = json_array_get(rows, i);
        const struct resource *resource = resource_of_row(resources, row);
        const char *id = json_text_or(row, "parent_id", json_text(row, "id"));
        AUTO_BUFFER struct buffer path = {0};

        if (!resource || !path_of_object(&path, resource, NULL, id))
            continue;

        struct call call = {.endpoint = {account_id, false, resource->path, ANSWER_OBJECT},
                            .path = path.data};
        bool answered = client_call(check->client, &call, request->queue, error);
        bool proves = answered && is_same_object(row, call.reply.body);

        buffer_free(&call.storage);
        if (proves || call.reply.outcome == OUTCOME_TRANSIENT ||
            call.reply.outcome == OUTCOME_UNAUTHORIZED)
            return proves;
        absent += answered || call.reply.outcome == OUTCOME_GONE ||
                  call.reply.outcome == OUTCOME_NO_ACCOUNT;
        /* The key need not be able to read the streams of other pipelines. */
        asked += catalog_find(request->catalog, json_text(row, "stream")) != NULL;
    }
    return (!asked && !absent) || refuse_unproved(account_id, absent > 0, error);
}

static bool is_last_runs_key(const struct stripe_config *config, const json_t *global)
{
    return text_equal(json_text(global, "key_digest"), stripe_key_digest(config).text);
}

bool identity_had_same_key(const json_t *config, const json_t *checkpoint)
{
    struct stripe_config parsed = stripe_config_parse(config);

    return is_last_runs_key(&parsed, json_object_get(checkpoint, GLOBAL_STATE_KEY));
}

static bool prove(const struct key_check *check, const struct resources *resources,
                  struct error *error)
{
    const struct source_request *request = check->request;
    AUTO_JSON json_t *sample = request->sample(request, check->config.account_id, error);
    const json_t *checkpoint = json_object_get(sample, "checkpoint");

    /* A key can be replaced while the destination is down. The first run then checks it. */
    if (!sample)
        return is_check(request);
    return is_last_runs_key(&check->config, json_object_get(checkpoint, GLOBAL_STATE_KEY)) ||
           prove_by_rows(check, resources, json_object_get(sample, "rows"), error);
}

/*
 * An older copy's rows need not have `livemode`, and a test key's re-list would delete them all. So
 * that key must find one. The destination checks the mode itself once it has recorded one.
 */
static bool prove_test_mode(const struct key_check *check, const struct resources *resources,
                            struct error *error)
{
    const struct source_request *request = check->request;
    AUTO_JSON json_t *sample = request->sample(request, check->config.account_id, error);

    if (!json_flag_or(sample, "lacks_mode", false) ||
        prove_by_rows(check, resources, json_object_get(sample, "rows"), error) ||
        text_equal(error->code, "account_unknown"))
        return true;
    if (!text_equal(error->code, "wrong_account"))
        return false;
    error_set(error, ERROR_BLOCKED, "mode_mismatch",
              "the key is for test mode and finds none of the objects in the copy, which may be "
              "from live mode");
    return error_hint(error, "use a live key, or give test mode another destination");
}

static json_t *pin(struct key_check *check, const char *account_id, int64_t created,
                   struct error *error)
{
    const struct stripe_config *config = &check->config;
    const char *pinned = config->account_id ? config->account_id : account_id;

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
    check->config.account_id = pinned;

    AUTO_RESOURCES const struct resources *resources = resources_open(config, error);

    if (!resources || (!account_id && !prove(check, resources, error)))
        return NULL;
    if (account_id && !config->is_live && !prove_test_mode(check, resources, error))
        return NULL;

    json_t *result = json_deep_copy(check->request->config);

    json_object_update_missing_new(result, json_pack("{ss sb ss so*}", "account_id", pinned,
                                                     "livemode", config->is_live, "api_version",
                                                     resources->api_version, "account_created",
                                                     created ? json_integer(created) : NULL));
    return result;
}

json_t *identity_pin_with(const struct source_request *request, struct client *client,
                          struct error *error)
{
    struct key_check check = {request, stripe_config_parse(request->config), client};
    struct call call = {.endpoint = {check.config.account_id, false, "/v1/account", ANSWER_ANY},
                        .path = "/v1/account"};
    bool answered = client_call(check.client, &call, request->queue, error);
    AUTO_FREE char *id =
        answered ? slice_text(slice_get(call.reply.body, "id")) : account_named_in(error->message);
    int64_t created = stripe_time_or(slice_get(call.reply.body, "created"), 0);
    bool may_go_on = answered || (call.reply.outcome == OUTCOME_DENIED && call.reply.status == 403);
    json_t *config = may_go_on ? pin(&check, id, created, error) : NULL;

    /* This request has no parameters to get wrong, so a refusal is treated as transient. */
    if (call.reply.outcome == OUTCOME_REFUSED) {
        error->kind = ERROR_TRANSIENT;
        error_hint(error, "try again; if it lasts, check api_version");
    }
    buffer_free(&call.storage);
    return config;
}

json_t *identity_pin(const struct source_request *request, struct error *error)
{
    struct stripe_config config = stripe_config_parse(request->config);
    struct client *client = client_new(&config, is_check(request) ? NULL : request->limiter,
                                       is_check(request)             ? CHECK_RETRY_SECONDS
                                       : request->options->scheduled ? SCHEDULED_RETRY_SECONDS
                                                                     : RETRY_SECONDS);
    json_t *pinned = identity_pin_with(request, client, error);

    client_free(client);
    return pinned;
}

bool identity_prove_copy(const struct source_request *request, struct error *error)
{
    struct key_check check = {request, stripe_config_parse(request->config), NULL};
    AUTO_RESOURCES const struct resources *resources = resources_open(&check.config, error);
    AUTO_JSON json_t *sample =
        resources ? request->sample(request, check.config.account_id, error) : NULL;

    if (!sample)
        return false;
    check.client = client_new(&check.config, request->limiter, SCHEDULED_RETRY_SECONDS);

    AUTO_JSON json_t *rows = json_array();
    json_t *row;
    size_t i;

    /* The rows that syncd has put beside those tables say nothing of them. */
    json_array_foreach (json_object_get(sample, "rows"), i, row)
        if (json_flag_or(row, "is_engines", false))
            json_array_append(rows, row);

    bool is_proved = prove_by_rows(&check, resources, rows, error);

    client_free(check.client);
    if (is_proved || !text_equal(error->code, "wrong_account"))
        return is_proved;
    error_set(error, ERROR_BLOCKED, "wrong_account",
              "the API key finds none of the objects in the Sync Engine's tables, so they may be "
              "of another account or mode than its own, %s",
              check.config.account_id);
    return error_hint(error,
                      "use the old engine's key; or, if you do not need those rows, delete them");
}

bool identity_confirm(const struct source_request *request, const struct stripe_config *config,
                      const json_t *global, struct error *error)
{
    if (!request->options->scheduled || !global || is_last_runs_key(config, global))
        return true;

    AUTO_JSON json_t *pinned = identity_pin(request, error);

    return pinned != NULL;
}
