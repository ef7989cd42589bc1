#include "connectors/stripe/refresh.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/core/object_paths.h"
#include "connectors/stripe/core/refetch.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    REFERENCE_DEPTH = 2, /* a checkout session's subscription, and that subscription's invoice */
    MOST_TARGETS = 1000, /* of one refresh; and no refresh is taken in while all have more */
    MOST_NOTED_ROWS = 10000,
    LONGEST_ID = 255,
};

/* An object that a refresh has named, or has found a reference to. */
struct target {
    TAILQ_ENTRY(target) link;
    struct refresh *refresh;
    const struct resource *resource;
    const char *account_id, *id;
    int depth; /* 0 if it was named */
    struct fetch_watcher watcher;
    struct refetch *refetch; /* NULL until its account is open */
};

struct refresh {
    TAILQ_ENTRY(refresh) link;
    struct refreshes *all;
    struct arena arena;
    int64_t id;
    double deadline; /* on the monotonic clock */
    bool follows_references;

    TAILQ_HEAD(, target) targets; /* that are not over */
    json_t *seen;                 /* its keys name all the targets so far */
    json_t *objects, *rows;       /* for the answer */
    size_t row_count;
    const struct error *error; /* the first; the other targets still go on */
};

struct refreshes {
    struct account *platform;
    struct connected_accounts *connected;
    TAILQ_HEAD(, refresh) open;
    size_t target_count;
};

/* After a list's path, Stripe reads these words as routes and not as ids. */
static bool is_route_name(const char *id)
{
    static const char *const names[] = {"search", "upcoming", "preview", "find", "history"};
    size_t length = strcspn(id, ".");

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (length == strlen(names[i]) && strncasecmp(id, names[i], length) == 0)
            return true;
    return false;
}

/* Users choose the ids of coupons and products, so most signs pass. They are escaped in the path.
 */
static bool is_safe_id(const char *id)
{
    for (const char *at = id; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '/' || *at == '\\')
            return false;
    return id[strspn(id, ". ")] && strlen(id) <= LONGEST_ID && !is_route_name(id);
}

bool refresh_check(const json_t *json, const char *stream, const char *id, struct error *error)
{
    struct stripe_config config = stripe_config_parse(json);
    AUTO_RESOURCES const struct resources *resources = resources_open(&config, error);
    const struct resource *resource = resources ? resources_find(resources, stream) : NULL;

    if (!resources)
        return false;
    if (resource && refetch_is_possible(resource))
        return is_safe_id(id) || error_invalid(error, "id", "is not the id of a Stripe object");
    error_invalid(error, "stream", "Stripe cannot fetch a single %.80s by its id", stream);
    if (resource && resource->parent)
        error_hint(error, "refresh its %s, which includes it", resource->parent->name);
    return false;
}

static void note_error(struct refresh *refresh, const struct error *error)
{
    if (!refresh->error)
        refresh->error = arena_error(&refresh->arena, error);
}

static void on_record(void *context, const struct resource *resource, const struct record *record);
static void on_set(void *context, const struct child_set *set);

static void add_target(struct refresh *refresh, const struct resource *resource,
                       const char *account_id, const char *id, int depth)
{
    AUTO_FREE char *key = xasprintf("%s %s %s", resource->name, account_id, id);
    struct error error;

    if (json_object_get(refresh->seen, key))
        return;
    if (json_object_size(refresh->seen) == MOST_TARGETS) {
        error_set(&error, ERROR_INVALID, "too_many_references",
                  "the objects refer to more than the limit of %d others", MOST_TARGETS);
        error_hint(&error, "name fewer objects, or leave references out");
        note_error(refresh, &error);
        return;
    }
    struct target *target = arena_allocate(&refresh->arena, 1, sizeof *target);

    *target = (struct target){.refresh = refresh,
                              .resource = resource,
                              .account_id = arena_text(&refresh->arena, account_id),
                              .id = arena_text(&refresh->arena, id),
                              .depth = depth,
                              .watcher = {on_record, on_set, target}};
    json_object_set_new_nocheck(refresh->seen, key, json_true());
    TAILQ_INSERT_TAIL(&refresh->targets, target, link);
    refresh->all->target_count++;
}

static void remove_target(struct target *target)
{
    refetch_free(target->refetch);
    TAILQ_REMOVE(&target->refresh->targets, target, link);
    target->refresh->all->target_count--;
}

static void follow(const struct target *from, const struct resource *resource, struct slice object,
                   const json_t *paths)
{
    AUTO_JSON json_t *ids = json_object();
    const char *id;
    json_t *value;

    if (!resource || !refetch_is_possible(resource) ||
        !from->refetch->account->event_fetches.wanted[resource->index])
        return;
    object_collect_ids(object, paths, ids);
    json_object_foreach (ids, id, value)
        add_target(from->refresh, resource, from->account_id, id, from->depth + 1);
}

