#include "export/parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <isa-l/igzip_lib.h>
#include <stdio.h>
#include <string.h>

enum {
    /* A part ends at either size, since it and its key file are held in memory. */
    PART_BYTES = 6 << 20,
    KEY_BYTES = 3 << 19,
    BLOCK_BYTES = 256 << 10,
    SEQ_DIGITS = 19,
};

struct part_writer {
    struct target *target;
    const char *part_folder, *key_folder;
    int64_t seq;
    struct parts_written written;

    /* Of the open part. */
    struct buffer lines; /* not compressed yet */
    struct buffer compressed, keys;
    struct isal_zstream gzip;
    uint8_t gzip_memory[ISAL_DEF_LVL1_DEFAULT];
};

struct part_name part_name_of(int64_t seq)
{
    struct part_name name;

    snprintf(name.text, sizeof name.text, "%0*" PRId64, SEQ_DIGITS, seq);
    return name;
}

bool is_part_name(const char *name)
{
    return strspn(name, "0123456789") == SEQ_DIGITS && name[SEQ_DIGITS] == '-';
}

static void add_string(struct buffer *json, const char *text)
{
    buffer_add_char(json, '"');
    while (*text) {
        size_t plain = 0;

        while ((unsigned char)text[plain] >= ' ' && text[plain] != '"' && text[plain] != '\\')
            plain++;
        buffer_add(json, text, plain);
        text += plain;
        if (*text)
            buffer_printf(json, "\\u%04x", (unsigned)*text++);
    }
    buffer_add_char(json, '"');
}

void part_add_key(struct buffer *key, const struct feed_row *row)
{
    buffer_add_text(key, "\"id\":");
    add_string(key, row->id);
    buffer_add_text(key, ",\"_account_id\":");
    add_string(key, row->account_id);
}

/* Whether the text begins with a \u escape from D800 to DFFF, whose second digit is in `digits`. */
static bool is_surrogate(const char *text, const char *digits)
{
    return text[0] == '\\' && text[1] == 'u' && tolower((unsigned char)text[2]) == 'd' && text[3] &&
           strchr(digits, text[3]) && text[4] && text[5];
}

/*
 * SQLite keeps text as it was given. Warehouses refuse a whole file for a lone surrogate, so that
 * becomes U+FFFD, as in Postgres. A line break can only be white space from an edit by hand.
 */
static void make_loadable(char *text)
{
    for (char *at = text; (at = strpbrk(at, "\\\n\r"));) {
        if (*at != '\\') {
            *at = ' ';
        } else if (is_surrogate(at, "89abAB") && is_surrogate(at + 6, "cdefCDEF")) {
            at += 12;
        } else {
            if (is_surrogate(at, "89abcdefABCDEF"))
                memmove(at + 2, (const char[]){'f', 'f', 'f', 'd'}, 4);
            at += at[1] ? 2 : 1;
        }
    }
}

/* Appends the object up to its closing brace. One with no members gets its key. */
static bool add_open_object(struct buffer *lines, const char *key, const char *data,
                            struct error *error)
{
    static const char space[] = " \t\r\n";
    const char *start = data + strspn(data, space), *end = strrchr(start, '}');
    size_t from = lines->size;

    if (*start != '{' || !end)
        return error_set(error, ERROR_BLOCKED, "bad_value", "the row {%.200s} is not a JSON object",
                         key);
    if (start + 1 + strspn(start + 1, space) == end) {
        buffer_printf(lines, "{%s", key);
        return true;
    }
    buffer_add(lines, start, (size_t)(end - start));
    make_loadable(lines->data + from);
    return true;
}

static void begin_part(struct part_writer *writer)
{
    buffer_truncate(&writer->compressed, 0);
    buffer_truncate(&writer->keys, 0);
    isal_deflate_init(&writer->gzip);
    writer->gzip.gzip_flag = IGZIP_GZIP;
    writer->gzip.level = 1;
    writer->gzip.level_buf = writer->gzip_memory;
    writer->gzip.level_buf_size = sizeof writer->gzip_memory;
}

