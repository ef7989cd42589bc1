#include "connectors/stripe/core/change_state.h"

#include "common/json.h"

#include <inttypes.h>

enum { CHUNK_ENTRIES = 128 };
enum { FLAG_PARENT = 1, FLAG_LIST_HAS_IT = 2, FLAG_TIED = 4, FLAG_SEEKS_CREATED = 8 };

static char *key_of(const char *account_id, int64_t number)
{
    return xasprintf("@dirty.%s.%" PRId64, account_id, number);
}

/* Consumes `text`; NULL removes the chunk. */
static void queue_chunk(struct reader *reader, const char *account_id, int64_t number, json_t *text)
{
    AUTO_FREE char *key = key_of(account_id, number);

    if (text)
        json_object_set(reader->checkpoint, key, text);
    else
        json_object_del(reader->checkpoint, key);
    record_queue_state(reader->queue, key, text, true);
}

/* JSON in a string, which takes a tenth of the memory of its tree. */
static json_t *chunk_to_json(const struct chunk *chunk)
{
    AUTO_JSON json_t *rows = json_array();
    const struct dirty *entry;

    TAILQ_FOREACH (entry, &chunk->entries, chunk_link) {
        int flags = (entry->is_parent ? FLAG_PARENT : 0) | (entry->last_tie ? FLAG_TIED : 0) |
                    (entry->list_has_it ? FLAG_LIST_HAS_IT : 0) |
                    (entry->seeks_created ? FLAG_SEEKS_CREATED : 0);
        json_t *row =
            json_pack("[s s I I I i]", entry->resource->name, entry->id, (json_int_t)entry->created,
                      (json_int_t)entry->at, (json_int_t)(entry->at - entry->through), flags);

        if (entry->parent_id || entry->path)
            json_array_append_new(
                row, json_pack("{ss* ss*}", "parent", entry->parent_id, "path", entry->path));
        json_array_append_new(rows, row);
    }
    AUTO_FREE char *text = json_compact(rows);

    return json_string(text);
}

/* Adds the entries to the open chunk, and returns how many the text has. */
static size_t read_chunk(struct changes *changes, const char *text)
{
    AUTO_JSON json_t *rows = json_loads(text, 0, NULL);
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        json_int_t created, at, before;
        const char *name, *id;
        int flags;

        if (!json_numbers_are_bounded(row, NULL) ||
            json_unpack(row, "[s s I I I i]", &name, &id, &created, &at, &before, &flags) != 0)
            continue;

        const struct resource *resource = resources_find(changes->account->reader->resources, name);

        if (!resource)
            continue;

        struct dirty *entry = dirty_new(id, created);

        entry->resource = resource;
        entry->parent_id = xstrdup(json_text(json_array_get(row, 6), "parent"));
        entry->path = xstrdup(json_text(json_array_get(row, 6), "path"));
        entry->pass = created > 0 && resource->created_field ? 0 : PASS_SINGLE;
        entry->at = at;
        entry->through = at - before;
        entry->first_tie = entry->last_tie = flags & FLAG_TIED ? at : 0;
        entry->is_parent = flags & FLAG_PARENT;
        entry->list_has_it = flags & FLAG_LIST_HAS_IT;
        entry->seeks_created = flags & FLAG_SEEKS_CREATED && resource->created_field;
        changes_add(changes, entry, LANE_BACKLOG);
    }
    return json_array_size(rows);
}

/* Moves up to `most` entries from the open chunk to a new one. */
static struct chunk *seal(struct changes *changes, int64_t number, size_t most)
{
    struct chunk *chunk = xmalloc(sizeof *chunk);

    *chunk = (struct chunk){.number = number};
    TAILQ_INIT(&chunk->entries);
    for (struct dirty *entry;
         chunk->count < most && (entry = TAILQ_FIRST(&changes->open.entries));) {
        TAILQ_REMOVE(&changes->open.entries, entry, chunk_link);
        TAILQ_INSERT_TAIL(&chunk->entries, entry, chunk_link);
        entry->chunk = chunk;
        chunk->count++;
    }
    changes->open.count -= chunk->count;
    chunk->saved_count = chunk->count;
    TAILQ_INSERT_TAIL(&changes->sealed, chunk, link);
    return chunk;
}

