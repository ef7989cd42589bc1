#include "engine/writer.h"

#include "common/clock.h"
#include "common/json.h"
#include "engine/batch.h"
#include "engine/mentions.h"
#include "engine/owed.h"
#include "engine/refreshed.h"
#include "engine/verify.h"

#include <math.h>
#include <unistd.h>

enum { BATCH_BYTES = 2 << 20 };
/* Seconds to wait for the rest of a page and its state, so that they share a commit. */
static const double PAGE_WAIT = 0.05;
/* At its end a run waits at most so long for the next step of indexing; if scheduled, for all. */
static const double INDEX_STEP_WAIT = 1, SCHEDULED_INDEX_WAIT = 5;

/* Items that have been taken from the queue, and not yet committed. */
struct pending {
    struct item_list items;
    size_t bytes, rows;
    bool has_changes, ends_in_row, awaits_state;
};

static void pending_clear(struct pending *pending)
{
    for (struct item *item; (item = STAILQ_FIRST(&pending->items));) {
        STAILQ_REMOVE_HEAD(&pending->items, link);
        item_free(item);
    }
    *pending = (struct pending){0};
    STAILQ_INIT(&pending->items);
}

static void pending_add(struct pending *pending, struct item *item)
{
    STAILQ_INSERT_TAIL(&pending->items, item, link);
    pending->bytes += item->weight;
    pending->rows += item->type == ITEM_RECORD;
    pending->ends_in_row = item->type == ITEM_RECORD || item->type == ITEM_CHILD_SET;
    pending->has_changes |= pending->ends_in_row;
    if (item->type == ITEM_STATE)
        pending->awaits_state = item->with_next;
    pending->awaits_state |=
        item->type == ITEM_ID_LIST || (item->type == ITEM_STATUS && item->with_next);
}

static bool write_items(struct writer *writer, const struct item_list *items)
{
    AUTO_JSON json_t *checkpoint = json_object();
    AUTO_JSON json_t *statuses = json_object();
    const struct item *item;
    struct batch batch;

    STAILQ_FOREACH (item, items, link)
        if (item->type == ITEM_STATE && writer->keeps_checkpoint)
            json_object_set(checkpoint, item->name, item->json);
        else if (item->type == ITEM_STATUS && writer->keeps_statuses)
            json_object_set(statuses, item->name, item->json);
    batch_build(&batch, items);
    batch.checkpoint = checkpoint;
    batch.statuses = statuses;
    batch.deferred_prefix = writer->deferred_prefix;
    batch.ceiling = record_queue_ceiling(writer->queue);

    bool is_empty =
        !batch.stream_count && !json_object_size(checkpoint) && !json_object_size(statuses);
    bool written = is_empty || writer->destination->write(writer->handle, &batch, &writer->error);

    if (!is_empty)
        writer->commit_at = clock_monotonic() + writer->destination->commit_interval;

    for (size_t i = 0; written && i < batch.stream_count; i++)
        run_progress_add_records(writer->run_progress, batch.streams[i].stream,
                                 batch.streams[i].record_count + batch.streams[i].delete_count);
    batch_release(&batch);
    return written;
}

/* Has the destination retry the rows that it set aside, and records what it still owes. */
static bool retry_owed(struct writer *writer)
{
    if (!writer->destination->retry_owed)
        return true;

    AUTO_JSON json_t *owed =
        writer->destination->retry_owed(writer->handle, writer->retries_now, &writer->error);

    if (!owed)
        return false;
    json_decref(writer->owed);
    writer->owed = json_incref(owed);
    writer->retries_now = false;
    writer->retry_at = clock_monotonic() + owed_due_in(owed);
    record_queue_set_owed_rows(writer->queue, json_array_size(owed) > 0);
    run_progress_set_owed_rows(writer->run_progress, owed);
    return true;
}

/* The stamps only save requests, so a failure is left for the next write to report. */
static void give_stamps(struct writer *writer, const struct item *item)
{
    const struct destination *destination = writer->destination;
    struct error ignored;
    json_t *stamps = destination->read_stamps
                         ? destination->read_stamps(writer->handle, &item->stamp_query, &ignored)
                         : NULL;

    record_queue_give_stamps(writer->queue, item->ticket, stamps ? stamps : json_object());
}

static bool borrow_connection(struct writer *writer)
{
    return !writer->destination->borrow ||
           writer->destination->borrow(writer->handle, &writer->error);
}

