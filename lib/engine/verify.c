#include "engine/verify.h"

#include "common/json.h"
#include "common/json_scan.h"
#include "common/text.h"

#include <string.h>

enum { MARK_PAGE = 500, SAMPLE_LIMIT = 10 };

static uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

static uint64_t digest_of_scalar(struct slice value)
{
    AUTO_FREE char *text = slice_text(value);

    if (text)
        return text_hash('"', text);
    if (strchr("tfn", value.data[0]))
        return (uint64_t)value.data[0];

    /* The two halves hold all 64 bits of an integer. Adding zero makes -0 into 0. */
    long double number = strtold(value.data, NULL);
    double halves[] = {(double)number + 0.0, (double)(number - (double)number) + 0.0};
    uint64_t bits[2];

    memcpy(bits, halves, sizeof bits);
    return mix(bits[0]) + bits[1];
}

static bool is_ignored(struct slice key, const json_t *ignored)
{
    for (size_t i = 0; i < json_array_size(ignored); i++)
        if (slice_equals(key, json_string_value(json_array_get(ignored, i))))
            return true;
    return false;
}

/* A hash that ignores the order of keys, and how strings and numbers are spelt. */
static uint64_t digest_of(const struct source *source, struct slice value, const struct stream *of)
{
    struct slice rest = slice_inside(value), key, element;
    uint64_t hash = (uint64_t)value.data[0];

    if (slice_is_array(value)) {
        while (slice_next(&rest, &element))
            hash = mix(hash + digest_of(source, element, NULL));
    } else if (slice_is_object(value)) {
        const json_t *ignored = of ? json_at(of->entry, "stream.metadata.volatile")
                                : source->volatile_fields ? source->volatile_fields(value)
                                                          : NULL;

        while (slice_next_member(&rest, &key, &element))
            if (!is_ignored(key, ignored) && !(of && slice_equals(key, "_updated_at")))
                hash += mix(digest_of_scalar(key) + mix(digest_of(source, element, NULL)));
    } else {
        return digest_of_scalar(value);
    }
    return mix(hash);
}

static uint64_t digest_of_record(const struct source *source, const struct record *record)
{
    return digest_of(source, (struct slice){record->data, record->size}, record->stream);
}

struct reading {
    const struct source *source;
    json_t *rows;
};

static void note_row(void *context, const struct record *row)
{
    const struct reading *reading = context;
    uint64_t digest = row->deleted ? 0 : digest_of_record(reading->source, row);

    /* A restored row is visited along with its old tombstone. The row wins. */
    if (row->deleted && json_object_get(json_object_get(reading->rows, row->account_id), row->id))
        return;
    json_object_set_new(json_child(reading->rows, row->account_id), row->id,
                        json_pack("{sI sI sb}", "stamp", (json_int_t)row->stamp, "digest",
                                  (json_int_t)digest, "present", !row->deleted));
}

/* Rows are asked for as an object of arrays of ids, by account. */
static void ask_for(json_t *ids, const char *account_id, const char *id)
{
    if (!json_object_get(ids, account_id))
        json_object_set_new(ids, account_id, json_array());
    json_array_append_new(json_object_get(ids, account_id), json_string(id));
}

/* By account and id: {"stamp", "digest", "present"}. */
static json_t *read_stored(const struct verifier *verifier, const struct stream *stream,
                           json_t *ids, struct error *error)
{
    AUTO_JSON json_t *rows = json_object();
    const char *account_id;
    json_t *list;

    json_object_foreach (ids, account_id, list)
        if (!verifier->destination->read_rows(verifier->handle, stream, account_id, list, note_row,
                                              &(struct reading){verifier->source, rows}, error))
            return NULL;
    return json_incref(rows);
}

static const json_t *stored_row(const json_t *rows, const char *account_id, const char *id)
{
    return json_object_get(json_object_get(rows, account_id), id);
}

