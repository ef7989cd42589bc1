/*
 * The engine keys every row by `id` and `_account_id`. A stream with another primary key gets an
 * `id` made from it: the one value as text, or a JSON array of several, or with no key a digest of
 * the record. An `id` of the record's own is then kept as `_source_id`.
 */
#pragma once

#include "common/buffer.h"
#include "common/json_scan.h"
#include "engine/record.h"

/*
 * Returns the row's id, which the caller frees, and sets `out` to the `data` for
 * record_queue_record. Returns NULL, with the code "bad_message", if the key is absent or too long.
 */
char *primary_key_make_id(const struct stream *stream, struct slice data, struct buffer *out,
                          struct error *error);
/* The reverse: appends the record's data with the `id` that its source gave it, if any. */
void primary_key_remove_id(const struct record *record, struct buffer *out);
/* The data of a deleted record: its primary key and its time. */
json_t *primary_key_of_deleted(const struct record *record);
