/*
 * Giving out the change feed's `seq`. A transaction takes its numbers under the row lock of
 * `_change_counter`, and keeps that lock until it commits, so `seq` order is commit order. The
 * statements go in one script with the COMMIT: the lock is never held while the server waits for
 * us, and no other lock is wanted after it.
 */
#include "sql/changes.h"
#include "sql/private.h"

#include "common/json.h"

/* In `_account_gaps`, a gap that is not of one account. */
#define ALL_ACCOUNTS ""
#define RAISE_ACCOUNT_GAP                                                                          \
    " ON CONFLICT (stream, account_id) DO UPDATE SET seq = excluded.seq "                          \
    "WHERE a.seq < excluded.seq;\n"

void changes_note_account_gap(struct sql_destination *db, const char *stream,
                              const char *account_id)
{
    json_t *accounts = json_child(db->gaps, stream);

    if (!json_object_get(accounts, account_id))
        json_object_set_new_nocheck(accounts, account_id, json_true());
}

void changes_note_gap(struct sql_destination *db, const char *stream)
{
    changes_note_account_gap(db, stream, ALL_ACCOUNTS);
}

void changes_note_pruned(struct sql_destination *db, const char *stream, int64_t seq)
{
    if (seq > json_int_or(db->pruned, stream, 0))
        json_object_set_new(db->pruned, stream, json_integer(seq));
}

/* Appends ('a'), ('b') for the keys of `streams`. */
static void add_names(const struct sql_destination *db, json_t *streams, struct buffer *sql)
{
    const char *name, *separator = "";
    json_t *unused;

    json_object_foreach (streams, name, unused) {
        sql_add_expanded(db, name, separator, sql);
        sql_add_expanded(db, name, "({stream_text})", sql);
        separator = ", ";
    }
}

/*
 * The table lock waits for writers with `changes` off that have seen no row in `_change_gaps`, and
 * so are committing without raising it.
 */
static void add_starts(const struct sql_destination *db, struct buffer *sql)
{
    sql_add_expanded(db, NULL, db->dialect->lock_counter ?: "", sql);
    sql_add_expanded(db, NULL, "INSERT INTO {schema}_change_gaps SELECT column1, 0 FROM (VALUES ",
                     sql);
    add_names(db, db->feed_starts, sql);
    buffer_add_text(sql, ") AS v WHERE true ON CONFLICT DO NOTHING;\n");
}

/* A stream that the feed has never covered has no row to raise, and then nothing is locked. */
static void add_gaps(const struct sql_destination *db, struct buffer *sql)
{
    sql_add_expanded(db, NULL,
                     "UPDATE {schema}_change_counter SET seq = seq + 1 "
                     "WHERE EXISTS (SELECT 1 FROM {schema}_change_gaps WHERE stream IN (",
                     sql);
    add_names(db, db->gaps, sql);
    sql_add_expanded(db, NULL,
                     "));\nUPDATE {schema}_change_gaps "
                     "SET seq = (SELECT seq FROM {schema}_change_counter) WHERE stream IN (",
                     sql);
    add_names(db, db->gaps, sql);
    buffer_add_text(sql, ");\n");
}

/* These let an export pass over the gaps of a schema's other tenants. */
static void add_account_gaps(const struct sql_destination *db, struct buffer *sql)
{
    const char *stream, *account_id, *separator = "(";
    json_t *accounts, *unused;

    sql_add_expanded(db, NULL,
                     "INSERT INTO {schema}_account_gaps AS a SELECT g.stream, v.column2, g.seq "
                     "FROM (VALUES ",
                     sql);
    json_object_foreach (db->gaps, stream, accounts)
        json_object_foreach (accounts, account_id, unused) {
            buffer_add_text(sql, separator);
            sql_add_expanded(db, stream, "{stream_text}, ", sql);
            sql_add_literal(db, account_id, sql);
            separator = "), (";
        }
    sql_add_expanded(
        db, NULL, ")) AS v, {schema}_change_gaps AS g WHERE g.stream = v.column1" RAISE_ACCOUNT_GAP,
        sql);
}

/* The counter's lock comes first, so that no two transactions take the gaps' rows in turn. */
static void add_pruned(const struct sql_destination *db, struct buffer *sql)
{
    const char *name;
    json_t *seq;

    sql_add_expanded(db, NULL, "UPDATE {schema}_change_counter SET seq = seq;\n", sql);
    json_object_foreach (db->pruned, name, seq) {
        struct sql_digits last = sql_digits(json_integer_value(seq));
        AUTO_FREE char *pattern = xasprintf(
            "UPDATE {schema}_change_gaps SET seq = %s WHERE stream = {stream_text} AND seq < %s;\n"
            "INSERT INTO {schema}_account_gaps AS a "
            "VALUES ({stream_text}, '" ALL_ACCOUNTS "', %s)" RAISE_ACCOUNT_GAP,
            last.text, last.text, last.text);

        sql_add_expanded(db, name, pattern, sql);
    }
}

void changes_add_closing(struct sql_destination *db, struct buffer *sql)
{
    const char *stream;
    json_t *unused;

    json_object_foreach (db->feed_starts, stream, unused)
        changes_note_gap(db, stream);
    if (!json_object_size(db->gaps) && !json_object_size(db->drafted) &&
        !json_object_size(db->pruned))
        return;
    changes_add_comparison(db, sql);
    /* The shorter time-outs would not outlast a queue of commits. */
    if (db->dialect->usual_waits &&
        (db->usual_waits != db->dialect->usual_waits || json_object_size(db->pruned)))
        buffer_printf(sql, "%s;\n", db->dialect->usual_waits);
    if (json_object_size(db->feed_starts))
        add_starts(db, sql);
    if (json_object_size(db->gaps)) {
        add_gaps(db, sql);
        add_account_gaps(db, sql);
    }
    if (json_object_size(db->pruned))
        add_pruned(db, sql);
    changes_add_publication(db, sql);
}

void changes_forget_transaction(struct sql_destination *db)
{
    json_object_clear(db->gaps);
    json_object_clear(db->feed_starts);
    json_object_clear(db->pruned);
    json_object_clear(db->drafted);
}

bool changes_start_feed(struct sql_destination *db, struct error *error)
{
    const struct catalog *catalog = db->request->catalog;
    AUTO_BUFFER struct buffer list = {0};
    const json_t *row;
    size_t i;

    for (i = 0; db->has_feed && i < catalog->count; i++)
        sql_list_add(&list, NULL, catalog->streams[i].name, 0, NULL);
    if (!list.size)
        return true;

    AUTO_JSON json_t *rows =
        sql_query(db, NULL, error,
                  "SELECT id FROM {list} WHERE id NOT IN (SELECT stream FROM {schema}_change_gaps)",
                  list.data, NULL);

    json_array_foreach (rows, i, row)
        json_object_set_new(db->feed_starts, sql_cell(row, 0), json_true());
    return rows;
}
