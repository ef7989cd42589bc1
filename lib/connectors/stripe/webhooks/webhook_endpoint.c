#include "connectors/stripe/webhooks/webhook_endpoint.h"

#include "common/clock.h"
#include "common/crash.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/core/selection.h"
#include "connectors/stripe/http/call.h"
#include "connectors/stripe/http/path.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ENDPOINTS_PATH "/v1/webhook_endpoints"

enum { RETRY_SECONDS = 10 };
/* An endpoint gets the events of the account itself, or those of its connected accounts. */
enum role { ROLE_OWN, ROLE_CONNECT, ROLE_COUNT };

struct endpoint_setup {
    const struct source_request *request;
    struct stripe_config config;
    struct record_queue *queue; /* NULL for work that a stop must not cut short */
    struct client *client;
    struct call call; /* the last one */
    const char *url, *api_version;
    char origin[17];
    json_t *stored_ids, *stored_secrets; /* by role */
    json_t *event_types;
    size_t wanted;           /* how many roles need an endpoint */
    bool usable[ROLE_COUNT]; /* the stored endpoint of that role exists, and can stay */
};

/*
 * Distinguishes this pipeline from one of the same name elsewhere. Hashes nothing secret. Existing
 * endpoints have the hash in their metadata, so the keys and their order must not change.
 */
static uint64_t origin_of(const struct source_request *request)
{
    static const char *const places[] = {"url", "connection_string", "schema", "path"};
    const json_t *destination = json_object_get(request->options->pipeline, "destination");
    const json_t *config = json_object_get(destination, json_text_or(destination, "type", ""));
    char host[HOST_NAME_MAX + 1] = "";

    gethostname(host, sizeof host - 1);

    uint64_t hash = text_hash(text_hash(0, host), json_text_or(config, "spreadsheet_id", ""));

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *text = json_text_or(config, places[i], ""), *at = strrchr(text, '@');
        const char *after_user = at ? at : text;
        AUTO_FREE char *place = xstrndup(after_user, strcspn(after_user, "?"));

        hash = strcasestr(place, "password=") ? hash : text_hash(hash, place);
    }
    return hash;
}

static void add_event_type(json_t *types, const char *type, bool polls)
{
    /* Stripe delays finalizing an invoice while an endpoint fails to accept this event. */
    bool is_risky = polls && text_equal(type, "invoice.created");

    if (type && !is_risky && !json_contains_text(types, type))
        json_array_append_new(types, json_string(type));
}

static void add_event_types(json_t *types, const json_t *more, bool polls)
{
    for (size_t i = 0; i < json_array_size(more); i++)
        add_event_type(types, json_string_value(json_array_get(more, i)), polls);
}

/* Whether the resource's objects lead to the rows of a selected stream, or are copied into them. */
static bool is_needed(const struct selection *selections, const struct resources *resources,
                      const struct resource *resource)
{
    for (size_t i = 0; !resource->v2 && i < resources->count; i++)
        if (selections[i].stream && resource_descends_from(&resources->all[i], resource))
            return true;
    return !resource->v2 && selections_embed(selections, resources->count, resource);
}

static json_t *event_types_of(const struct selection *selections, bool polls,
                              const struct resources *resources)
{
    json_t *types = json_array();

    for (const struct resource *resource = resources->all;
         resource < resources->all + resources->count; resource++) {
        if (is_needed(selections, resources, resource)) {
            add_event_types(types, resource->events, polls);
            add_event_type(types, resource->set_event, polls);
        }
        for (size_t i = 0; i < resource->rules.implied_count; i++)
            if (is_needed(selections, resources, resource->rules.implied[i].target))
                add_event_types(types, resource->rules.implied[i].events, polls);
    }
    return types;
}

static void setup_init(struct endpoint_setup *setup, const struct source_request *request)
{
    struct stripe_config config = stripe_config_parse(request->config);

    *setup = (struct endpoint_setup){
        .request = request,
        .config = config,
        .queue = request->queue,
        .client = client_new(&config, request->limiter, RETRY_SECONDS),
        .url = config.webhook_url,
        .api_version = resources_api_version(&config),
        .stored_ids = stripe_config_list(config.webhook_endpoint_id),
        .stored_secrets = stripe_config_list(config.webhook_endpoint_secret),
    };
    snprintf(setup->origin, sizeof setup->origin, "%016" PRIx64, origin_of(request));
}

