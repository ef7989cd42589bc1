#include "store/inbox.h"

#include "common/json.h"
#include "common/text.h"
#include "store/seal.h"
#include "store/space.h"

#include <sys/param.h>

/* Disk space that webhooks leave alone: twice the usual size of SQLite's write-ahead log. */
enum { SPARED_BYTES = 8 << 20 };
/* An inbox that nothing empties may pass the first only while all together are under the second. */
enum { SMALL_INBOX_BYTES = 1 << 20, ALL_INBOXES_BYTES = 1 << 30 };
/* For one transaction. SQLite may overwrite what it deletes, which takes room in its log. */
enum { DISCARDED_EVENTS = 50, DISCARDED_BYTES = 256 << 10 };

/*
 * All events of an inbox that has only a few, as each of many busy pipelines has. An empty inbox
 * gives a row with no id. A longer one gives no row: its events share their round trips anyway.
 */
#define SHORT_INBOX(columns)                                                                       \
    "SELECT own.id AS pipeline_id, inbox.id, size, " columns " FROM pipelines AS own"              \
    " LEFT JOIN inbox ON inbox.pipeline_id = own.id WHERE own.id = $id AND own.inbox_depth <= 16"  \
    " ORDER BY inbox.id"

const struct lookup short_inbox = {SHORT_INBOX("event_id"), "pipeline_id", false};
const struct lookup short_inbox_with_texts = {SHORT_INBOX("inbox.document"), "pipeline_id", false};

/* NULL unless the whole inbox has been read ahead. */
static const json_t *read_ahead(const struct transaction *transaction, const struct lookup *lookup,
                                const char *pipeline_id)
{
    const json_t *rows = lookup_preloaded(transaction, lookup, pipeline_id);

    return json_array_size(rows) ? rows : NULL;
}

/* An object whose keys include the ids of those of the events that wait already. */
static json_t *waiting_ids(struct transaction *transaction, const char *pipeline_id,
                           struct inbox_events events)
{
    const json_t *whole = read_ahead(transaction, &short_inbox, pipeline_id), *rows, *row;
    AUTO_JSON json_t *answers = json_pack("[O*]", whole);
    json_t *ids = transaction_own(transaction, json_object());
    size_t i, j;

    for (i = 0; !whole && i < events.count; i++)
        json_array_append(
            answers,
            transaction_ask(
                transaction,
                "SELECT event_id FROM inbox WHERE pipeline_id = $id AND event_id = $event_id",
                json_pack("{ss ss}", "id", pipeline_id, "event_id", events.items[i].id)));
    json_array_foreach (answers, i, rows) {
        transaction_await(transaction, rows);
        json_array_foreach (rows, j, row)
            if (json_text(row, "event_id"))
                json_object_set_nocheck(ids, json_text(row, "event_id"), json_true());
    }
    return ids;
}

