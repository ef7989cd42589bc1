#include "connectors/postgres/upsert.h"

#include "common/json.h"
#include "common/text.h"

#include <endian.h>
#include <string.h>

enum {
    COPIED_FROM_BYTES = 32 << 10, /* for less, COPY saves less than its round trips cost */
    COPY_CHUNK_BYTES = 64 << 10,
    BIGINT_OID = 20,
    TEXT_ARRAY_OID = 1009,
    BIGINT_ARRAY_OID = 1016,
    ESCAPE_SIZE = 6,
    JSONB_VERSION = 1,
    POSTGRES_EPOCH = 946684800, /* its times are microseconds since 2000 */
};

enum field { FIELD_ACCOUNT, FIELD_ID, FIELD_PARENT, FIELD_STAMP, FIELD_DATA, FIELD_COUNT };

/* Some of a part's records. */
struct rows {
    const struct stream *stream;
    const struct record **records;
    size_t count;
};

/* The stamps that can block the row `k`. Scalar subqueries are index look-ups in any plan. */
#define TOMBSTONE                                                                                  \
    "(SELECT s.stamp FROM {schema}_tombstones AS s WHERE s.stream = $1 "                           \
    "AND s.account_id = k.account_id AND s.id = k.id)"
#define SET_STAMP                                                                                  \
    "(SELECT s.stamp FROM {schema}_child_sets AS s WHERE s.stream = $1 "                           \
    "AND s.account_id = k.account_id AND s.parent_id = k.parent_id AND s.stamp <= {ceiling})"
#define HAS_OWN_TYPES                                                                              \
    "(pg_typeof((NULL::{table})._raw_data), pg_typeof((NULL::{table})._updated_at), "              \
    "pg_typeof((NULL::{table})._synced_at)) = "                                                    \
    "('jsonb'::regtype, 'timestamptz'::regtype, 'timestamptz'::regtype)"

static void add_int32(struct buffer *out, int64_t value)
{
    uint32_t bytes = htobe32((uint32_t)value);
    buffer_add(out, &bytes, sizeof bytes);
}

static void add_bytes(struct buffer *out, const void *data, size_t size)
{
    add_int32(out, data ? (int64_t)size : -1);
    if (data)
        buffer_add(out, data, size);
}

static void add_bigint(struct buffer *out, int64_t value)
{
    uint64_t bytes = htobe64((uint64_t)value);
    add_bytes(out, &bytes, sizeof bytes);
}

/* The code unit of the \u escape at `at`, or -1 if there is none. */
static long escaped_unit(const char *at)
{
    char digits[5] = {0};

    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    memcpy(digits, at + 2, 4);
    return strtol(digits, NULL, 16);
}

/* jsonb refuses NUL and lone surrogates. The replacement has the same length, so edit in place. */
static void replace_bad_escapes(char *json)
{
    static const char replacement[ESCAPE_SIZE] = {'\\', 'u', 'f', 'f', 'f', 'd'};

    for (char *at = strchr(json, '\\'); at; at = strchr(at + 2, '\\')) {
        long unit = escaped_unit(at);
        if ((unit & ~0x3ff) == 0xd800 && (escaped_unit(at + ESCAPE_SIZE) & ~0x3ff) == 0xdc00)
            at += ESCAPE_SIZE;
        else if (unit == 0 || (unit & ~0x7ff) == 0xd800)
            memcpy(at, replacement, sizeof replacement);
    }
}

static void add_json(struct buffer *out, const struct record *record)
{
    buffer_add(out, record->data, record->size);
    replace_bad_escapes(out->data + out->size - record->size);
}

/* A field of a COPY row and an element of an array have the same form. */
static void add_field(struct buffer *out, const struct record *record, enum field field)
{
    const char *const texts[FIELD_COUNT] = {record->account_id, record->id, record->parent_id};

    if (field == FIELD_STAMP) {
        add_bigint(out, record->stamp);
    } else if (field == FIELD_DATA) {
        add_int32(out, (int64_t)record->size);
        add_json(out, record);
    } else {
        add_bytes(out, texts[field], texts[field] ? strlen(texts[field]) : 0);
    }
}

static void add_array(struct buffer *out, const struct rows *rows, enum field field)
{
    /* Dimensions, whether there may be nulls, the elements' type, their count, the first index. */
    const int64_t header[] = {1, 1, field == FIELD_STAMP ? BIGINT_OID : TEXT_OID,
                              (int64_t)rows->count, 1};

    for (size_t i = 0; i < COUNT_OF(header); i++)
        add_int32(out, header[i]);
    for (size_t i = 0; i < rows->count; i++)
        add_field(out, rows->records[i], field);
}