static void setup_release(struct endpoint_setup *setup)
{
    client_free(setup->client);
    buffer_free(&setup->call.storage);
    json_decref(setup->stored_ids);
    json_decref(setup->stored_secrets);
    json_decref(setup->event_types);
}

#define AUTO_SETUP __attribute__((cleanup(setup_release)))

static bool explain(const struct reply *reply, struct error *error)
{
    if (reply->outcome == OUTCOME_DENIED)
        error_hint(error, "give the key \"Webhook Endpoints: Write\"; or make the endpoint "
                          "yourself, and set webhook_secret in place of webhook_url");
    else if (reply->outcome == OUTCOME_REFUSED && strstr(error->message, "maximum"))
        error_hint(error, "an account may have 16 webhook endpoints: delete one in Stripe's "
                          "Dashboard, or remove webhook_url and rely on polling");
    else if (reply->outcome == OUTCOME_REFUSED)
        error_hint(error, "check webhook_url, which Stripe must be able to reach");
    return error_prefix(error, "webhook endpoint");
}

/* `id` is NULL for the collection. The reply is in setup->call. */
static bool ask(struct endpoint_setup *setup, const char *method, const char *id, const char *form,
                struct error *error)
{
    CRASH_AROUND(!method ? NULL : form ? "stripe.post" : "stripe.delete");
    enum answer_kind answer = id ? ANSWER_OBJECT : method ? ANSWER_ANY : ANSWER_LIST;
    AUTO_BUFFER struct buffer path = {0};
    /* A retry after a lost answer must not make a second endpoint. */
    AUTO_FREE char *key = xasprintf("syncd-%08x%08x%08x", arc4random(), arc4random(), arc4random());

    if (!id)
        buffer_add_text(&path, method ? ENDPOINTS_PATH : ENDPOINTS_PATH "?limit=100");
    else
        path_of_object(&path, resources_find(resources_builtin(), "webhook_endpoint"), NULL, id);
    setup->call = (struct call){
        .endpoint = {setup->config.account_id, false, ENDPOINTS_PATH, answer},
        .path = path.data,
        .method = method,
        .form = form,
        .idempotency_key = form ? key : NULL,
        .storage = setup->call.storage,
    };
    return client_call(setup->client, &setup->call, setup->queue, error) ||
           explain(&setup->call.reply, error);
}

static bool is_ours(const struct endpoint_setup *setup, struct slice endpoint, const char *id)
{
    struct slice metadata = slice_get(endpoint, "metadata");

    return slice_equals(slice_get(metadata, "syncd_pipeline"), setup->request->pipeline_id) &&
           (json_contains_text(setup->stored_ids, id) ||
            slice_equals(slice_get(metadata, "syncd_origin"), setup->origin) ||
            (setup->url && slice_equals(slice_get(endpoint, "url"), setup->url)));
}

static const char *text_at(const json_t *array, size_t index)
{
    return json_string_value(json_array_get(array, index));
}

/* Whether Stripe's Sync Engine has made it. The mark stays when syncd reuses the endpoint. */
static bool is_engines(struct slice endpoint)
{
    return slice_equals(slice_get(slice_get(endpoint, "metadata"), "managed_by"), "stripe-sync");
}

/*
 * The secret of an engine's endpoint that served these tables, or NULL. `@stripe/sync-engine` keeps
 * it in its schema, and later engines in the pipeline's `webhook_secret`.
 */
static json_t *inherited_secret(const struct endpoint_setup *setup, struct slice endpoint,
                                const char *id)
{
    struct error ignored; /* the caller then says that there are two endpoints */
    AUTO_JSON json_t *sample =
        setup->request->sample(setup->request, setup->config.account_id, &ignored);
    AUTO_JSON json_t *given = stripe_config_list(setup->config.webhook_secret);
    json_t *secret = json_object_get(json_object_get(sample, "endpoint_secrets"), id);

    if (!secret && json_array_size(given) == 1 &&
        slice_equals(slice_get(endpoint, "url"), setup->url))
        secret = json_array_get(given, 0);
    return json_is_string(secret) ? json_incref(secret) : NULL;
}

