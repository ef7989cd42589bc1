#include "connectors/stripe/core/implied.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/catalog/expansions.h"
#include "connectors/stripe/core/change.h"
#include "connectors/stripe/core/object_paths.h"

#include <string.h>
#include <sys/param.h>

enum {
    LONGEST_OVERDUE = 35 * DAY, /* after which a row that has not turned is left to the re-lists */
    RECENT_TURN = 8 * DAY,
};
static const int64_t LAST_TIME = 253402300799; /* the end of the year 9999 */

/* One event, as seen by the account that may have to fetch something for it. */
struct notice {
    struct account *account;
    bool is_platform; /* the event is one of its connected accounts' */
    char *type;
    int64_t created;
    struct slice kind, object, previous;
};

static struct notice notice_read(struct account *account, bool is_platform, struct slice event)
{
    static const char *const keys[] = {"type", "created", "data"};
    static const char *const data_keys[] = {"object", "previous_attributes"};
    struct slice values[COUNT_OF(keys)], data[COUNT_OF(data_keys)];

    slice_pick(event, keys, values, COUNT_OF(keys));
    slice_pick(values[2], data_keys, data, COUNT_OF(data_keys));
    return (struct notice){.account = account,
                           .is_platform = is_platform,
                           .type = slice_text(values[0]),
                           .created = stripe_time_or(values[1], 0),
                           .kind = slice_get(data[0], "object"),
                           .object = data[0],
                           .previous = data[1]};
}

static bool is_expanded(const struct account *account, const struct resource *resource)
{
    const struct reader *reader = account->reader;

    return selections_embed(reader->selections, reader->resources->count, resource);
}

/* `id` is that of a changed object of `resource`, or one that those objects mention. */
static void search_expansions(struct account *account, const struct resource *resource,
                              const char *id, int64_t at, enum embedding kinds)
{
    const struct reader *reader = account->reader;

    for (size_t i = 0; i < reader->resources->count; i++)
        if (reader->selections[i].embeds && reader->selections[i].embeds[resource->index] & kinds)
            copy_search_add(account, &reader->resources->all[i], id, at);
}

static bool is_about_expanded(const struct notice *notice, const struct resource *resource)
{
    return !notice->is_platform && slice_equals(notice->kind, resource->object) &&
           json_contains_text(resource->events, notice->type) &&
           is_expanded(notice->account, resource);
}

/* The event's own object may be in other rows, by the user's `expand`. */
static void apply_to_expansions(const struct notice *notice, const struct resource *resource)
{
    const struct reader *reader = notice->account->reader;
    AUTO_FREE char *id = slice_text(slice_get(notice->object, "id"));

    /* A row that comes to name a new object has changed itself. */
    if (id && !text_equal(strrchr(notice->type, '.'), ".created"))
        search_expansions(notice->account, resource, id, notice->created, EMBEDS_OBJECT);
    for (size_t i = 0; i < reader->resources->count; i++) {
        const struct resource *holder = &reader->resources->all[i];
        const unsigned char *embeds = reader->selections[i].embeds;

        if (!embeds || !(embeds[resource->index] & EMBEDS_LIST))
            continue;

        AUTO_FREE char *holder_id =
            stripe_reference(slice_get(notice->object, expansion_holder_field(holder, resource)));

        change_note(notice->account,
                    &(struct change){.resource = holder, .id = holder_id, .at = notice->created});
    }
}

static bool is_wanted(const struct account *account, const struct implied_rule *rule)
{
    const struct fetch_queue *fetches = &account->event_fetches;

    if (is_expanded(account, rule->target))
        return true;
    /* Only a table can be searched. */
    return rule->kind == IMPLIES_COPIES ? fetches->wanted[rule->target->index]
                                        : fetches_lead_to_rows(fetches, rule->target);
}

static void apply_rule(struct account *account, const struct implied_rule *rule,
                       struct slice object, int64_t at)
{
    AUTO_JSON json_t *ids = json_object();
    AUTO_FREE char *subject = slice_text(slice_get(object, "id"));
    const char *id;
    json_t *value;

