#include "common/mapping.h"

#include "common/json.h"
#include "common/text.h"

unsigned name_index(const char *const *names, const char *name)
{
    unsigned index = 0;

    while (names[index] && !text_equal(names[index], name))
        index++;
    return index;
}

static const struct error *parse_error(const json_t *json, struct arena *arena)
{
    struct error *error = json_is_object(json) ? arena_allocate(arena, 1, sizeof *error) : NULL;

    if (error)
        error_from_json(error, json);
    return error;
}

static void parse_member(const struct mapping *mapping, json_t *json, void *member,
                         struct arena *arena)
{
    switch (mapping->type) {
    case MAPPED_INTEGER:
    case MAPPED_NULLABLE:
        *(int64_t *)member = json_integer_value(json);
        break;
    case MAPPED_NUMBER:
        *(double *)member = json_number_value(json);
        break;
    case MAPPED_FLAG:
        *(bool *)member = json_is_true(json) || json_integer_value(json);
        break;
    case MAPPED_TEXT:
        *(const char **)member = json_string_value(json);
        break;
    case MAPPED_JSON:
        *(json_t **)member = json_is_null(json) ? NULL : json;
        break;
    case MAPPED_ERROR:
        *(const struct error **)member = parse_error(json, arena);
        break;
    case MAPPED_ENUM:
        *(unsigned *)member = json ? name_index(mapping->names, json_string_value(json)) : 0;
        break;
    }
}

void mapping_parse(const struct mapping *table, const json_t *json, void *value,
                   struct arena *arena)
{
    for (; table->key; table++)
        parse_member(table, json_object_get(json, table->key), (char *)value + table->offset,
                     arena);
}

#define AS(type, member) (*(type const *)(member))

static bool is_same(enum mapped_type type, const void *one, const void *other)
{
    switch (type) {
    case MAPPED_INTEGER:
    case MAPPED_NULLABLE:
        return AS(int64_t, one) == AS(int64_t, other);
    case MAPPED_NUMBER:
        return AS(double, one) == AS(double, other);
    case MAPPED_FLAG:
        return AS(bool, one) == AS(bool, other);
    case MAPPED_ENUM:
        return AS(unsigned, one) == AS(unsigned, other);
    default:
        return AS(void *, one) == AS(void *, other) ||
               (type == MAPPED_TEXT && text_equal(AS(char *, one), AS(char *, other)));
    }
}

/* NULL stands for null. */
static json_t *render_member(const struct mapping *mapping, const void *member)
{
    switch (mapping->type) {
    case MAPPED_INTEGER:
        return json_integer(AS(int64_t, member));
    case MAPPED_NULLABLE:
        return AS(int64_t, member) ? json_integer(AS(int64_t, member)) : NULL;
    case MAPPED_NUMBER:
        return json_real(AS(double, member));
    case MAPPED_FLAG:
        return json_boolean(AS(bool, member));
    case MAPPED_TEXT:
        return AS(char *, member) ? json_lossy_string(AS(char *, member)) : NULL;
    case MAPPED_JSON:
        return json_incref(AS(json_t *, member));
    case MAPPED_ERROR:
        return AS(struct error *, member) ? error_show(AS(struct error *, member)) : NULL;
    default:
        return json_string(mapping->names[AS(unsigned, member)]);
    }
}

json_t *mapping_render(const struct mapping *table, const void *value, const void *base)
{
    json_t *json = json_object();

    for (; table->key; table++) {
        const void *member = (const char *)value + table->offset;

        if (base && is_same(table->type, member, (const char *)base + table->offset))
            continue;

        json_t *rendered = render_member(table, member);

        json_object_set_new_nocheck(json, table->key, rendered ? rendered : json_null());
    }
    return json;
}
