#include "store/inbox.h"

#include "common/json.h"
#include "common/text.h"
#include "store/seal.h"
#include "store/space.h"

#include <sys/param.h>

/* What a writer may hold unacknowledged. */
enum { WINDOW_EVENTS = 2000, WINDOW_BYTES = 8 << 20 };
/* Disk space that webhooks leave alone: twice the usual size of SQLite's write-ahead log. */
enum { SPARED_BYTES = 8 << 20 };
/* An inbox that nothing empties may pass the first only while all together are under the second. */
enum { SMALL_INBOX_BYTES = 1 << 20, ALL_INBOXES_BYTES = 1 << 30 };
/* For one transaction. SQLite may overwrite what it deletes, which takes room in its log. */
enum { DISCARDED_EVENTS = 50, DISCARDED_BYTES = 256 << 10 };

static void recount(struct transaction *transaction, json_t *pipeline, int64_t events,
                    int64_t bytes)
{
    if (!events)
        return;
    json_object_set_new(pipeline, "inbox_depth",
                        json_integer(json_int_or(pipeline, "inbox_depth", 0) + events));
    json_object_set_new(pipeline, "inbox_bytes",
                        json_integer(json_int_or(pipeline, "inbox_bytes", 0) + bytes));
    transaction_rows(transaction,
                     "UPDATE pipelines SET inbox_depth = $inbox_depth, inbox_bytes = $inbox_bytes"
                     " WHERE id = $id",
                     json_incref(pipeline));
}

static bool holds(struct transaction *transaction, const char *pipeline_id, const json_t *event)
{
    return transaction_row(
        transaction, "SELECT 1 FROM inbox WHERE pipeline_id = $id AND event_id = $event_id",
        json_pack("{ss sO}", "id", pipeline_id, "event_id", json_object_get(event, "id")));
}

/* Returns its size. */
static int64_t insert(struct transaction *transaction, const char *pipeline_id, const json_t *event)
{
    const json_t *text = json_object_get(event, "text");
    json_int_t size = (json_int_t)json_string_length(text);

    transaction_rows(
        transaction,
        "INSERT INTO inbox (pipeline_id, event_id, size, document)"
        " VALUES ($id, $event_id, $size, $document)",
        json_pack("{ss sO sI sO}", "id", pipeline_id, "event_id", json_object_get(event, "id"),
                  "size", size, "document",
                  seal_text(transaction, "inbox", pipeline_id, json_string_value(text))));
    return size;
}

static bool is_stalled(const json_t *pipeline)
{
    return !text_equal(json_text(pipeline, "desired_status"), "active") ||
           json_int_or(pipeline, "failing_since", 0);
}

/* How many more bytes of events the pipeline's inbox may take. */
static int64_t bytes_left(struct transaction *transaction, const json_t *pipeline)
{
    int64_t held = json_int_or(pipeline, "inbox_bytes", 0), left = INBOX_MOST_BYTES - held;

    /*
     * Sealing makes an event a third larger, and deleting it writes it to the log again. So an
     * inbox leaves twice its size free, which is also room for the inboxes of others.
     */
    if (!transaction->driver->shared)
        left = MIN(left, (space_left(transaction->location) - SPARED_BYTES - 2 * held) / 4);
    if (held > SMALL_INBOX_BYTES && is_stalled(pipeline)) {
        const json_t *all =
            transaction_row(transaction, "SELECT sum(inbox_bytes) AS bytes FROM pipelines", NULL);

        left = MIN(left, ALL_INBOXES_BYTES - json_int_or(all, "bytes", 0));
    }
    return left;
}

void inbox_add(struct transaction *transaction, json_t *pipeline, json_t *events)
{
    const char *id = json_text(pipeline, "id");
    int64_t added = 0, bytes = 0;
    int64_t room = json_array_size(events) ? bytes_left(transaction, pipeline) : 0;
    json_t *event;
    size_t i;

    json_array_foreach (events, i, event) {
        bool full =
            json_int_or(pipeline, "inbox_depth", 0) + added >= INBOX_MOST_EVENTS || bytes >= room;
        bool waits = holds(transaction, id, event);

        json_object_set_new(event, "kept", json_boolean(waits || !full));
        if (!waits && !full) {
            bytes += insert(transaction, id, event);
            added++;
        }
    }
    recount(transaction, pipeline, added, bytes);
}

