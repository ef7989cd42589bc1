#include "connectors/stripe/catalog/rules.h"

#include "common/json.h"
#include "connectors/stripe/catalog/resource.h"

static void add_implied(struct rules *rules, struct implied_rule rule)
{
    if (!rule.target)
        return;
    rules->implied = xreallocarray(rules->implied, rules->implied_count + 1, sizeof rule);
    rules->implied[rules->implied_count++] = rule;
}

static void read_implied(struct rules *rules, const struct resources *resources,
                         const struct resource *resource, const json_t *json)
{
    const json_t *parent = json_object_get(json, "parent"), *events = json_object_get(json, "on");
    struct implied_rule rule = {
        .kind = parent ? IMPLIES_CHILDREN : IMPLIES_OBJECT,
        .target = resources_find(resources, json_text(json, "stream")),
        .paths = parent ? parent : json_object_get(json, "id"),
        .events = events ? events : resource_announcer(resource)->events,
        .if_any = json_object_get(json, "if"),
        .unless_any = json_object_get(json, "unless"),
        .for_platform = json_flag_or(json, "platform", false),
    };
    json_t *name;
    size_t i;

    add_implied(rules, rule);
    rule.kind = IMPLIES_COPIES;
    json_array_foreach (json_object_get(json, "embedded_in"), i, name) {
        rule.target = resources_find(resources, json_string_value(name));
        add_implied(rules, rule);
    }
}

static struct turn_rule turn_from_json(const struct resources *resources, const json_t *json)
{
    void *condition = json_object_iter(json_object_get(json, "while"));

    return (struct turn_rule){.within = json_text(json, "within"),
                              .at = json_text(json, "at"),
                              .field = json_object_iter_key(condition),
                              .before = json_object_iter_value(condition),
                              .also = resources_find(resources, json_text(json, "also"))};
}

struct rules rules_read(const struct resources *resources, const struct resource *resource,
                        const json_t *entry)
{
    json_t *references = json_object_get(entry, "fetch_referenced"), *each;
    const json_t *turns = json_object_get(entry, "turns");
    struct rules rules = {
        .references = xcalloc(json_object_size(references), sizeof *rules.references),
        .turns = xcalloc(json_array_size(turns), sizeof *rules.turns),
    };
    const char *name;
    size_t i;

    json_object_foreach (references, name, each)
        if (resources_find(resources, name))
            rules.references[rules.reference_count++] =
                (struct reference_rule){resources_find(resources, name), each};
    json_array_foreach (json_object_get(entry, "implies"), i, each)
        read_implied(&rules, resources, resource, each);
    json_array_foreach (turns, i, each)
        rules.turns[rules.turn_count++] = turn_from_json(resources, each);
    return rules;
}

void rules_release(struct rules *rules)
{
    free(rules->references);
    free(rules->implied);
    free(rules->turns);
}