    if (rule->kind == IMPLIES_COPIES && subject) {
        copy_search_add(account, rule->target, subject, at);
        search_expansions(account, rule->target, subject, at, EMBEDS_OBJECT | EMBEDS_LIST);
    }
    object_collect_ids(object, rule->paths, ids);
    /* The list of accounts does not hold the account itself. */
    json_object_del(ids, account->id);
    json_object_foreach (ids, id, value) {
        search_expansions(account, rule->target, id, at, EMBEDS_OBJECT | EMBEDS_LIST);
        change_note(account, &(struct change){.resource = rule->target,
                                              .id = rule->kind == IMPLIES_OBJECT ? id : NULL,
                                              .parent_id = rule->kind == IMPLIES_OBJECT ? NULL : id,
                                              .at = at});
    }
}

/* An event about a parent carries the first page of its children. */
static void apply_to_children(const struct notice *notice, const struct resource *child,
                              const struct implied_rule *rule, struct slice parent)
{
    AUTO_FREE char *id = slice_text(slice_get(notice->object, "id"));
    struct page page;

    if (!page_read(slice_get(parent, child->embedded), &page))
        return;
    for (struct slice each; slice_next(&page.objects, &each);)
        apply_rule(notice->account, rule, each, notice->created);
    if (page.has_more && id)
        change_note(notice->account,
                    &(struct change){.resource = child, .parent_id = id, .at = notice->created});
}

static bool matches(const struct notice *notice, const struct resource *resource,
                    const struct implied_rule *rule)
{
    return rule->for_platform == notice->is_platform &&
           slice_equals(notice->kind, resource_announcer(resource)->object) &&
           json_contains_text(rule->events, notice->type) && is_wanted(notice->account, rule) &&
           (!rule->if_any || object_has_any(notice->object, rule->if_any)) &&
           !object_has_any(notice->object, rule->unless_any);
}

/* What an object used to name may have changed as well as what it names now. */
static void apply_notice(const struct notice *notice, const struct resource *resource,
                         const struct implied_rule *rule)
{
    const struct slice versions[] = {notice->object, notice->previous};

    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (resource_announcer(resource) == resource)
            apply_rule(notice->account, rule, versions[i], notice->created);
        else
            apply_to_children(notice, resource, rule, versions[i]);
}

/* Returns whether any rule matches. */
static bool match_rules(struct account *account, bool is_platform, struct slice event, bool applies)
{
    const struct resources *resources = account->reader->resources;
    struct notice notice = notice_read(account, is_platform, event);
    bool found = false;

    for (size_t i = 0; notice.type && notice.created > 0 && i < resources->count; i++) {
        const struct resource *resource = &resources->all[i];
        bool is_copied = is_about_expanded(&notice, resource);

        found |= is_copied;
        if (is_copied && applies)
            apply_to_expansions(&notice, resource);
        for (size_t r = 0; r < resource->rules.implied_count; r++) {
            if (!matches(&notice, resource, &resource->rules.implied[r]))
                continue;
            found = true;
            if (applies)
                apply_notice(&notice, resource, &resource->rules.implied[r]);
        }
    }
    free(notice.type);
    return found;
}

static bool match_for_both(struct account *account, struct slice event, bool applies)
{
    bool found = match_rules(account, false, event, applies);

    return (account->connected && match_rules(account->reader->platform, true, event, applies)) ||
           found;
}

bool implied_event_matters(struct account *account, struct slice event)
{
    return match_for_both(account, event, false);
}

void implied_take_event(struct account *account, struct slice event)
{
    match_for_both(account, event, true);
}

void implied_take_foreign_event(struct account *platform, struct slice event)
{
    match_rules(platform, true, event, true);
}