/* Makes an old engine's endpoint the stored one, if there is none yet. */
static bool inherit(struct endpoint_setup *setup, struct slice endpoint, const char *id)
{
    struct slice owner = slice_get(slice_get(endpoint, "metadata"), "syncd_pipeline");

    if (!setup->wanted || json_array_size(setup->stored_ids) || !is_engines(endpoint) ||
        (owner.size && !is_ours(setup, endpoint, id)))
        return false;

    AUTO_JSON json_t *secret = inherited_secret(setup, endpoint, id);

    if (!secret)
        return false;
    json_array_append_new(setup->stored_ids, json_string(id));
    json_array_clear(setup->stored_secrets);
    json_array_append(setup->stored_secrets, secret);
    sink_log(setup->request->sink, LOG_INFO, "reusing the Sync Engine's webhook endpoint %s", id);
    return true;
}

/* `@supabase/stripe-sync-engine` has its users make the endpoint, so only the URL can tell. */
static void warn_if_doubled(const struct endpoint_setup *setup, struct slice endpoint,
                            const char *id)
{
    AUTO_FREE char *url = slice_text(slice_get(endpoint, "url"));

    if (!setup->wanted || !url || slice_equals(slice_get(endpoint, "status"), "disabled") ||
        slice_get(slice_get(endpoint, "metadata"), "syncd_pipeline").size)
        return;
    if (is_engines(endpoint) || text_equal(url, setup->url) || strstr(url, "/functions/v1/stripe-"))
        sink_log(setup->request->sink, LOG_WARN,
                 "Stripe now has two webhook endpoints: syncd's, and %s, which seems to be an old "
                 "Sync Engine's and cannot be reused; delete it in Stripe's Dashboard once nothing "
                 "needs it",
                 id);
}

/*
 * Marks the endpoint as usable if it can stay. An endpoint's API version cannot be changed. An
 * inherited one stays in any version, at the cost of fetching its events' objects.
 */
static bool keep(struct endpoint_setup *setup, struct slice endpoint, const char *id)
{
    const struct run_request *options = setup->request->options;
    /* Such a caller checks signatures itself, with a secret that a new endpoint would void. */
    bool caller_has_secret = options->operation == OPERATION_SETUP && options->no_state;

    for (size_t role = 0; role < setup->wanted; role++)
        if (text_equal(text_at(setup->stored_ids, role), id) &&
            (caller_has_secret || text_at(setup->stored_secrets, role)) &&
            (is_engines(endpoint) ||
             slice_equals(slice_get(endpoint, "api_version"), setup->api_version))) {
            setup->usable[role] = true;
            return true;
        }
    return false;
}

/* Deletes the pipeline's endpoints, except those that are wanted and usable. */
static bool sweep(struct endpoint_setup *setup, struct error *error)
{
    AUTO_JSON json_t *unwanted = json_array();
    struct slice endpoint;

    if (!ask(setup, NULL, NULL, NULL, error))
        return false;
    while (slice_next(&setup->call.reply.page.objects, &endpoint)) {
        AUTO_FREE char *id = slice_text(slice_get(endpoint, "id"));

        if (!id)
            continue;
        if (!inherit(setup, endpoint, id) && !is_ours(setup, endpoint, id))
            warn_if_doubled(setup, endpoint, id);
        else if (!keep(setup, endpoint, id))
            json_array_append_new(unwanted, json_string(id));
    }
    for (size_t i = 0; i < json_array_size(unwanted); i++) {
        if (!ask(setup, "DELETE", text_at(unwanted, i), NULL, error) &&
            setup->call.reply.outcome != OUTCOME_GONE)
            return false;
        sink_log(setup->request->sink, LOG_INFO, "removed the webhook endpoint %s",
                 text_at(unwanted, i));
    }
    if (!setup->wanted && !json_array_size(unwanted) && json_array_size(setup->stored_ids))
        sink_log(setup->request->sink, LOG_INFO, "the webhook endpoint %s is gone already",
                 text_at(setup->stored_ids, 0));
    return true;
}

static void add_enabled_events(const struct endpoint_setup *setup, struct buffer *form)
{
    for (size_t i = 0; i < json_array_size(setup->event_types); i++)
        path_add_parameter(form, "enabled_events[]", text_at(setup->event_types, i));
}