static uint64_t digest_once_stored(const struct verifier *verifier, struct record record)
{
    const struct destination *destination = verifier->destination;
    AUTO_FREE char *stored = destination->as_stored ? destination->as_stored(&record) : NULL;

    if (stored) {
        record.data = stored;
        record.size = strlen(stored);
    }
    return digest_of_record(verifier->source, &record);
}

/* A stamp above the ceiling cannot be the source's, and must not protect its row from repair. */
static int64_t trusted(const struct verifier *verifier, int64_t stamp)
{
    int64_t ceiling = record_queue_ceiling(verifier->queue);

    return ceiling && stamp > ceiling ? 0 : stamp;
}

/* NULL if there is no verdict, because the stored row is newer than the record. */
static const char *verdict_on(const struct verifier *verifier, const struct record *record,
                              const json_t *row)
{
    bool present = json_flag_or(row, "present", false);
    int64_t stamp = trusted(verifier, json_int_or(row, "stamp", 0));

    if (stamp > record->stamp || (stamp == record->stamp && !present))
        return NULL;
    if (record->deleted)
        return present ? "extra" : NULL;
    if (!present)
        return "missing";
    return (uint64_t)json_int_or(row, "digest", 0) == digest_once_stored(verifier, *record)
               ? "same"
               : "different";
}

/* Adds the record's mark to `items`. Clears its `compared` if it is to be written. */
static bool judge(const struct verifier *verifier, struct record *record, const json_t *rows,
                  struct item_list *items, struct error *error)
{
    const json_t *row = stored_row(rows, record->account_id, record->id);
    const char *verdict = verdict_on(verifier, record, row);
    struct child_set set = {record->stream, record->account_id, record->parent_id, 0, false, 0};

    /* A child that a newer set has removed leaves no tombstone. */
    if (text_equal(verdict, "missing") && record->parent_id &&
        !verifier->destination->read_set(verifier->handle, &set, error))
        return false;
    if (!verdict || trusted(verifier, set.stamp) > record->stamp)
        return true;

    struct item *mark = item_new_mark(&(struct mark){record->stream, record->account_id, record->id,
                                                     verdict, json_int_or(row, "stamp", 0)});

    STAILQ_INSERT_TAIL(items, mark, link);
    record->compared = !verifier->repairs || text_equal(verdict, "same");
    return true;
}

/* For a record whose table is locked. A repair still writes the record, which becomes owed work. */
static void leave_unread(const struct verifier *verifier, struct record *record,
                         struct item_list *items)
{
    struct item *mark =
        item_new_mark(&(struct mark){record->stream, record->account_id, record->id, "unread", 0});

    STAILQ_INSERT_TAIL(items, mark, link);
    record->compared = !verifier->repairs;
}

static bool judge_stream(const struct verifier *verifier, const struct stream *stream,
                         struct item_list *compared, struct item_list *items, struct error *error)
{
    AUTO_JSON json_t *ids = json_object();
    struct item *item;

    STAILQ_FOREACH (item, compared, link)
        if (item->record.stream == stream)
            ask_for(ids, item->record.account_id, item->record.id);

    AUTO_JSON json_t *rows = read_stored(verifier, stream, ids, error);

    if (!rows && !is_table_lock(error))
        return false;
    STAILQ_FOREACH (item, compared, link) {
        struct record *record = &item->record;

        if (record->stream != stream)
            continue;
        if (!rows)
            leave_unread(verifier, record, items);
        else if (!judge(verifier, record, rows, items, error))
            return false;
    }
    return true;
}

/*
 * Moves items to `to`. Compared records go to `compared`, or are freed if that is NULL. Compared
 * sets are always freed.
 */
static void sift(struct item_list *from, struct item_list *to, struct item_list *compared)
{
    for (struct item *item; (item = STAILQ_FIRST(from));) {
        bool is_compared = item->type == ITEM_RECORD && item->record.compared;

        STAILQ_REMOVE_HEAD(from, link);
        if (is_compared && compared)
            STAILQ_INSERT_TAIL(compared, item, link);
        else if (is_compared || (item->type == ITEM_CHILD_SET && item->set.compared))
            item_free(item);
        else
            STAILQ_INSERT_TAIL(to, item, link);
    }
}

