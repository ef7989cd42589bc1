#include "engine/row_parser.h"

#include "common/clock.h"
#include "common/decimal.h"
#include "common/json.h"
#include "common/time_parse.h"
#include "engine/primary_key.h"

#include <unistd.h>

/* As seconds this is the year 5138, and as milliseconds 1973. */
static const int64_t LATEST_STAMP = 100000000000;

bool message_is_row(const struct message *message)
{
    return message_is(message, "record") || message_is(message, "child_set");
}

/* 0 if the value is no time. */
static int64_t stamp_of(struct slice value)
{
    AUTO_FREE char *text = slice_text(value);
    double number = value.size && !text ? (double)decimal_parse(value.data, NULL) : 0;
    int64_t stamp = 0;

    if (text && !time_parse(text, &stamp))
        return 0;
    if (number > 0 && number < (double)LATEST_STAMP * 1000)
        stamp = (int64_t)(number < (double)LATEST_STAMP ? number : number / 1000);
    return stamp > 0 && stamp < LATEST_STAMP ? stamp : 0;
}

static void await_next_second(const struct row_parser *parser)
{
    while (clock_wall_ms() / 1000 == parser->second)
        usleep(10000);
}

/*
 * Stamps a record that has no time of its own. A delete beats a record with the same stamp, so a
 * row that is created again waits for the next second.
 */
static int64_t stamp_by_arrival(struct row_parser *parser, const struct record *record)
{
    AUTO_FREE char *key =
        xasprintf("%zu %s %s", record->stream->index, record->account_id, record->id);

    if (!record->deleted && json_object_get(parser->just_deleted, key))
        await_next_second(parser);

    int64_t now = clock_wall_ms() / 1000;

    if (now != parser->second) {
        json_decref(parser->just_deleted);
        parser->just_deleted = json_object();
        parser->second = now;
    }
    if (record->deleted)
        json_object_set(parser->just_deleted, key, json_true());
    return now;
}

static bool take_record(struct row_parser *parser, const struct stream *stream, struct slice data,
                        bool deleted, const char *parent_id, struct error *error)
{
    const json_t *described = json_object_get(stream->entry, "stream");
    const char *keys[] = {"_account_id", json_text_or(described, "newer_than_field", "_updated_at"),
                          json_text(described, "soft_delete_field")};
    struct slice values[COUNT_OF(keys)];

    if (!slice_is_object(data))
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a record has no \"data\" object");
    if (data.size > RECORD_SIZE_LIMIT)
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a record is larger than %d MiB",
                         RECORD_SIZE_LIMIT >> 20);
    slice_pick(data, keys, values, COUNT_OF(keys));

    AUTO_FREE char *account_id = slice_text(values[0]);
    AUTO_FREE char *id = primary_key_make_id(stream, data, &parser->scratch, error);
    struct record record = {
        .stream = stream,
        .account_id = account_id ? account_id : parser->account_id,
        .id = id,
        .parent_id = stream->has_parent ? parent_id : NULL,
        .stamp = stamp_of(values[1]),
        .deleted = deleted || slice_is_true(values[2]),
        .data = parser->scratch.data,
        .size = parser->scratch.size,
        .is_load =
            parser->loaded && stream->began_empty && !json_object_get(parser->loaded, stream->name),
    };

    if (!id)
        return false;
    if (!record.stamp)
        record.stamp = stamp_by_arrival(parser, &record);
    record_queue_record(parser->queue, &record);
    return true;
}

bool row_parser_add(struct row_parser *parser, const struct message *message, struct error *error)
{
    enum { STREAM, DATA, DELETED, PARENT, ACCOUNT, STAMP };
    static const char *const keys[] = {"stream",    "data",       "recordDeleted",
                                       "parent_id", "account_id", "stamp"};
    struct slice values[COUNT_OF(keys)];

    slice_pick(message->payload, keys, values, COUNT_OF(keys));

    AUTO_FREE char *name = slice_text(values[STREAM]);
    AUTO_FREE char *parent_id = slice_text(values[PARENT]);
    AUTO_FREE char *account_id = slice_text(values[ACCOUNT]);
    const struct stream *stream = catalog_find(parser->catalog, name);

    if (!name)
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a %s names no stream",
                         message->type);
    if (!stream)
        return !parser->refuses_other_streams ||
               error_invalid(error, "stream", "\"%.80s\" is not one of the pipeline's", name);
    if (message_is(message, "record"))
        return take_record(parser, stream, values[DATA], slice_is_true(values[DELETED]), parent_id,
                           error) ||
               error_prefix(error, "stream \"%s\"", name);
    if (!stream->has_parent || !parent_id || !stamp_of(values[STAMP]))
        return error_set(error, ERROR_TRANSIENT, "bad_message",
                         "a child_set needs a stream with a parent, a parent_id and a stamp");
    record_queue_child_set(parser->queue,
                           &(struct child_set){
                               .stream = stream,
                               .account_id = account_id ? account_id : parser->account_id,
                               .parent_id = parent_id,
                               .stamp = stamp_of(values[STAMP]),
                           });
    return true;
}

void row_parser_release(struct row_parser *parser)
{
    /* The next read may create one of those rows again, and will not know of the delete. */
    if (json_object_size(parser->just_deleted))
        await_next_second(parser);
    buffer_free(&parser->scratch);
    json_decref(parser->just_deleted);
}
