#include "connectors/stripe/access.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/resource.h"
#include "connectors/stripe/config/stripe_config.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/http/client.h"
#include "connectors/stripe/http/path.h"
#include "connectors/stripe/http/reply.h"

enum { RETRY_SECONDS = 5, ACCOUNTS_TRIED = 3, STREAMS_TRIED_AT_ONCE = 4 };

/*
 * A request for the first object of a list, to see whether the key may read it. For a child stream,
 * it goes on to the children of that object.
 */
struct probe {
    const char *stream;
    const struct resource *resource; /* the list to ask for next */
    const struct resource *target;   /* the stream's resource; NULL to stop at `resource` */
    char parent_id[256];
    const char *connected_id; /* or NULL */
    struct request request;
    bool is_done, was_refused;
    struct reply reply; /* without its body */
    json_t *ids;        /* of the page's objects */
};

struct checker {
    const struct source_request *request;
    const struct stripe_config *config;
    const struct resources *resources;
    struct client *client;
};

/* Points the probe at the next list on the way to its target, if the page has a parent for that. */
static void descend(struct probe *probe, const struct page *page)
{
    const struct resource *child = probe->target;
    struct slice rest = page->objects, parent;

    while (child && child->parent != probe->resource)
        child = child->parent;
    if (!child || !slice_next(&rest, &parent) ||
        (child == probe->target && resource_is_embedded(child)))
        return;

    AUTO_FREE char *id = slice_text(slice_get(parent, "id"));

    text_copy(probe->parent_id, sizeof probe->parent_id, id ? id : "");
    probe->resource = child;
    probe->is_done = !id;
    probe->request.not_before = 0;
}

static void probe_done(void *owner, const struct reply *reply)
{
    struct probe *probe = owner;

    /* Any other refusal of children may be for that one parent. */
    if (probe->resource->parent && reply->outcome != OUTCOME_OK &&
        !reply_says_key_lacks_permission(reply)) {
        probe->is_done = true;
        return;
    }
    /* A 400 may be transient, so a refused probe is retried once. */
    probe->is_done = reply->outcome != OUTCOME_REFUSED || probe->was_refused;
    probe->was_refused = true;
    probe->request.not_before = clock_monotonic() + 1.5;
    probe->reply =
        (struct reply){.status = reply->status, .outcome = reply->outcome, .error = reply->error};
    for (struct slice rest = reply->page.objects, object;
         probe->ids && slice_next(&rest, &object);) {
        AUTO_FREE char *id = slice_text(slice_get(object, "id"));

        if (stripe_is_account_id(id))
            json_array_append_new(probe->ids, json_string(id));
    }
    descend(probe, &reply->page);
}

static void send_if_admitted(const struct checker *checker, struct probe *probe)
{
    const char *own = checker->config->account_id;
    struct endpoint endpoint = {probe->connected_id ? probe->connected_id : own,
                                probe->connected_id != NULL, probe->resource->path,
                                answer_of_list(probe->resource)};
    AUTO_BUFFER struct buffer path = {0};

    probe->request.done = probe_done;
    probe->request.owner = probe;
    if (!client_admit(checker->client, &probe->request, &endpoint))
        return;
    path_of_list(&path, probe->resource, probe->parent_id, 0, probe->ids ? ACCOUNTS_TRIED : 1);
    client_send(checker->client, &probe->request, &endpoint, path.data);
}

/* Runs the probes concurrently. False if the run was stopped. */
static bool run_probes(const struct checker *checker, struct probe *probes, size_t count,
                       struct error *error)
{
    struct record_queue *queue = checker->request->queue;
    size_t left = count;

    while (left && !record_queue_is_stopping(queue)) {
        left = 0;
        for (struct probe *probe = probes; probe < probes + count; probe++)
            if (!probe->is_done) {
                left++;
                send_if_admitted(checker, probe);
            }
        if (left)
            client_wait(checker->client, queue);
    }
    for (size_t i = 0; i < count; i++)
        client_cancel(checker->client, &probes[i].request);
    return !left || error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
}

static bool is_readable(const struct probe *probe)
{
    return probe->reply.outcome == OUTCOME_OK;
}

static struct probe probe_of(const struct checker *checker, const char *name)
{
    const struct resource *resource = resources_find(checker->resources, name);

    return (struct probe){
        .stream = name, .resource = resource ? resource_root(resource) : NULL, .target = resource};
}

static bool has_loaded(const json_t *sample, const char *name)
{
    const json_t *rows = json_object_get(sample, "rows");
    const json_t *state = json_object_get(json_object_get(sample, "checkpoint"), name);

    for (size_t i = 0; !state && i < json_array_size(rows); i++)
        if (text_equal(json_text(json_array_get(rows, i), "stream"), name))
            return true;
    return json_int_or(state, "listed_at", 0) != 0;
}

/* Puts the streams that must be readable first, and returns how many those are. */
static size_t plan_probes(const struct checker *checker, struct probe *probes, size_t *count)
{
    const struct source_request *request = checker->request;
    struct error ignored; /* the destination has a check of its own */
    AUTO_JSON json_t *sample = request->sample(request, checker->config->account_id, &ignored);
    size_t required = 0;

    for (size_t i = 0; i < request->catalog->count; i++) {
        const struct stream *stream = &request->catalog->streams[i];
        struct probe probe = probe_of(checker, stream->name);

        if (!probe.resource)
            continue;
        probes[(*count)++] = probe;
        if (stream->named || has_loaded(sample, stream->name)) {
            probes[*count - 1] = probes[required];
            probes[required++] = probe;
        }
    }
    return required;
}