static void compress_lines(struct part_writer *writer, bool is_last)
{
    struct isal_zstream *gzip = &writer->gzip;
    struct buffer *compressed = &writer->compressed;

    gzip->next_in = (uint8_t *)buffer_text(&writer->lines);
    gzip->avail_in = (uint32_t)writer->lines.size;
    gzip->end_of_stream = is_last;
    do {
        gzip->next_out = (uint8_t *)buffer_reserve(compressed, BLOCK_BYTES);
        gzip->avail_out = BLOCK_BYTES;
        /* It fails only for wrong parameters. */
        if (isal_deflate(gzip) != COMP_OK)
            abort();
        compressed->size += BLOCK_BYTES - gzip->avail_out;
    } while (is_last ? gzip->internal_state.state != ZSTATE_END : gzip->avail_in > 0);
    compressed->data[compressed->size] = 0;
    buffer_truncate(&writer->lines, 0);
}

static bool store_part(struct part_writer *writer, struct error *error)
{
    struct target *target = writer->target;

    compress_lines(writer, true);

    /* A gzip file ends with the CRC-32 of its text, and that text's size. */
    const uint8_t *crc = (uint8_t *)writer->compressed.data + writer->compressed.size - 8;
    AUTO_FREE char *stem =
        xasprintf("%s-%05" PRId64 "-%02x%02x%02x%02x", part_name_of(writer->seq).text,
                  writer->written.parts, crc[3], crc[2], crc[1], crc[0]);
    AUTO_FREE char *key_path = xasprintf("%s/%s.keys", writer->key_folder, stem);
    AUTO_FREE char *part_path = xasprintf("%s/%s" PART_SUFFIX, writer->part_folder, stem);

    if (!target->put(target, key_path, &writer->keys, error) ||
        !target->put(target, part_path, &writer->compressed, error))
        return false;
    if (!writer->written.parts++)
        snprintf(writer->written.first.text, sizeof writer->written.first.text, "%s" PART_SUFFIX,
                 stem);
    begin_part(writer);
    return true;
}

struct part_writer *part_writer_new(struct target *target, const char *part_folder,
                                    const char *key_folder, int64_t seq)
{
    struct part_writer *writer = xcalloc(1, sizeof *writer);

    writer->target = target;
    writer->part_folder = part_folder;
    writer->key_folder = key_folder;
    writer->seq = seq;
    /* Growing would copy it. Pages that stay unused cost nothing. */
    buffer_reserve(&writer->compressed, PART_BYTES + 2 * BLOCK_BYTES);
    begin_part(writer);
    return writer;
}

void part_writer_free(struct part_writer *writer)
{
    if (!writer)
        return;
    buffer_free(&writer->lines);
    buffer_free(&writer->compressed);
    buffer_free(&writer->keys);
    free(writer);
}

bool part_writer_add(struct part_writer *writer, const char *key, const char *data, int64_t seq,
                     struct error *error)
{
    if (!add_open_object(&writer->lines, key, data ?: "{}", error))
        return false;
    buffer_printf(&writer->lines, ",\"_seq\":%" PRId64 ",\"_deleted\":%s}\n", seq,
                  data ? "false" : "true");
    buffer_add_text(&writer->keys, key);
    buffer_add_char(&writer->keys, '\n');
    writer->written.lines++;
    if (writer->lines.size >= BLOCK_BYTES)
        compress_lines(writer, false);
    return (writer->compressed.size < PART_BYTES && writer->keys.size < KEY_BYTES) ||
           store_part(writer, error);
}

bool part_writer_finish(struct part_writer *writer, bool needs_a_part,
                        struct parts_written *written, struct error *error)
{
    bool has_more = writer->keys.size || (needs_a_part && !writer->written.parts);
    bool ok = !has_more || store_part(writer, error);

    *written = writer->written;
    return ok;
}