void implied_assume_events(struct account *account, int64_t through, int64_t at)
{
    const struct resources *resources = account->reader->resources;
    struct fetch_queue *fetches = &account->reader->platform->event_fetches;

    for (size_t i = 0; i < resources->count; i++)
        for (size_t r = 0; r < resources->all[i].rules.implied_count; r++) {
            const struct implied_rule *rule = &resources->all[i].rules.implied[r];
            bool is_object = rule->kind == IMPLIES_OBJECT;

            if (rule->for_platform && fetches_lead_to_rows(fetches, rule->target))
                fetches_add(fetches,
                            &(struct fetch_spec){.resource = rule->target,
                                                 .id = is_object ? account->id : NULL,
                                                 .parent_id = is_object ? NULL : account->id,
                                                 .event_at = at - 1,
                                                 .through = through,
                                                 .after_that_time = true});
        }
}

void implied_take_child(struct account *account, const struct resource *resource,
                        struct slice object, const struct origin *origin)
{
    const struct rules *rules = &resource->rules;

    if (origin->event_at <= 1 || resource_announcer(resource) == resource)
        return;
    for (size_t i = 0; i < rules->implied_count; i++)
        if (is_wanted(account, &rules->implied[i]))
            apply_rule(account, &rules->implied[i], object, origin->event_at);
}

struct turning {
    struct account *account;
    const struct resource *resource;
    const struct turn_rule *rule;
    struct slice row;
    const struct origin *origin;
};

static bool is_one_of(struct slice value, const json_t *choices)
{
    const json_t *choice;
    size_t i;

    json_array_foreach (choices, i, choice)
        if (json_is_string(choice)
                ? slice_equals(value, json_string_value(choice))
                : value.size && value.data[0] == (json_is_true(choice) ? 't' : 'f'))
            return true;
    return false;
}

/* Stripe may turn a field late, so an overdue row is looked at again, less and less often. */
static void set_timer(const struct turning *turning, int64_t at)
{
    struct account *account = turning->account;
    const struct resource *resource = turning->resource;
    int64_t overdue = turning->origin->stamp - at;
    int64_t created = resource->created_field
                          ? stripe_time_or(slice_get(turning->row, resource->created_field), 0)
                          : 0;
    int64_t due = overdue <= 0 ? at + 1 : turning->origin->stamp + MIN(MAX(overdue, HOUR), DAY);

    if (overdue > LONGEST_OVERDUE || created < 0 || created > LAST_TIME)
        return;
    timers_add(&account->timers,
               (struct timer){resource, due, created, created ? created + 1 : LAST_TIME, false},
               reader_now(account->reader));
    account->changed = true;
}

/* The row may have turned by the clock, or by the event that it was read for. */
static void search_dependents(const struct turning *turning, int64_t at)
{
    const struct origin *origin = turning->origin;
    AUTO_FREE char *id = slice_text(slice_get(turning->row, "id"));
    int64_t turned_at = at <= origin->stamp && at > origin->stamp - RECENT_TURN ? at : 0;

    turned_at = MAX(turned_at, origin->event_at);
    if (id && turned_at > 1)
        copy_search_add(turning->account, turning->rule->also, id, turned_at);
}

static void take_turn(void *context, struct slice object)
{
    const struct turning *turning = context;
    const struct turn_rule *rule = turning->rule;
    bool has_turned = !is_one_of(slice_get(object, rule->field), rule->before);
    int64_t at = has_turned && !rule->also ? 0 : stripe_time_or(slice_get(object, rule->at), 0);

    if (!has_turned && at > 0 && at < LAST_TIME)
        set_timer(turning, at);
    else if (has_turned && rule->also)
        search_dependents(turning, at);
}

void implied_set_timers(struct account *account, const struct resource *resource,
                        struct slice object, const struct origin *origin)
{
    const struct rules *rules = &resource->rules;

    for (size_t i = 0; i < rules->turn_count; i++)
        object_visit(object, rules->turns[i].within, take_turn,
                     &(struct turning){account, resource, &rules->turns[i], object, origin});
}