static void give_connection_back(struct writer *writer)
{
    if (writer->destination->give_back)
        writer->destination->give_back(writer->handle);
}

/* The states in `pending` are newer than the stored ones, and may not be ready to commit. */
static bool give_states(struct writer *writer, const struct pending *pending,
                        const struct state_query *query)
{
    json_t *states = borrow_connection(writer)
                         ? writer->destination->read_states(writer->handle, query, &writer->error)
                         : NULL;
    const struct item *item;

    if (!states)
        return false;
    give_connection_back(writer);
    STAILQ_FOREACH (item, &pending->items, link)
        if (query->keys && item->type == ITEM_STATE && json_object_get(states, item->name))
            json_object_set(states, item->name, item->json);
    record_queue_answer(writer->queue, states);
    return true;
}

bool writer_defers(const struct writer *writer, const char *key)
{
    return writer->deferred_prefix && text_starts_with(key, writer->deferred_prefix);
}

static bool commit(struct writer *writer, struct pending *pending)
{
    const struct item *item;

    if (writer->comparer &&
        !compare_items(writer->comparer, writer->owed, &pending->items, &writer->error))
        return false;
    /* Record owed rows before the source's report, since they hold back its `synced_through`. */
    if (!write_items(writer, &pending->items) || !retry_owed(writer))
        return false;
    STAILQ_FOREACH (item, &pending->items, link) {
        if (item->type == ITEM_STATE && !writer_defers(writer, item->name))
            run_progress_add_state(writer->run_progress, item->name, item->json);
        if (item->type == ITEM_MESSAGE && text_equal(item->name, "refreshed"))
            refreshed_confirm(item->json, writer->destination, writer->handle,
                              writer->comparer ? writer->comparer->catalog : NULL, writer->owed);
        if (item->type == ITEM_MESSAGE)
            run_progress_add_message(writer->run_progress, item->name, item->json);
        if (item->type == ITEM_STAMP_QUERY)
            give_stamps(writer, item);
    }
    pending_clear(pending);
    return true;
}

static json_t *look_up(struct writer *writer, const struct query *query)
{
    const struct destination *destination = writer->destination;

    if (!destination->stale_rows)
        return json_array();
    if (query->kind == QUERY_STALE_ROWS) {
        json_t *rows = destination->stale_rows(writer->handle, query->stale, &writer->error);

        if (!mentions_mark_rows(destination, writer->handle, query->stale, rows, &writer->error)) {
            json_decref(rows);
            rows = NULL;
        }
        return !rows && query->stale->can_wait && is_table_lock(&writer->error)
                   ? error_to_json(&writer->error)
                   : rows;
    }
    if (query->kind == QUERY_MENDED)
        return destination->read_ids(writer->handle,
                                     &(struct id_list){query->stale->stream,
                                                       query->stale->account_id, query->stale->walk,
                                                       IDS_MENDED, NULL},
                                     query->stale->limit, &writer->error);
    if (query->kind == QUERY_TALLY)
        return writer->comparer ? verify_tally(writer->comparer, &writer->error) : json_object();
    return destination->clear_marks(writer->handle, &writer->error) ? json_null() : NULL;
}

static bool answer(struct writer *writer, const struct query *query)
{
    json_t *result = look_up(writer, query);

    if (result)
        record_queue_answer(writer->queue, result);
    return result != NULL;
}

/* States do not change which rows are stale, so a query need not wait for their commit. */
static bool answer_early(struct writer *writer, const struct pending *pending,
                         const struct query *query)
{
    return (query->kind == QUERY_STALE_ROWS || query->kind == QUERY_MENDED) &&
           !pending->has_changes && clock_monotonic() < writer->commit_at && answer(writer, query);
}

static bool is_full(const struct writer *writer, const struct pending *pending)
{
    size_t full = writer->destination->batch_bytes ? writer->destination->batch_bytes : BATCH_BYTES;

    return !pending->awaits_state &&
           (pending->bytes >= full || pending->rows >= writer->batch_rows);
}

