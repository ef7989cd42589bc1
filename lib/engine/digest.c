#include "engine/digest.h"

#include "common/decimal.h"
#include "common/json.h"
#include "common/json_scan.h"

#include <string.h>

static uint64_t mix(uint64_t hash)
{
    hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
    hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
    return hash ^ hash >> 31;
}

static uint64_t digest_of_bytes(const char *bytes, size_t size)
{
    uint64_t hash = mix(size + '"'), word;

    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = mix(hash + word);
    }
    word = 0;
    memcpy(&word, bytes, size);
    return mix(hash + word);
}

static uint64_t digest_of_string(struct slice value)
{
    if (!memchr(value.data, '\\', value.size))
        return digest_of_bytes(value.data + 1, value.size - 2);

    AUTO_FREE char *text = slice_text(value);

    return digest_of_bytes(text, strlen(text));
}

static uint64_t digest_of_scalar(struct slice value)
{
    if (value.data[0] == '"')
        return digest_of_string(value);
    if (strchr("tfn", value.data[0]))
        return (uint64_t)value.data[0];

    /* The two halves hold all 64 bits of an integer. Adding zero makes -0 into 0. */
    long double number = decimal_parse(value.data, NULL);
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

static uint64_t digest_of(const struct source *source, struct slice value);

/* `is_row` is set for a whole record, as opposed to an object inside one. */
static uint64_t digest_of_object(const struct source *source, struct slice object,
                                 const json_t *ignored, bool is_row)
{
    struct slice rest = slice_inside(object), key, element;
    uint64_t hash = '{';

    while (slice_next_member(&rest, &key, &element))
        if (!is_ignored(key, ignored) && !(is_row && slice_equals(key, "_updated_at")))
            hash += mix(digest_of_string(key) + mix(digest_of(source, element)));
    return mix(hash);
}

/* With no `source`, no field is volatile. */
static uint64_t digest_of(const struct source *source, struct slice value)
{
    if (slice_is_object(value))
        return digest_of_object(
            source, value,
            source && source->volatile_fields ? source->volatile_fields(value) : NULL, false);
    if (!slice_is_array(value))
        return digest_of_scalar(value);

    struct slice rest = slice_inside(value), element;
    uint64_t hash = '[';

    while (slice_next(&rest, &element))
        hash = mix(hash + digest_of(source, element));
    return mix(hash);
}

uint64_t record_digest(const struct source *source, const struct record *record)
{
    struct slice row = {record->data, record->size};

    return slice_is_object(row)
               ? digest_of_object(source, row,
                                  json_at(record->stream->entry, "stream.metadata.volatile"), true)
               : digest_of(source, row);
}

uint64_t row_text_digest(const char *text)
{
    AUTO_FREE char *copy = xstrdup(text);
    struct slice row = {copy, strlen(copy)};

    return scan_minify(copy, &row.size) && slice_is_object(row)
               ? digest_of_object(NULL, row, NULL, true)
               : digest_of_bytes(text, strlen(text));
}
