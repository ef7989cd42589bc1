#include "engine/verify.h"

#include "common/json.h"
#include "common/text.h"

enum { MARK_PAGE = 500, SAMPLE_LIMIT = 10 };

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
static bool tally_marks(const struct comparer *comparer, const struct stream *stream,
                        const json_t *marks, json_t *findings, struct error *error)
{
    AUTO_JSON json_t *ids = json_object();
    json_t *mark;
    size_t i;

    json_array_foreach (marks, i, mark) {
        if (text_equal(json_text(mark, "verdict"), "unread"))
            return fail_as_locked(findings);
        stored_rows_ask(ids, json_text(mark, "account_id"), json_text(mark, "id"));
    }

    AUTO_JSON json_t *rows = stored_rows_read(comparer, stream, ids, error);

    if (!rows)
        return is_table_lock(error) && fail_as_locked(findings);
    json_array_foreach (marks, i, mark) {
        struct stored_row row =
            stored_rows_get(rows, json_text(mark, "account_id"), json_text(mark, "id"));
        bool remains = row.stamp == json_int_or(mark, "stamp", 0);
        json_t *samples =
            json_object_get(json_child(findings, "samples"), json_text(mark, "verdict"));

        if (remains)
            count_up(findings, "remaining");
        if (!remains && !comparer->repairs)
            continue;
        count_up(findings, json_text(mark, "verdict"));
        if (json_array_size(samples) < SAMPLE_LIMIT)
            json_array_append(samples, json_object_get(mark, "id"));
    }
    return true;
}

static json_t *tally_stream(const struct comparer *comparer, const struct stream *stream,
                            struct error *error)
{
    const struct destination *destination = comparer->destination;
    int64_t checked = 0;

    if (!destination->count_checked(comparer->handle, stream, &checked, error))
        return NULL;

    AUTO_JSON json_t *findings = json_pack(
        "{sI si si si si s{s[] s[] s[]}}", "checked", (json_int_t)checked, "missing", 0,
        "different", 0, "extra", 0, "remaining", 0, "samples", "missing", "different", "extra");
    AUTO_JSON json_t *last = NULL;

    for (size_t count = MARK_PAGE; count == MARK_PAGE;) {
        AUTO_JSON json_t *marks =
            destination->read_marks(comparer->handle, stream, last, MARK_PAGE, error);

        if (!marks || !tally_marks(comparer, stream, marks, findings, error))
            return NULL;
        count = json_array_size(marks);
        json_decref(last);
        last = json_incref(json_array_get(marks, count - 1));
    }
    return json_incref(findings);
}

json_t *verify_tally(const struct comparer *comparer, struct error *error)
{
    AUTO_JSON json_t *streams = json_object();

    for (size_t i = 0; i < comparer->catalog->count; i++) {
        const struct stream *stream = &comparer->catalog->streams[i];

        if (json_object_set_new(streams, stream->name, tally_stream(comparer, stream, error)) != 0)
            return NULL;
    }
    return json_incref(streams);
}