/* Takes items until a commit is due. Returns the query that must be answered after it, if any. */
static const struct query *collect(struct writer *writer, struct pending *pending,
                                   struct item *item)
{
    while (item) {
        /* With no stamps to read, the source need not wait for a commit, which may be rationed. */
        if (item->type == ITEM_STAMP_QUERY && !writer->destination->read_stamps) {
            give_stamps(writer, item);
            item_free(item);
            item = record_queue_next(writer->queue, writer->commit_at - clock_monotonic());
            continue;
        }
        pending_add(pending, item);
        if (item->type == ITEM_QUERY && item->query->kind == QUERY_STATES)
            writer->failed = !give_states(writer, pending, item->query->states);
        else if (item->type == ITEM_QUERY && !answer_early(writer, pending, item->query))
            return item->query;
        if (writer->failed)
            break;
        if (is_full(writer, pending))
            break;

        double timeout = pending->awaits_state ? INFINITY : pending->ends_in_row ? PAGE_WAIT : 0;

        item =
            record_queue_next(writer->queue, fmax(timeout, writer->commit_at - clock_monotonic()));
    }
    return NULL;
}

bool writer_is_unfinished(const struct writer *writer)
{
    return writer->destination->is_unfinished && writer->destination->is_unfinished(writer->handle);
}

/* A run that only reports must not queue for a connection, or its next rows would wait twice. */
static bool needs_connection(const struct writer *writer, const struct pending *pending)
{
    const struct item *item;

    STAILQ_FOREACH (item, &pending->items, link)
        if (item->type != ITEM_MESSAGE)
            return true;
    return json_array_size(writer->owed) || writer_is_unfinished(writer);
}

static bool write_next(struct writer *writer, struct pending *pending, struct item *item)
{
    const struct query *query = collect(writer, pending, item);

    if (!writer->failed && writer->has_lane && needs_connection(writer, pending)) {
        if (!borrow_connection(writer))
            return false;
        /* What has come during the wait shares the commit. */
        if (!query && !is_full(writer, pending))
            query = collect(writer, pending, record_queue_next(writer->queue, 0));
        /* give_states may have returned the connection. */
        writer->failed = writer->failed || !borrow_connection(writer);
    }
    return !writer->failed && commit(writer, pending) && (!query || answer(writer, query));
}

/*
 * Indexes wait for the loads, which they would slow. Until the source has ended, a stream that has
 * not started may still do so. Returns when to call again.
 */
static double build_indexes(struct writer *writer, bool at_once, bool has_source_ended)
{
    if (!writer->destination->build_indexes)
        return INFINITY;
    if (clock_monotonic() < writer->index_at)
        return writer->index_at;
    if (writer_is_unfinished(writer) || record_queue_is_stopping(writer->queue) ||
        run_progress_has_status(writer->run_progress, "started") ||
        (!has_source_ended && run_progress_has_status(writer->run_progress, "not_started")))
        return INFINITY;

    double pause = writer->destination->build_indexes(writer->handle, at_once);

    give_connection_back(writer);
    return writer->index_at = clock_monotonic() + pause;
}

static void finish_indexes(struct writer *writer, bool at_once)
{
    double until = writer->is_scheduled ? clock_monotonic() + SCHEDULED_INDEX_WAIT : INFINITY;

    for (;;) {
        double next = build_indexes(writer, at_once, true), pause = next - clock_monotonic();

        if (pause > INDEX_STEP_WAIT || next > until)
            return;
        run_progress_publish(writer->run_progress);
        usleep((useconds_t)(fmax(pause, 0) * 1e6));
    }
}

void *writer_main(void *argument)
{
    struct writer *writer = argument;
    struct pending pending = {.items = STAILQ_HEAD_INITIALIZER(pending.items)};
    bool retries_at_end = writer->retries_now;

    writer->retry_at = INFINITY;
    writer->failed = !retry_owed(writer);
    while (!writer->failed) {
        give_connection_back(writer);

        bool is_busy = writer_is_unfinished(writer) && !record_queue_is_stopping(writer->queue);
        double wake_at = fmin(run_progress_publish(writer->run_progress), writer->retry_at);

        wake_at = fmin(wake_at, build_indexes(writer, retries_at_end, false));

        struct item *item =
            record_queue_next(writer->queue, is_busy ? 0 : wake_at - clock_monotonic());

        if (!item && !is_busy && record_queue_is_drained(writer->queue))
            break;
        writer->failed = !write_next(writer, &pending, item);
    }
    /*
     * Retry once more: a foreign key may have refused a row only because a later row was missing.
     */
    writer->retries_now = retries_at_end;
    if (!writer->failed && retries_at_end && !record_queue_is_stopping(writer->queue))
        writer->failed = !borrow_connection(writer) || !retry_owed(writer);
    if (writer->failed)
        record_queue_break(writer->queue);
    else if (!writer->has_source_failed)
        finish_indexes(writer, retries_at_end);
    pending_clear(&pending);
    json_decref(writer->owed);
    return NULL;
}