static void insert(struct transaction *transaction, const char *pipeline_id,
                   const struct inbox_event *event)
{
    transaction_write(transaction, "inbox", pipeline_id,
                      "INSERT INTO inbox (pipeline_id, event_id, size, document)"
                      " SELECT $id, $event_id, $size, $document " EACH_ROW,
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
    json_t *waiting = waiting_ids(transaction, pipeline->id, events);

    for (struct inbox_event *event = events.items; event < events.items + events.count; event++) {
        event->is_kept = json_object_get(waiting, event->id) != NULL;
        if (event->is_kept || pipeline->inbox_depth >= INBOX_MOST_EVENTS || room <= 0)
            continue;
        insert(transaction, pipeline->id, event);
        json_object_set_nocheck(waiting, event->id, json_true());
        event->is_kept = true;
        pipeline->inbox_depth++;
        pipeline->inbox_bytes += (int64_t)event->size;
        room -= (int64_t)event->size;
    }
}

/* The events after one sequence, up to and including another. `whole` is from read_ahead. */
static struct inbox_span measure(struct transaction *transaction, const char *pipeline_id,
                                 const json_t *whole, int64_t after, int64_t through)
{
    struct inbox_span span = {.through = through};
    const json_t *row;
    size_t i;

    json_array_foreach (whole, i, row)
        if (json_int_or(row, "id", 0) > after && json_int_or(row, "id", 0) <= through) {
            span.events++;
            span.bytes += json_int_or(row, "size", 0);
        }
    if (whole || through <= after)
        return span;
    row = transaction_row(transaction,
                          "SELECT count(*) AS events, sum(size) AS bytes FROM inbox"
                          " WHERE pipeline_id = $id AND id > $after AND id <= $through",
                          json_pack("{ss sI sI}", "id", pipeline_id, "after", (json_int_t)after,
                                    "through", (json_int_t)through));
    return (struct inbox_span){through, json_int_or(row, "events", 0),
                               json_int_or(row, "bytes", 0)};
}

struct inbox_span inbox_oldest(struct transaction *transaction, const char *pipeline_id,
                               int64_t sequence)
{
    return measure(transaction, pipeline_id, read_ahead(transaction, &short_inbox, pipeline_id), 0,
                   sequence);
}

void inbox_remove(struct transaction *transaction, struct pipeline *pipeline,
                  struct inbox_span oldest)
{
    if (!oldest.events)
        return;
    transaction_write(
        transaction, "inbox", pipeline->id,
        "DELETE FROM inbox WHERE pipeline_id = $id AND id <= $sequence",
        json_pack("{ss sI}", "id", pipeline->id, "sequence", (json_int_t)oldest.through));
    pipeline->inbox_depth -= oldest.events;
    pipeline->inbox_bytes -= oldest.bytes;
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

    inbox_remove(transaction, pipeline,
                 inbox_oldest(transaction, pipeline->id, json_int_or(last, "id", 0)));
    return json_int_or(last, "id", 0);
}

/* The sequence up to which the next part may go. */
static int64_t end_of_part(struct transaction *transaction, const char *pipeline_id,
                           const json_t *whole, struct inbox_window window)
{
    int64_t pushed = window.pushed;
    const json_t *rows =
        whole
            ?: transaction_rows(transaction,
                                "SELECT id, size FROM inbox WHERE pipeline_id = $id"
                                " AND id > $pushed ORDER BY id LIMIT $part",
                                json_pack("{ss sI si}", "id", pipeline_id, "pushed",
                                          (json_int_t)pushed, "part", INBOX_PART_EVENTS));
    struct inbox_span held = measure(transaction, pipeline_id, whole,
                                     json_array_size(rows) ? window.acknowledged : pushed, pushed);
    int64_t end = pushed;
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        if (json_int_or(row, "id", 0) <= pushed)
            continue;
        if (held.events++ >= window.most_events || held.bytes >= window.most_bytes)
            break;
        held.bytes += json_int_or(row, "size", 0);
        end = json_int_or(row, "id", 0);
    }
    return end;
}

struct inbox_events inbox_next(struct transaction *transaction, const char *pipeline_id,
                               struct inbox_window window)
{
    int64_t pushed = window.pushed;
    const json_t *whole = read_ahead(transaction, &short_inbox_with_texts, pipeline_id);
    int64_t end = end_of_part(transaction, pipeline_id, whole, window);

    if (end == pushed)
        return (struct inbox_events){0};

    const json_t *row,
        *rows = whole
                    ?: transaction_rows(transaction,
                                        "SELECT id, document FROM inbox WHERE pipeline_id = $id"
                                        " AND id > $pushed AND id <= $end ORDER BY id",
                                        json_pack("{ss sI sI}", "id", pipeline_id, "pushed",
                                                  (json_int_t)pushed, "end", (json_int_t)end));
    struct inbox_events events = {
        arena_allocate(&transaction->arena, json_array_size(rows), sizeof *events.items), 0};
    size_t i;

    json_array_foreach (rows, i, row) {
        int64_t sequence = json_int_or(row, "id", 0);

        if (sequence <= pushed || sequence > end)
            continue;

        const json_t *text =
            seal_open_text(transaction, "inbox", pipeline_id, json_text(row, "document"));

        events.items[events.count++] = (struct inbox_event){.text = json_string_value(text),
                                                            .size = json_string_length(text),
                                                            .sequence = sequence};
    }
    return events;
}