/* $1 is the stream's name. An array of each field up to `last` follows. */
static PGresult *run_on_arrays(struct sql_destination *db, const char *pattern,
                               const struct rows *rows, enum field last, struct error *error)
{
    static const Oid types[] = {TEXT_OID,       TEXT_ARRAY_OID,   TEXT_ARRAY_OID,
                                TEXT_ARRAY_OID, BIGINT_ARRAY_OID, TEXT_ARRAY_OID};
    static const int formats[] = {0, 1, 1, 1, 1, 1};
    AUTO_FREE char *sql = sql_expand(db, rows->stream->name, pattern);
    struct buffer arrays[FIELD_COUNT] = {0};
    const char *values[1 + FIELD_COUNT] = {rows->stream->name};
    int sizes[1 + FIELD_COUNT] = {0};

    for (enum field field = 0; field <= last; field++) {
        add_array(&arrays[field], rows, field);
        values[1 + field] = arrays[field].data;
        sizes[1 + field] = (int)arrays[field].size;
    }
    struct pg_values bound = {2 + (int)last, types, values, sizes, formats};
    PGresult *result = pg_run(connection_of(db), sql, &bound, error);

    for (enum field field = 0; field <= last; field++)
        buffer_free(&arrays[field]);
    return result;
}

/*
 * `data::jsonb` appears once, in the select list, so it is parsed once. The stream's name comes
 * from `written`, so that the DELETE is a look-up by key however stale the statistics are.
 */
static bool upsert_rows(struct sql_destination *db, const struct rows *rows, struct error *error)
{
    bool child = rows->stream->has_parent;
    bool keyed = !sql_generates_key(db, rows->stream->name);
    AUTO_FREE char *pattern = xasprintf(
        "WITH written AS (INSERT INTO {table} AS t (_raw_data, _updated_at, _synced_at%s%s) "
        "SELECT k.data::jsonb, {time}, now()%s%s "
        "FROM unnest($2, $3, $4, $5, $6) AS k (account_id, id, parent_id, stamp, data) "
        "WHERE coalesce(" TOMBSTONE " NOT BETWEEN k.stamp AND {ceiling}, true) %s"
        "ON CONFLICT (id, _account_id) DO UPDATE SET _raw_data = excluded._raw_data, "
        "_updated_at = excluded._updated_at, _synced_at = excluded._synced_at{revive}%s "
        "WHERE t._updated_at < excluded._updated_at OR t._updated_at >= to_timestamp({ceiling} + "
        "1) "
        "OR (t._updated_at < excluded._updated_at + '1s' "
        "AND (NOT {live} OR t._raw_data <> excluded._raw_data%s)) "
        "RETURNING $1 AS stream, t._account_id, t.id) "
        "DELETE FROM {schema}_tombstones AS s USING written AS w "
        "WHERE s.stream = w.stream AND s.account_id = w._account_id AND s.id = w.id",
        child ? ", _parent_id" : "", keyed ? ", id, _account_id" : "", child ? ", k.parent_id" : "",
        keyed ? ", k.id, k.account_id" : "",
        child ? "AND coalesce(k.stamp >= " SET_STAMP ", true) " : "",
        child ? ", _parent_id = coalesce(excluded._parent_id, t._parent_id)" : "",
        child ? " OR t._parent_id IS DISTINCT FROM coalesce(excluded._parent_id, t._parent_id)"
              : "");
    AUTO_RESULT PGresult *result = run_on_arrays(db, pattern, rows, FIELD_DATA, error);

    return result;
}

/*
 * Returns one row: the transaction's time in Postgres's binary form, and a letter for each record,
 * `n` if it is new. No record counts as new under row security, which forbids COPY, or if a
 * column's type was changed, since COPY casts nothing.
 */
static PGresult *find_new(struct sql_destination *db, const struct rows *rows, struct error *error)
{
    AUTO_FREE char *pattern =
        xasprintf("SELECT (date_part('epoch', now() - '2000-01-01Z') * 1e6)::bigint, "
                  "CASE WHEN NOT row_security_active((SELECT typrelid FROM pg_type "
                  "WHERE oid = pg_typeof(NULL::{table}))) AND " HAS_OWN_TYPES " THEN "
                  "string_agg(CASE WHEN coalesce((SELECT 0 FROM {table} AS t WHERE t.id = k.id "
                  "AND t._account_id = k.account_id), " TOMBSTONE ") IS NULL %s"
                  "THEN 'n' ELSE '-' END, '' ORDER BY k.place) END "
                  "FROM unnest($2, $3, $4, $5) WITH ORDINALITY "
                  "AS k (account_id, id, parent_id, stamp, place)",
                  rows->stream->has_parent ? "AND coalesce(k.stamp >= " SET_STAMP ", true) " : "");

    return run_on_arrays(db, pattern, rows, FIELD_STAMP, error);
}