/* Builds the form as a query, and returns it without the question mark. */
static const char *describe(const struct endpoint_setup *setup, enum role role, struct buffer *form)
{
    path_add_parameter(form, "url", setup->url);
    path_add_parameter(form, "description", "Made by syncd, which also removes it");
    path_add_parameter(form, "metadata[syncd_pipeline]", setup->request->pipeline_id);
    path_add_parameter(form, "metadata[syncd_origin]", setup->origin);
    add_enabled_events(setup, form);
    if (setup->usable[role]) {
        path_add_parameter(form, "disabled", "false");
    } else {
        path_add_parameter(form, "api_version", setup->api_version);
        path_add_parameter(form, "connect", role == ROLE_CONNECT ? "true" : "false");
    }
    return form->data + 1;
}

/* Updates or creates the role's endpoint, and appends its id and secret. */
static bool provide(struct endpoint_setup *setup, enum role role, json_t *ids, json_t *secrets,
                    struct error *error)
{
    const char *stored = setup->usable[role] ? text_at(setup->stored_ids, role) : NULL;
    AUTO_BUFFER struct buffer form = {0};

    buffer_add_text(&form, "");
    if (!ask(setup, "POST", stored, describe(setup, role, &form), error))
        return false;

    AUTO_FREE char *id = slice_text(slice_get(setup->call.reply.body, "id"));
    AUTO_FREE char *secret = stored ? xstrdup(text_at(setup->stored_secrets, role))
                                    : slice_text(slice_get(setup->call.reply.body, "secret"));

    if (!id || (!secret && !stored))
        return error_set(error, ERROR_TRANSIENT, "stripe_bad_answer",
                         "Stripe's new webhook endpoint has no id or no secret");
    json_array_append_new(ids, json_string(id));
    if (secret)
        json_array_append_new(secrets, json_string(secret));
    if (!stored)
        sink_log(setup->request->sink, LOG_INFO, "created the webhook endpoint %s", id);
    return true;
}

/* An empty list means none, because the store never drops a key of the config. */
static json_t *as_setting(json_t *list)
{
    return json_array_size(list) == 1 ? json_array_get(list, 0) : list;
}

static json_t *config_with(const struct endpoint_setup *setup, json_t *ids, json_t *secrets)
{
    json_t *config = json_deep_copy(setup->request->config);
    AUTO_JSON json_t *given = stripe_config_list(setup->config.webhook_secret);

    json_object_set(config, "webhook_endpoint_id", as_setting(ids));
    json_object_set(config, "webhook_endpoint_secret", as_setting(secrets));
    /* Keep the user's secret separate from ours, so that editing it cannot lose ours. */
    if (!json_array_size(given) || json_equal(given, setup->stored_secrets))
        json_object_set(config, "webhook_secret", as_setting(secrets));
    return config;
}

/* Turns a failed removal into a warning, unless the error is transient. */
static bool warn_of_leftover(const struct endpoint_setup *setup, struct error *error)
{
    if (error->kind == ERROR_TRANSIENT)
        return false;
    error_set(error, error->kind, "webhook_endpoint_left", "%s", error->message);
    error_prefix(error, "a webhook endpoint may be left at Stripe");
    error_hint(error,
               "if Stripe's Dashboard shows one whose metadata has syncd_pipeline=%s, delete it",
               setup->request->pipeline_id);
    sink_warn(setup->request->sink, error);
    return true;
}

static json_t *provide_all(struct endpoint_setup *setup, struct error *error)
{
    AUTO_JSON json_t *ids = json_array();
    AUTO_JSON json_t *secrets = json_array();
    struct error ignored;

    for (enum role role = ROLE_OWN; role < setup->wanted; role++)
        if (!provide(setup, role, ids, secrets, error)) {
            /* No teardown follows a failed setup, so delete what has been created. */
            setup->queue = NULL;
            sweep(setup, &ignored);
            return NULL;
        }
    return config_with(setup, ids, secrets);
}