static void follow_all(const struct target *from, const struct resource *resource,
                       struct slice object)
{
    const struct resources *resources = from->refetch->account->reader->resources;
    const struct rules *rules = &resource->rules;
    const char *path;
    json_t *streams;

    json_object_foreach ((json_t *)resource->references, path, streams) {
        AUTO_JSON json_t *paths = json_pack("[s]", path);

        for (size_t i = 0; i < json_array_size(streams); i++)
            follow(from, resources_find(resources, json_string_value(json_array_get(streams, i))),
                   object, paths);
    }
    for (size_t i = 0; i < rules->reference_count; i++)
        follow(from, rules->references[i].target, object, rules->references[i].paths);
}

/* Notes what the writer is to find in the destination. */
static void note_row(struct refresh *refresh, const struct stamp_query *where, const char *id,
                     int64_t stamp)
{
    if (++refresh->row_count > MOST_NOTED_ROWS)
        return;

    json_t *of_account =
        json_child(json_child(refresh->rows, where->stream->name), where->account_id);

    json_object_set_new(json_child(of_account, where->of_sets ? "sets" : "records"), id,
                        json_integer(stamp));
}

static void on_record(void *context, const struct resource *resource, const struct record *record)
{
    const struct target *target = context;

    note_row(target->refresh,
             &(struct stamp_query){record->stream, record->account_id, .of_sets = false},
             record->id, record->stamp);
    if (target->refresh->follows_references && target->depth < REFERENCE_DEPTH && !record->deleted)
        follow_all(target, resource, (struct slice){record->data, record->size});
}

static void on_set(void *context, const struct child_set *set)
{
    const struct target *target = context;

    note_row(target->refresh, &(struct stamp_query){set->stream, set->account_id, .of_sets = true},
             set->parent_id, set->stamp);
}

/* NULL if the target must wait for room, or if `error` is set. */
static struct account *open_account(const struct target *target, struct error *error)
{
    const struct refreshes *all = target->refresh->all;
    struct account *account = all->platform;

    if (!text_equal(target->account_id, account->id)) {
        if (!connected_has_room(all->connected))
            return NULL;

        struct account_sync *sync = connected_open_known(all->connected, target->account_id);

        account = sync ? &sync->account : NULL;
    }
    if (account && account->event_fetches.wanted[target->resource->index])
        return account;
    if (account) {
        error_set(error, ERROR_CONFLICT, "stream_not_synced",
                  "the stream \"%s\" is skipped or refused for %s", target->resource->name,
                  account->id);
        error_hint(error, "the pipeline's status has the reason");
    } else {
        error_set(error, ERROR_NOT_FOUND, "account_not_found",
                  "the pipeline does not copy the account \"%.80s\"", target->account_id);
        error_hint(
            error,
            "it must be in the source's connected_accounts, and syncd must have discovered it");
    }
    return NULL;
}

/* Another refresh's answer for the same object may be older, and yet come later. */
static int64_t rival_stamp(const struct target *target)
{
    const struct refresh *refresh;
    const struct target *other;
    int64_t highest = 0;

    TAILQ_FOREACH (refresh, &target->refresh->all->open, link)
        TAILQ_FOREACH (other, &refresh->targets, link)
            if (other->refetch && text_equal(other->id, target->id))
                highest = MAX(highest, refetch_highest_stamp(other->refetch));
    return highest;
}

static void end_target(struct target *target)
{
    const struct refetch *refetch = target->refetch;

    /* A reference may be to an object that is gone, or that belongs to one of several streams. */
    if (refetch->state == REFETCH_FAILED || (refetch->state == REFETCH_ABSENT && !target->depth))
        note_error(target->refresh, refetch->error);
    else if (refetch->state != REFETCH_ABSENT)
        json_array_append_new(target->refresh->objects,
                              json_pack("{ss ss ss sb}", "stream", target->resource->name, "id",
                                        target->id, "account_id", target->account_id, "deleted",
                                        refetch->state == REFETCH_DELETED));
    remove_target(target);
}

/* True if it has sent a request, or has removed the target. */
static bool pump_target(struct target *target)
{
    if (!target->refetch) {
        struct error error;

        error.code[0] = '\0';

        struct account *account = open_account(target, &error);

        if (error.code[0]) {
            note_error(target->refresh, &error);
            remove_target(target);
        }
        if (!account)
            return error.code[0];
        target->refetch = refetch_new(account, target->resource, target->id, &target->watcher);
    }
    if (target->refetch->state == REFETCH_NEW) {
        int64_t rival = rival_stamp(target);

        if (rival != NO_BOUND)
            refetch_begin(target->refetch, rival);
    }
    if (refetch_pump(target->refetch))
        return true;
    if (!refetch_is_over(target->refetch))
        return false;
    end_target(target);
    return true;
}

