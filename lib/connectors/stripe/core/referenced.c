#include "connectors/stripe/core/referenced.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/change.h"
#include "connectors/stripe/core/object_paths.h"

enum { WAITING_LIMIT = 2000 }; /* for each stream, since every checkpoint stores them all */

void referenced_init(struct referenced *referenced, const struct reader *reader,
                     const json_t *state)
{
    const json_t *stored = json_object_get(state, "referenced");
    const json_t *unlisted = json_object_get(state, "unlisted");

    referenced->unlisted = json_is_object(unlisted) ? json_deep_copy(unlisted) : json_object();
    referenced->waiting = json_is_object(stored) ? json_deep_copy(stored) : json_object();
    referenced->is_loading = xcalloc(reader->resources->count, sizeof *referenced->is_loading);
}

void referenced_release(struct referenced *referenced)
{
    json_decref(referenced->waiting);
    json_decref(referenced->unlisted);
    free(referenced->is_loading);
}

void referenced_save(const struct referenced *referenced, json_t *state)
{
    if (json_object_size(referenced->waiting))
        json_object_set_new(state, "referenced", json_deep_copy(referenced->waiting));
    if (json_object_size(referenced->unlisted))
        json_object_set_new(state, "unlisted", json_deep_copy(referenced->unlisted));
}

/* A stream that is limited to its newest rows is not to be filled up by other means. */
static bool takes_references(const struct reader *reader, const struct resource *target)
{
    const struct selection *selection = reader_selection(reader, target);

    return selection->stream && selection->limit == NO_BOUND && !selection->skips_backfill;
}

/* A child that has no table of its own is stored only inside its parent's row. */
static bool is_only_embedded(const struct reader *reader, const struct resource *child)
{
    return resource_is_embedded(child) && !reader_selection(reader, child)->stream;
}

bool referenced_is_followed(const struct reader *reader, const struct resource *resource,
                            const struct resource *target)
{
    for (size_t i = 0; i < resource->rules.reference_count; i++)
        if (resource->rules.references[i].target == target)
            return takes_references(reader, target);
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        if (is_only_embedded(reader, child) && referenced_is_followed(reader, child, target))
            return true;
    return false;
}

static void fetch_if_missing(struct account *account, const struct resource *target, const char *id)
{
    change_note(account, &(struct change){.resource = target, .id = id, .at = 1});
}

static void take_id(struct account *account, const struct resource *target, const char *id)
{
    struct referenced *referenced = &account->referenced;
    uint64_t hash = text_hash(target->index, id);
    uint64_t *seen = &referenced->recent[hash % COUNT_OF(referenced->recent)];
    json_t *waiting = referenced->is_loading[target->index] && *seen != hash
                          ? json_child(referenced->waiting, target->name)
                          : NULL;

    if (waiting && json_object_size(waiting) < WAITING_LIMIT) {
        json_object_set_new(waiting, id, json_true());
        account->changed = true;
    } else if (*seen != hash) {
        fetch_if_missing(account, target, id);
    }
    *seen = hash;
}

static void scan_rule(struct account *account, const struct reference_rule *rule,
                      struct slice object)
{
    AUTO_JSON json_t *ids = json_object();
    const char *id;
    json_t *value;

    object_collect_ids(object, rule->paths, ids);
    json_object_foreach (ids, id, value)
        take_id(account, rule->target, id);
}

void referenced_scan(struct account *account, const struct resource *resource, struct slice object)
{
    const struct rules *rules = &resource->rules;
    struct page page;

    for (size_t i = 0; i < rules->reference_count; i++)
        if (takes_references(account->reader, rules->references[i].target))
            scan_rule(account, &rules->references[i], object);
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling)
        if (child->rules.reference_count && is_only_embedded(account->reader, child) &&
            page_read(slice_get(object, child->embedded), &page))
            for (struct slice each; slice_next(&page.objects, &each);)
                referenced_scan(account, child, each);
}

int64_t referenced_digest_add(int64_t digest, const char *id)
{
    /* The multiplication keeps the hashes of similar ids from cancelling out in a sum. */
    uint64_t hash = text_hash(0, id);

    return (digest + (int64_t)((hash ^ hash >> 32) * 0x9e3779b97f4a7c15U >> 16)) &
           UNLISTED_DIGEST_MASK;
}

int64_t referenced_unlisted_digest(const struct account *account, const struct resource *resource)
{
    return json_int_or(account->referenced.unlisted, resource->name, 0) & UNLISTED_DIGEST_MASK;
}

void referenced_adjust_digest(struct account *account, const struct resource *resource,
                              int64_t change)
{
    json_object_set_new(account->referenced.unlisted, resource->name,
                        json_integer((referenced_unlisted_digest(account, resource) + change) &
                                     UNLISTED_DIGEST_MASK));
    account->changed = true;
}

void referenced_note_found(struct account *account, const struct resource *resource, const char *id,
                           struct slice object)
{
    const char *flag = resource_listed_flag(resource);
    struct slice value = flag ? slice_get(object, flag) : (struct slice){0};

    if (resource->delete_events && value.size && value.data[0] == 'f')
        referenced_adjust_digest(account, resource, referenced_digest_add(0, id));
}

void referenced_flush(struct account *account)
{
    json_t *waiting = account->referenced.waiting, *ids, *value;
    const char *name, *id;
    void *next;

    json_object_foreach_safe (waiting, next, name, ids) {
        const struct resource *target = resources_find(account->reader->resources, name);

        if (target && account->referenced.is_loading[target->index])
            continue;
        json_object_foreach (target ? ids : NULL, id, value)
            fetch_if_missing(account, target, id);
        json_object_del(waiting, name);
        account->changed = true;
    }
}