json_t *webhook_endpoint_setup(const struct source_request *request, struct error *error)
{
    AUTO_SETUP struct endpoint_setup setup;

    setup_init(&setup, request);
    if (!setup.url && !json_array_size(setup.stored_ids))
        return json_deep_copy(request->config);

    AUTO_RESOURCES const struct resources *resources = resources_open(&setup.config, error);

    if (!resources)
        return NULL;

    struct selection *selections = selections_new(&setup.config, request->catalog, resources);

    setup.event_types = event_types_of(selections, setup.config.poll_events, resources);
    selections_free(selections, resources->count);
    if (setup.url && json_array_size(setup.event_types))
        setup.wanted = setup.config.has_connected_accounts ? ROLE_COUNT : 1;
    else if (setup.url)
        sink_log(request->sink, LOG_WARN,
                 "webhook_url is not used: Stripe sends no webhooks for these streams");

    json_t *config = sweep(&setup, error) ? provide_all(&setup, error) : NULL;

    /* The config keeps the endpoints' ids, so that a later setup or the teardown tries again. */
    if (!config && !setup.wanted)
        return warn_of_leftover(&setup, error) ? json_deep_copy(request->config) : NULL;

    /* Polling keeps the copy exact without webhooks, only more slowly. */
    if (config || !setup.config.poll_events || text_equal(error->code, "interrupted") ||
        text_equal(error->code, "stripe_unauthorized"))
        return config;
    text_copy(error->code, sizeof error->code, "webhook_endpoint_refused");
    error_prefix(error, "changes come only by polling");
    sink_warn(request->sink, error);
    return json_deep_copy(request->config);
}

bool webhook_endpoint_teardown(const struct source_request *request, struct error *error)
{
    AUTO_SETUP struct endpoint_setup setup;

    setup_init(&setup, request);
    return (!setup.url && !json_array_size(setup.stored_ids)) || sweep(&setup, error) ||
           warn_of_leftover(&setup, error);
}

static bool lacks_event_types(const struct endpoint_setup *setup, struct slice endpoint)
{
    struct slice text = slice_get(endpoint, "enabled_events");
    AUTO_JSON json_t *enabled = text.size ? json_loadb(text.data, text.size, 0, NULL) : NULL;

    for (size_t i = 0; i < json_array_size(setup->event_types); i++)
        if (!json_contains_text(enabled, text_at(setup->event_types, i)))
            return !json_contains_text(enabled, "*");
    return false;
}

static bool update_event_types(struct endpoint_setup *setup, struct error *error)
{
    AUTO_JSON json_t *outdated = json_array();
    AUTO_BUFFER struct buffer form = {0};

    if (!ask(setup, NULL, NULL, NULL, error))
        return false;
    for (struct slice endpoint; slice_next(&setup->call.reply.page.objects, &endpoint);) {
        AUTO_FREE char *id = slice_text(slice_get(endpoint, "id"));

        if (id && json_contains_text(setup->stored_ids, id) && lacks_event_types(setup, endpoint))
            json_array_append_new(outdated, json_string(id));
    }
    buffer_add_text(&form, "");
    add_enabled_events(setup, &form);
    for (size_t i = 0; i < json_array_size(outdated); i++) {
        if (!ask(setup, "POST", text_at(outdated, i), form.data + 1, error))
            return false;
        sink_log(setup->request->sink, LOG_INFO, "added event types to the webhook endpoint %s",
                 text_at(outdated, i));
    }
    return true;
}

json_t *webhook_endpoint_check(const struct reader *reader, const json_t *global)
{
    const json_t *last = json_object_get(global, "endpoint_check");
    AUTO_JSON json_t *ids = stripe_config_list(reader->config.webhook_endpoint_id);
    int64_t now = reader_now(reader);

    if (!reader->config.webhook_url || !json_array_size(ids) ||
        !reader->request->options->scheduled || now < json_int_or(last, "retry_at", 0))
        return json_deep_copy(last);

    AUTO_JSON json_t *types =
        event_types_of(reader->selections, reader->config.poll_events, reader->resources);
    AUTO_FREE char *text = json_compact(types);
    json_int_t digest = (json_int_t)(text_hash(0, text) & INT32_MAX);

    /* A first run follows its setup. */
    if (!global || json_int_or(last, "digest", -1) == digest)
        return json_pack("{sI}", "digest", digest);

    AUTO_SETUP struct endpoint_setup setup;
    struct error error;

    setup_init(&setup, reader->request);
    setup.event_types = json_incref(types);
    if (update_event_types(&setup, &error))
        return json_pack("{sI}", "digest", digest);
    error_prefix(&error, "some changes may not come by webhook");
    sink_warn(reader->request->sink, &error);
    return json_pack("{sI}", "retry_at", (json_int_t)now + HOUR);
}