static bool copy_rows(struct sql_destination *db, const struct rows *rows, int64_t now,
                      struct error *error)
{
    static const char header[19] = "PGCOPY\n\377\r\n";
    bool child = rows->stream->has_parent;
    bool keyed = !sql_generates_key(db, rows->stream->name);
    const char field_count[] = {0, (char)(3 + child + 2 * keyed)};
    struct pg_connection *connection = connection_of(db);
    AUTO_FREE char *pattern =
        xasprintf("SAVEPOINT before_copy; COPY {table} (_raw_data, _updated_at, _synced_at%s%s) "
                  "FROM STDIN (FORMAT binary)",
                  child ? ", _parent_id" : "", keyed ? ", id, _account_id" : "");
    AUTO_FREE char *sql = sql_expand(db, rows->stream->name, pattern);
    AUTO_RESULT PGresult *started = pg_run(connection, sql, NULL, error);
    AUTO_BUFFER struct buffer out = {0};

    if (!started)
        return false;
    buffer_add(&out, header, sizeof header);
    for (size_t i = 0; i < rows->count; i++) {
        const struct record *record = rows->records[i];

        buffer_add(&out, field_count, sizeof field_count);
        add_int32(&out, 1 + (int64_t)record->size);
        buffer_add_char(&out, JSONB_VERSION);
        add_json(&out, record);
        add_bigint(&out, (record->stamp - POSTGRES_EPOCH) * 1000000);
        add_bigint(&out, now);
        if (child)
            add_field(&out, record, FIELD_PARENT);
        if (keyed) {
            add_field(&out, record, FIELD_ID);
            add_field(&out, record, FIELD_ACCOUNT);
        }
        if (out.size >= COPY_CHUNK_BYTES && !pg_copy(connection, &out, error))
            return false;
    }
    buffer_add_text(&out, "\377\377");
    return pg_copy(connection, &out, error) && pg_copy_end(connection, error);
}

/*
 * Another program may have inserted one of the rows since find_new. Then fall back to the upsert.
 */
static bool add_new_rows(struct sql_destination *db, const struct rows *rows, int64_t now,
                         struct error *error)
{
    if (copy_rows(db, rows, now, error))
        return db->dialect->execute(db, "RELEASE before_copy", error);
    return text_equal(error->code, "constraint") &&
           db->dialect->execute(db, "ROLLBACK TO before_copy", error) &&
           upsert_rows(db, rows, error);
}

static bool is_worth_copying(const struct rows *rows)
{
    size_t size = 0;

    for (size_t i = 0; i < rows->count; i++)
        size += rows->records[i]->size;
    return size >= COPIED_FROM_BYTES;
}

/*
 * Turns lz4 on for this transaction if the server has it. Later transactions do so as they begin.
 * Setting the default, rather than each column's method, gives adopted tables lz4 too.
 */
static bool detect_lz4(struct sql_destination *db, struct error *error)
{
    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT set_config(name, 'lz4', true) FROM pg_settings "
                  "WHERE name = 'default_toast_compression' AND 'lz4' = ANY (enumvals)",
                  NULL);

    if (rows)
        postgres_of(db)->lz4 = json_array_size(rows) ? LZ4_PRESENT : LZ4_ABSENT;
    return rows;
}

bool postgres_upsert(struct sql_destination *db, const struct batch_stream *part,
                     struct error *error)
{
    struct rows all = {part->stream, part->records, part->record_count};

    if (postgres_of(db)->lz4 == LZ4_UNKNOWN && !detect_lz4(db, error))
        return false;
    if (!is_worth_copying(&all))
        return upsert_rows(db, &all, error);

    AUTO_RESULT PGresult *found = find_new(db, &all, error);
    AUTO_FREE const struct record **room = xcalloc(2 * all.count, sizeof *room);
    struct rows fresh = {all.stream, room, 0}, known = {all.stream, room + all.count, 0};

    if (!found)
        return false;
    for (size_t i = 0; i < all.count; i++) {
        bool is_new = i < (size_t)PQgetlength(found, 0, 1) && PQgetvalue(found, 0, 1)[i] == 'n';
        struct rows *rows = is_new ? &fresh : &known;

        rows->records[rows->count++] = all.records[i];
    }
    return (!fresh.count ||
            add_new_rows(db, &fresh, strtoll(PQgetvalue(found, 0, 0), NULL, 10), error)) &&
           (!known.count || upsert_rows(db, &known, error));
}