void changes_restore(struct changes *changes, const json_t *state)
{
    struct account *account = changes->account;
    const json_t *saved = json_object_get(state, "dirty"), *each;
    size_t i;

    json_array_foreach (json_object_get(saved, "chunks"), i, each) {
        AUTO_FREE char *key = key_of(account->id, json_integer_value(each));
        size_t count = read_chunk(changes, json_text_or(account->reader->checkpoint, key, ""));

        /* The changes in a chunk that is missing or unreadable are not known. */
        if (!count)
            account_note_lost_events(account, reader_now(account->reader));
        seal(changes, json_integer_value(each), SIZE_MAX)->saved_count = count;
    }
    read_chunk(changes, json_text_or(saved, "open", "[]"));
    json_array_foreach (json_object_get(saved, "ranges"), i, each) {
        const struct resource *resource =
            resources_find(account->reader->resources, json_text_or(each, "stream", ""));

        if (resource && resource->created_field)
            stream_add_range(changes_stream(changes, resource), span_from_json(each),
                             json_int_or(each, "at", 0), json_int_or(each, "through", 0))
                ->has_started = json_flag_or(each, "started", true);
    }
}

static json_t *ranges_to_json(const struct changes *changes)
{
    json_t *list = json_array();
    const struct dirty_stream *stream;
    const struct dirty_range *range;

    TAILQ_FOREACH (stream, &changes->streams, link)
        TAILQ_FOREACH (range, &stream->ranges, link) {
            json_t *json = json_pack("{ss sI sI sb}", "stream", stream->resource->name, "at",
                                     (json_int_t)range->at, "through", (json_int_t)range->through,
                                     "started", range->has_started);

            span_to_json(&range->span, json);
            json_array_append_new(list, json);
        }
    return list;
}

/* The lowest number above `after` that no chunk has, so that a caller's state does not grow. */
static int64_t free_number(const struct changes *changes, int64_t after)
{
    const struct chunk *chunk = TAILQ_FIRST(&changes->sealed);

    for (after++; chunk;) {
        bool is_taken = chunk->number == after;

        after += is_taken;
        chunk = is_taken ? TAILQ_FIRST(&changes->sealed) : TAILQ_NEXT(chunk, link);
    }
    return after;
}

/* A run's last state keeps no entry that is done, or a series of short runs might never end. */
static bool is_spent(const struct chunk *chunk, const struct reader *reader)
{
    return chunk->count * 4 <= chunk->saved_count ||
           (reader->is_ending && chunk->count < chunk->saved_count);
}

void changes_save(struct changes *changes, json_t *state)
{
    struct account *account = changes->account;
    AUTO_JSON json_t *numbers = json_array();
    AUTO_JSON json_t *ranges = ranges_to_json(changes);
    struct chunk *chunk;

    TAILQ_FOREACH (chunk, &changes->sealed, link)
        for (bool spent = is_spent(chunk, account->reader); spent && chunk->count;)
            changes_touch(changes, TAILQ_FIRST(&chunk->entries));
    /* Spent chunks keep their numbers until here: the last state still names them. */
    for (int64_t number = 0; changes->open.count >= CHUNK_ENTRIES;) {
        number = free_number(changes, number);
        queue_chunk(account->reader, account->id, number,
                    chunk_to_json(seal(changes, number, CHUNK_ENTRIES)));
    }
    for (struct chunk *next = TAILQ_FIRST(&changes->sealed); (chunk = next);) {
        next = TAILQ_NEXT(chunk, link);
        if (chunk->count) {
            json_array_append_new(numbers, json_integer(chunk->number));
            continue;
        }
        queue_chunk(account->reader, account->id, chunk->number, NULL);
        TAILQ_REMOVE(&changes->sealed, chunk, link);
        free(chunk);
    }
    if (changes->count || json_array_size(ranges))
        json_object_set_new(state, "dirty",
                            json_pack("{sO so sO}", "chunks", numbers, "open",
                                      chunk_to_json(&changes->open), "ranges", ranges));
}

void changes_forget_account(struct reader *reader, const char *account_id, const json_t *state)
{
    const json_t *each;
    size_t i;

    json_array_foreach (json_at(state, "dirty.chunks"), i, each)
        queue_chunk(reader, account_id, json_integer_value(each), NULL);
}