static void refresh_free(struct refresh *refresh)
{
    while (!TAILQ_EMPTY(&refresh->targets))
        remove_target(TAILQ_FIRST(&refresh->targets));
    TAILQ_REMOVE(&refresh->all->open, refresh, link);
    arena_release(&refresh->arena);
    free(refresh);
}

static void answer(struct refresh *refresh)
{
    const struct reader *reader = refresh->all->platform->reader;
    const struct target *left = TAILQ_FIRST(&refresh->targets);
    const struct error *last_failure = client_counts(reader->client).last_failure;
    const char *failure = last_failure ? last_failure->message : NULL;
    struct error error;

    if (left) {
        error_set(&error, ERROR_TRANSIENT, "timed_out", "%s %.80s was not fetched in time%s%s",
                  left->resource->name, left->id, failure ? ": " : "", failure ? failure : "");
        error_hint(&error, "try again, with fewer objects or a longer timeout");
        note_error(refresh, &error);
    }
    record_queue_message(reader->queue, "refreshed",
                         json_pack("{sI so* sO sO*}", "id", (json_int_t)refresh->id, "error",
                                   refresh->error ? error_to_json(refresh->error) : NULL, "objects",
                                   refresh->objects, "rows",
                                   refresh->row_count > MOST_NOTED_ROWS ? NULL : refresh->rows));
    refresh_free(refresh);
}

bool refreshes_pump(struct refreshes *all)
{
    struct refresh *refresh;
    struct target *target;

    TAILQ_FOREACH (refresh, &all->open, link) {
        if (TAILQ_EMPTY(&refresh->targets) || clock_monotonic() >= refresh->deadline) {
            answer(refresh);
            return true;
        }
        client_wake_at(all->platform->reader->client, refresh->deadline);
        TAILQ_FOREACH (target, &refresh->targets, link)
            if (pump_target(target))
                return true;
    }
    return false;
}

static void add_named(struct refresh *refresh, const json_t *object)
{
    const struct account *platform = refresh->all->platform;
    const char *stream = json_text_or(object, "stream", "");
    const struct resource *resource = resources_find(platform->reader->resources, stream);
    struct error error;

    /* The daemon has checked this, but an edit may have come since. */
    if (resource && refetch_is_possible(resource)) {
        add_target(refresh, resource, json_text_or(object, "account_id", platform->id),
                   json_text_or(object, "id", ""), 0);
    } else {
        error_invalid(&error, "objects", "the pipeline has no stream \"%.80s\"", stream);
        note_error(refresh, &error);
    }
}

static void add_refresh(struct refreshes *all, const json_t *request)
{
    struct refresh *refresh = xmalloc(sizeof *refresh);
    const json_t *objects = json_object_get(request, "objects");

    *refresh = (struct refresh){.all = all,
                                .id = json_int_or(request, "id", 0),
                                .deadline = json_number_or(request, "deadline", 0),
                                .follows_references = json_flag_or(request, "references", false)};
    refresh->seen = arena_own(&refresh->arena, json_object());
    refresh->rows = arena_own(&refresh->arena, json_object());
    refresh->objects = arena_own(&refresh->arena, json_array());
    TAILQ_INIT(&refresh->targets);
    TAILQ_INSERT_TAIL(&all->open, refresh, link);
    for (size_t i = 0; i < json_array_size(objects); i++)
        add_named(refresh, json_array_get(objects, i));
}

bool refreshes_take(struct refreshes *all)
{
    bool has_taken = false;

    while (all->target_count < MOST_TARGETS) {
        AUTO_JSON json_t *request = record_queue_take_refresh(all->platform->reader->queue);

        if (!request)
            break;
        add_refresh(all, request);
        has_taken = true;
    }
    return has_taken;
}

bool refreshes_are_active(const struct refreshes *all)
{
    return !TAILQ_EMPTY(&all->open);
}

struct refreshes *refreshes_new(struct account *platform, struct connected_accounts *connected)
{
    struct refreshes *all = xmalloc(sizeof *all);

    *all = (struct refreshes){.platform = platform, .connected = connected};
    TAILQ_INIT(&all->open);
    return all;
}

void refreshes_free(struct refreshes *all)
{
    for (struct refresh *refresh = TAILQ_FIRST(&all->open), *next; refresh; refresh = next) {
        next = TAILQ_NEXT(refresh, link);
        refresh_free(refresh);
    }
    free(all);
}
