/*
 * What a connector program says. A row that is taken in, written out and taken in again must not
 * change. Input: a line with the payload of its `catalog`, and then its messages.
 */
#include "tests/fuzz/fuzz.h"

#include "common/clock.h"
#include "engine/row_parser.h"

/* So that a row which waits for the next second does not hold up the fuzzer. */
STAND_IN(clock_wall_ms);

int64_t fake_clock_wall_ms(void)
{
    static int64_t now = 1800000000000;

    return now += 1000;
}

/* The row that the line gives, or NULL. */
static struct item *take_line(struct row_parser *parser, char *line)
{
    struct message message;
    struct stale_query query;
    struct error error;

    if (!message_parse(line, strlen(line), &message, &error) ||
        (message_is_row(&message) && !row_parser_add(parser, &message, &error))) {
        check_error(&error);
        return NULL;
    }
    assert(slice_is_object(message.payload) && is_utf8(message.type));

    AUTO_JSON json_t *payload = message_payload(&message, &error);

    json_decref(wire_read_rows(payload));
    if (wire_read_query(payload, parser->catalog, &query))
        assert(query.limit > 0 && query.limit < INT32_MAX);
    return record_queue_next(parser->queue, 0);
}

/* Its schema may key it, time it or mark it deleted by fields that the engine changes. */
static bool is_plain(const struct stream *stream)
{
    const json_t *described = json_object_get(stream->entry, "stream");
    AUTO_FREE char *key = json_compact(json_object_get(described, "primary_key"));

    return !json_object_get(described, "newer_than_field") &&
           !json_object_get(described, "soft_delete_field") &&
           !json_at(described, "metadata.secret_field") &&
           (text_equal(key, "[[\"id\"]]") || text_equal(key, "[[\"a\"],[\"b\",\"c\"]]"));
}

static void check_way_back(struct row_parser *parser, const struct item *item)
{
    AUTO_BUFFER struct buffer line = {0};
    const struct record *record = &item->record;

    if (item->type == ITEM_CHILD_SET) {
        wire_add_child_set(&line, &item->set);
    } else {
        check_record(record);
        wire_add_record(&line, record, true);
    }
    assert(strchr(line.data, '\n') == line.data + line.size - 1);

    struct item *again = take_line(parser, line.data);

    if (item->type == ITEM_CHILD_SET) {
        assert(again && again->set.stamp == item->set.stamp);
        assert(text_equal(again->set.parent_id, item->set.parent_id));
    } else if (is_plain(record->stream)) {
        assert(again && text_equal(again->record.id, record->id));
        assert(text_equal(again->record.account_id, record->account_id));
        assert(again->record.stamp == record->stamp && again->record.deleted == record->deleted);
        assert(text_equal(again->record.data, record->data));
    }
    item_free(again);
}

void fuzz(char *input, size_t size)
{
    AUTO_JSON json_t *discovered = json_loads(next_line(&input), 0, NULL);
    struct error error;
    struct catalog *catalog = discovered ? catalog_new(discovered, NULL, &error) : NULL;

    (void)size;
    if (!catalog)
        return;

    struct row_parser parser = {
        .queue = unlimited_queue(), .catalog = catalog, .account_id = "acct_1"};

    while (*input) {
        struct item *item = take_line(&parser, next_line(&input));

        if (item)
            check_way_back(&parser, item);
        item_free(item);
    }
    row_parser_release(&parser);
    record_queue_free(parser.queue);
    catalog_free(catalog);
}