/* {"events", "bytes"} of those after one sequence, up to and including another. */
static json_t *measure(struct transaction *transaction, const char *pipeline_id, int64_t after,
                       int64_t through)
{
    return transaction_row(transaction,
                           "SELECT count(*) AS events, sum(size) AS bytes FROM inbox"
                           " WHERE pipeline_id = $id AND id > $after AND id <= $through",
                           json_pack("{ss sI sI}", "id", pipeline_id, "after", (json_int_t)after,
                                     "through", (json_int_t)through));
}

void inbox_remove(struct transaction *transaction, json_t *pipeline, int64_t sequence)
{
    const char *pipeline_id = json_text(pipeline, "id");
    const json_t *applied = sequence ? measure(transaction, pipeline_id, 0, sequence) : NULL;

    if (!json_int_or(applied, "events", 0))
        return;
    transaction_rows(transaction, "DELETE FROM inbox WHERE pipeline_id = $id AND id <= $sequence",
                     json_pack("{ss sI}", "id", pipeline_id, "sequence", (json_int_t)sequence));
    recount(transaction, pipeline, -json_int_or(applied, "events", 0),
            -json_int_or(applied, "bytes", 0));
}

bool inbox_discard_some(struct transaction *transaction, json_t *pipeline)
{
    const json_t *last = transaction_row(
        transaction,
        "SELECT max(id) AS id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS earlier"
        " FROM (SELECT id, size FROM inbox WHERE pipeline_id = $id ORDER BY id LIMIT $most)"
        " AS oldest) AS summed WHERE earlier < $bytes",
        json_pack("{ss si si}", "id", json_text(pipeline, "id"), "most", DISCARDED_EVENTS, "bytes",
                  DISCARDED_BYTES));

    inbox_remove(transaction, pipeline, json_int_or(last, "id", 0));
    return json_int_or(last, "id", 0);
}

/* The sequence up to which the next part may go. */
static int64_t end_of_part(struct transaction *transaction, const char *pipeline_id,
                           int64_t acknowledged, int64_t pushed)
{
    const json_t *rows = transaction_rows(transaction,
                                          "SELECT id, size FROM inbox WHERE pipeline_id = $id"
                                          " AND id > $pushed ORDER BY id LIMIT $part",
                                          json_pack("{ss sI si}", "id", pipeline_id, "pushed",
                                                    (json_int_t)pushed, "part", INBOX_PART_EVENTS));
    const json_t *held =
        json_array_size(rows) ? measure(transaction, pipeline_id, acknowledged, pushed) : NULL;
    int64_t events = json_int_or(held, "events", 0), bytes = json_int_or(held, "bytes", 0);
    int64_t end = pushed;
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (events++ >= WINDOW_EVENTS || bytes >= WINDOW_BYTES)
            break;
        bytes += json_int_or(row, "size", 0);
        end = json_int_or(row, "id", 0);
    }
    return end;
}

json_t *inbox_next(struct transaction *transaction, const char *pipeline_id, int64_t acknowledged,
                   int64_t pushed)
{
    int64_t end = end_of_part(transaction, pipeline_id, acknowledged, pushed);
    json_t *rows, *row;
    size_t i;

    if (end == pushed)
        return NULL;
    rows = transaction_rows(transaction,
                            "SELECT id AS sequence, document AS event FROM inbox"
                            " WHERE pipeline_id = $id AND id > $pushed AND id <= $end ORDER BY id",
                            json_pack("{ss sI sI}", "id", pipeline_id, "pushed", (json_int_t)pushed,
                                      "end", (json_int_t)end));
    json_array_foreach (rows, i, row)
        json_object_set(row, "event",
                        seal_open_text(transaction, "inbox", pipeline_id, json_text(row, "event")));
    return rows;
}