bool verify_items(const struct verifier *verifier, struct item_list *items, struct error *error)
{
    struct item_list all = STAILQ_HEAD_INITIALIZER(all),
                     compared = STAILQ_HEAD_INITIALIZER(compared);
    bool judged = true;

    STAILQ_CONCAT(&all, items);
    sift(&all, items, &compared);
    for (size_t i = 0; judged && !STAILQ_EMPTY(&compared) && i < verifier->catalog->count; i++)
        judged = judge_stream(verifier, &verifier->catalog->streams[i], &compared, items, error);
    sift(&compared, items, NULL);
    return judged;
}

static void count_up(json_t *findings, const char *key)
{
    json_object_set_new(findings, key, json_integer(json_int_or(findings, key, 0) + 1));
}

/* Only the stream fails, so this returns true. */
static bool fail_as_locked(json_t *findings)
{
    json_object_update_new(findings,
                           json_pack("{ss ss}", "status", "errored", "message",
                                     "its table was locked, so it was not compared in full"));
    return true;
}

/* A row that has been written since it was marked was either repaired, or a change in flight. */
static bool tally_marks(const struct verifier *verifier, const struct stream *stream,
                        const json_t *marks, json_t *findings, struct error *error)
{
    AUTO_JSON json_t *ids = json_object();
    json_t *mark;
    size_t i;

    json_array_foreach (marks, i, mark) {
        if (text_equal(json_text(mark, "verdict"), "unread"))
            return fail_as_locked(findings);
        ask_for(ids, json_text(mark, "account_id"), json_text(mark, "id"));
    }

    AUTO_JSON json_t *rows = read_stored(verifier, stream, ids, error);

    if (!rows)
        return is_table_lock(error) && fail_as_locked(findings);
    json_array_foreach (marks, i, mark) {
        const json_t *row = stored_row(rows, json_text(mark, "account_id"), json_text(mark, "id"));
        bool remains = json_int_or(row, "stamp", 0) == json_int_or(mark, "stamp", 0);
        json_t *samples =
            json_object_get(json_child(findings, "samples"), json_text(mark, "verdict"));

        if (remains)
            count_up(findings, "remaining");
        if (!remains && !verifier->repairs)
            continue;
        count_up(findings, json_text(mark, "verdict"));
        if (json_array_size(samples) < SAMPLE_LIMIT)
            json_array_append(samples, json_object_get(mark, "id"));
    }
    return true;
}

static json_t *tally_stream(const struct verifier *verifier, const struct stream *stream,
                            struct error *error)
{
    const struct destination *destination = verifier->destination;
    int64_t checked = 0;

    if (!destination->count_marks(verifier->handle, stream, &checked, error))
        return NULL;

    AUTO_JSON json_t *findings = json_pack(
        "{sI si si si si s{s[] s[] s[]}}", "checked", (json_int_t)checked, "missing", 0,
        "different", 0, "extra", 0, "remaining", 0, "samples", "missing", "different", "extra");
    AUTO_JSON json_t *last = NULL;

    for (size_t count = MARK_PAGE; count == MARK_PAGE;) {
        AUTO_JSON json_t *marks =
            destination->read_marks(verifier->handle, stream, last, MARK_PAGE, error);

        if (!marks || !tally_marks(verifier, stream, marks, findings, error))
            return NULL;
        count = json_array_size(marks);
        json_decref(last);
        last = json_incref(json_array_get(marks, count - 1));
    }
    return json_incref(findings);
}

json_t *verify_tally(const struct verifier *verifier, struct error *error)
{
    AUTO_JSON json_t *streams = json_object();

    for (size_t i = 0; i < verifier->catalog->count; i++) {
        const struct stream *stream = &verifier->catalog->streams[i];

        if (json_object_set_new(streams, stream->name, tally_stream(verifier, stream, error)) != 0)
            return NULL;
    }
    return json_incref(streams);
}
