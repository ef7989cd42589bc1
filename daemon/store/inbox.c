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

static bool holds(struct transaction *transaction, const char *pipeline_id,
                  const struct inbox_event *event)
{
    return transaction_row(transaction,
                           "SELECT 1 FROM inbox WHERE pipeline_id = $id AND event_id = $event_id",
                           json_pack("{ss ss}", "id", pipeline_id, "event_id", event->id));
}

static void insert(struct transaction *transaction, const char *pipeline_id,
                   const struct inbox_event *event)
{
    transaction_rows(transaction,
                     "INSERT INTO inbox (pipeline_id, event_id, size, document)"
                     " VALUES ($id, $event_id, $size, $document)",
                     json_pack("{ss ss sI sO}", "id", pipeline_id, "event_id", event->id, "size",
                               (json_int_t)event->size, "document",
                               seal_text(transaction, "inbox", pipeline_id, event->text)));
}

static bool is_stalled(const struct pipeline *pipeline)
{
    return pipeline->desired_status != DESIRED_ACTIVE || pipeline->failing_since;
}

/* How many more bytes of events the pipeline's inbox may take. */
static int64_t bytes_left(struct transaction *transaction, const struct pipeline *pipeline)
{
    int64_t held = pipeline->inbox_bytes, left = INBOX_MOST_BYTES - held;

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

void inbox_add(struct transaction *transaction, struct pipeline *pipeline,
               struct inbox_events events)
{
    int64_t room = events.count ? bytes_left(transaction, pipeline) : 0;

    for (struct inbox_event *event = events.items; event < events.items + events.count; event++) {
        event->is_kept = holds(transaction, pipeline->id, event);
        if (event->is_kept || pipeline->inbox_depth >= INBOX_MOST_EVENTS || room <= 0)
            continue;
        insert(transaction, pipeline->id, event);
        event->is_kept = true;
        pipeline->inbox_depth++;
        pipeline->inbox_bytes += (int64_t)event->size;
        room -= (int64_t)event->size;
    }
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

void inbox_remove(struct transaction *transaction, struct pipeline *pipeline, int64_t sequence)
{
    const char *pipeline_id = pipeline->id;
    const json_t *applied = sequence ? measure(transaction, pipeline_id, 0, sequence) : NULL;

    if (!json_int_or(applied, "events", 0))
        return;
    transaction_rows(transaction, "DELETE FROM inbox WHERE pipeline_id = $id AND id <= $sequence",
                     json_pack("{ss sI}", "id", pipeline_id, "sequence", (json_int_t)sequence));
    pipeline->inbox_depth -= json_int_or(applied, "events", 0);
    pipeline->inbox_bytes -= json_int_or(applied, "bytes", 0);
}

bool inbox_discard_some(struct transaction *transaction, struct pipeline *pipeline)
{
    const json_t *last = transaction_row(
        transaction,
        "SELECT max(id) AS id FROM (SELECT id, sum(size) OVER (ORDER BY id) - size AS earlier"
        " FROM (SELECT id, size FROM inbox WHERE pipeline_id = $id ORDER BY id LIMIT $most)"
        " AS oldest) AS summed WHERE earlier < $bytes",
        json_pack("{ss si si}", "id", pipeline->id, "most", DISCARDED_EVENTS, "bytes",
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

struct inbox_events inbox_next(struct transaction *transaction, const char *pipeline_id,
                               int64_t acknowledged, int64_t pushed)
{
    int64_t end = end_of_part(transaction, pipeline_id, acknowledged, pushed);

    if (end == pushed)
        return (struct inbox_events){0};

    json_t *row, *rows = transaction_rows(transaction,
                                          "SELECT id, document FROM inbox WHERE pipeline_id = $id"
                                          " AND id > $pushed AND id <= $end ORDER BY id",
                                          json_pack("{ss sI sI}", "id", pipeline_id, "pushed",
                                                    (json_int_t)pushed, "end", (json_int_t)end));
    struct inbox_event *events =
        arena_allocate(&transaction->arena, json_array_size(rows), sizeof *events);
    size_t i;

    json_array_foreach (rows, i, row) {
        const json_t *text =
            seal_open_text(transaction, "inbox", pipeline_id, json_text(row, "document"));

        events[i] = (struct inbox_event){.text = json_string_value(text),
                                         .size = json_string_length(text),
                                         .sequence = json_int_or(row, "id", 0)};
    }
    return (struct inbox_events){events, json_array_size(rows)};
}