static bool refuse_streams(const struct probe *probes, size_t count, struct error *error)
{
    AUTO_BUFFER struct buffer names = {0};
    size_t refused = 0;

    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        if (is_readable(probe))
            continue;
        if (!refused)
            *error = probe->reply.error;
        if (refused++ < 5)
            buffer_printf(&names, "%s\"%s\"", refused > 1 ? ", " : "", probe->stream);
    }
    if (refused > 5)
        buffer_printf(&names, " and %zu more", refused - 5);
    return !refused || error_prefix(error, "stream%s %s", refused > 1 ? "s" : "", names.data);
}

/* At least one stream must be readable. Returns its probe, or NULL with an error. */
static const struct probe *find_readable(const struct checker *checker, struct probe *probes,
                                         size_t count, struct error *error)
{
    for (size_t i = 0, end = 0; i < count; i++) {
        if (i == end) {
            end = count - i > STREAMS_TRIED_AT_ONCE ? i + STREAMS_TRIED_AT_ONCE : count;
            if (!probes[i].is_done && !run_probes(checker, probes + i, end - i, error))
                return NULL;
        }
        if (is_readable(&probes[i]))
            return &probes[i];
        *error = probes[i].reply.error;
        if (error->kind == ERROR_TRANSIENT)
            return NULL;
    }
    error_set(error, ERROR_BLOCKED, "nothing_readable", "no stream can be read, such as \"%s\": %s",
              probes[count - 1].stream, probes[count - 1].reply.error.message);
    error_hint(error, "give the key permission to read the streams that you want");
    return NULL;
}

static json_t *some_connected_accounts(const struct checker *checker, struct error *error)
{
    json_t *named = checker->config->connected_ids;

    if (!checker->config->discovers_accounts)
        return named ? json_incref(named) : json_array();

    AUTO_JSON json_t *ids = json_array();
    struct probe probe = {.resource = resources_find(resources_builtin(), "account"), .ids = ids};

    if (!run_probes(checker, &probe, 1, error))
        return NULL;
    if (is_readable(&probe))
        return json_incref(ids);
    *error = probe.reply.error;
    error_prefix(error, "cannot list the connected accounts");
    if (probe.reply.outcome == OUTCOME_DENIED)
        error_hint(error, "give the key permission to read Accounts, or name the accounts");
    return NULL;
}

/* A single account may have left or lack the product, so the check fails only if all tried do. */
static bool check_connected(const struct checker *checker, const struct probe *own,
                            const json_t *ids, struct error *error)
{
    struct probe probe = {0};

    for (size_t i = 0; i < json_array_size(ids) && i < ACCOUNTS_TRIED; i++) {
        probe = (struct probe){.resource = resource_root(own->resource),
                               .target = own->target,
                               .connected_id = json_string_value(json_array_get(ids, i))};
        if (!run_probes(checker, &probe, 1, error))
            return false;
        if (is_readable(&probe) || reply_says_product_is_off(&probe.reply))
            return true;
    }
    if (!probe.connected_id)
        return true;
    *error = probe.reply.error;
    return error_prefix(error, "stream \"%s\" of the connected account %s", own->stream,
                        probe.connected_id);
}

static void warn_if_events_are_refused(const struct checker *checker)
{
    const struct source_request *request = checker->request;
    struct probe probe = {.resource = resources_find(resources_builtin(), "event")};
    struct error warning;

    if (!checker->config->poll_events || !run_probes(checker, &probe, 1, &warning) ||
        is_readable(&probe))
        return;

    AUTO_JSON json_t *cause = error_show(&probe.reply.error);

    events_explain_refusal(&warning, checker->config->account_id, cause);
    sink_warn(request->sink, &warning);
}

static bool check_all(const struct checker *checker, struct error *error)
{
    const struct catalog *catalog = checker->request->catalog;
    AUTO_FREE struct probe *probes = xcalloc(catalog->count + 1, sizeof *probes);
    size_t count = 0, required = plan_probes(checker, probes, &count);

    if (!count)
        return true;
    for (size_t i = 0; i < required; i++)
        if (!resource_check_version(resources_find(checker->resources, probes[i].stream),
                                    checker->config, error))
            return false;
    if (!run_probes(checker, probes, required, error) || !refuse_streams(probes, required, error))
        return false;

    const struct probe *readable = find_readable(checker, probes, count, error);
    AUTO_JSON json_t *ids = readable ? some_connected_accounts(checker, error) : NULL;

    if (!ids)
        return false;
    for (size_t i = 0; i < required; i++)
        if (catalog_find(catalog, probes[i].stream)->named && &probes[i] != readable &&
            !check_connected(checker, &probes[i], ids, error))
            return false;
    if (!check_connected(checker, readable, ids, error))
        return false;
    warn_if_events_are_refused(checker);
    return true;
}

bool access_check(const struct source_request *request, struct error *error)
{
    struct stripe_config config = stripe_config_parse(request->config);
    AUTO_RESOURCES const struct resources *resources = resources_open(&config, error);

    if (!resources)
        return false;

    struct checker checker = {request, &config, resources,
                              client_new(&config, request->limiter, RETRY_SECONDS)};
    bool passed = check_all(&checker, error);

    client_free(checker.client);
    return passed;
}
