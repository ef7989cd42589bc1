#include "store/postgres_statement.h"

#include "common/json.h"

#include <endian.h>
#include <string.h>

enum { BOOL_OID = 16, INT8_OID = 20, INT2_OID = 21, INT4_OID = 23, NUMERIC_OID = 1700 };
enum { TEXT_ARRAY_OID = 1009, INT8_ARRAY_OID = 1016 };

struct binding {
    const json_t *rows; /* of parameters */
    struct arena *arena;
    int count;
    Oid *types;
    const char **values;
    int *sizes, *formats;
};

static void add_int32(struct buffer *out, int32_t number)
{
    uint32_t bytes = htobe32((uint32_t)number);

    buffer_add(out, &bytes, sizeof bytes);
}

static bool is_whole_number(const json_t *value)
{
    return json_is_integer(value) || json_is_boolean(value);
}

/* In Postgres's binary form, which needs no quoting. */
static void add_value(struct buffer *out, const json_t *value)
{
    if (is_whole_number(value)) {
        uint64_t bytes = htobe64((uint64_t)(json_integer_value(value) + json_is_true(value)));

        buffer_add(out, &bytes, sizeof bytes);
    } else if (json_is_string(value)) {
        buffer_add_text(out, json_string_value(value));
    } else {
        AUTO_FREE char *text = json_compact(value);

        buffer_add_text(out, text);
    }
}

static void add_array(struct buffer *out, const json_t *rows, const char *name, size_t length,
                      Oid type)
{
    /* One dimension, which may hold NULLs and starts at 1. */
    const int32_t header[] = {1, 1, (int32_t)type, (int32_t)json_array_size(rows), 1};

    for (size_t i = 0; i < COUNT_OF(header); i++)
        add_int32(out, header[i]);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *value = json_object_getn(json_array_get(rows, i), name, length);
        size_t start = out->size;

        add_int32(out, -1);
        if (json_is_null(value))
            continue;
        add_value(out, value);

        uint32_t size = htobe32((uint32_t)(out->size - start - sizeof size));

        memcpy(out->data + start, &size, sizeof size);
    }
}

/* A value that shows the parameter's type: null only if all are, and NULL if any is absent. */
static const json_t *typical_value(const json_t *rows, const char *name, size_t length)
{
    const json_t *typical = json_null();

    for (size_t i = 0; typical && i < json_array_size(rows); i++) {
        const json_t *value = json_object_getn(json_array_get(rows, i), name, length);

        typical = json_is_null(value) ? typical : value;
    }
    return json_array_size(rows) ? typical : NULL;
}

static void add_parameter(struct binding *binding, const char *name, size_t length,
                          const json_t *typical)
{
    Oid type = is_whole_number(typical) ? INT8_OID : TEXT_OID;
    AUTO_BUFFER struct buffer bytes = {0};
    int at = binding->count++;

    if (json_array_size(binding->rows) > 1) {
        add_array(&bytes, binding->rows, name, length, type);
        type = type == INT8_OID ? INT8_ARRAY_OID : TEXT_ARRAY_OID;
    } else {
        add_value(&bytes, typical);
    }
    binding->types[at] = type;
    binding->values[at] = arena_copy(binding->arena, buffer_text(&bytes), bytes.size + 1);
    binding->sizes[at] = (int)bytes.size;
    binding->formats[at] = 1;
}

/* Puts the arrays of parameters, as the table `each`, in the place of EACH_ROW. */
static const char *with_rows(const char *sql, int count, struct arena *arena)
{
    const char *mark = strstr(sql, EACH_ROW);
    AUTO_BUFFER struct buffer arrays = {0};
    AUTO_BUFFER struct buffer columns = {0};

    for (int i = 1; i <= count; i++) {
        buffer_printf(&arrays, ", $%d", i);
        buffer_printf(&columns, ", _%d", i);
    }
    return arena_printf(arena, "%.*sFROM unnest(%s) AS each (%s)%s", (int)(mark - sql), sql,
                        arrays.data + 2, columns.data + 2, mark + strlen(EACH_ROW));
}

static struct binding binding_make(const struct statement *statement, struct arena *arena)
{
    size_t most = 1;

    for (const char *at = statement->sql; (at = strchr(at, '$')); at++)
        most++;
    return (struct binding){
        .rows = statement->parameters,
        .arena = arena,
        .types = arena_allocate(arena, most, sizeof(Oid)),
        .values = arena_allocate(arena, most, sizeof(char *)),
        .sizes = arena_allocate(arena, most, sizeof(int)),
        .formats = arena_allocate(arena, most, sizeof(int)),
    };
}

bool postgres_bind(const struct statement *statement, struct pg_statement *bound,
                   struct arena *arena, struct error *error)
{
    struct binding binding = binding_make(statement, arena);
    bool is_set = json_array_size(binding.rows) > 1;
    bool unnests = is_set && strstr(statement->sql, EACH_ROW), quoted = false;
    AUTO_BUFFER struct buffer sql = {0};

    for (const char *at = statement->sql; *at; at++) {
        size_t length =
            *at == '$' && !quoted ? strspn(at + 1, "abcdefghijklmnopqrstuvwxyz_0123456789") : 0;
        const json_t *typical = length ? typical_value(binding.rows, at + 1, length) : NULL;

        quoted ^= *at == '\'';
        if (!length) {
            buffer_add_char(&sql, *at);
        } else if (!typical) {
            return driver_lacks(at + 1, length, error);
        } else if (json_is_null(typical)) {
            buffer_add_text(&sql, "NULL"); /* in the text, it needs no type */
        } else {
            add_parameter(&binding, at + 1, length, typical);
            buffer_printf(&sql, unnests ? "each._%d" : is_set ? "ANY ($%d)" : "$%d", binding.count);
        }
        at += length;
    }
    bound->sql =
        unnests ? with_rows(buffer_text(&sql), binding.count, arena) : arena_text(arena, sql.data);
    bound->values = (struct pg_values){binding.count, binding.types, binding.values, binding.sizes,
                                       binding.formats};
    return true;
}

static json_t *read_value(const PGresult *result, int row, int column)
{
    const char *text = PQgetvalue(result, row, column);
    Oid type = PQftype(result, column);

    if (PQgetisnull(result, row, column))
        return json_null();
    if (type == BOOL_OID)
        return json_integer(*text == 't');
    if (type == INT8_OID || type == INT4_OID || type == INT2_OID || type == NUMERIC_OID)
        return json_integer(strtoll(text, NULL, 10));
    return json_string_nocheck(text);
}

void postgres_read_rows(const PGresult *result, json_t *rows)
{
    for (int i = 0; i < PQntuples(result); i++) {
        json_t *row = json_object();

        for (int j = 0; j < PQnfields(result); j++)
            json_object_set_new_nocheck(row, PQfname(result, j), read_value(result, i, j));
        json_array_append_new(rows, row);
    }
}
