/*
 * Applying a stream's filter to the rows that were stored under another. A reload is not enough,
 * since it does not reach the rows that the source no longer gives.
 */
#include "connectors/sheets/copy.h"

#include "common/json.h"
#include "connectors/sheets/cell.h"
#include "engine/filter.h"

#include <inttypes.h>
#include <string.h>

enum { ROWS_IN_A_READ = 2000 };

struct scrubbing {
    struct copy *copy;
    const struct stream *stream;
    struct record *changed; /* it owns their texts */
    size_t count;
    bool needs_reload;
};

static json_t *digest_of(const struct stream *stream)
{
    return json_sprintf("%016" PRIx64, filter_digest(stream->filter));
}

bool copy_is_scrubbed(const struct copy *copy, const struct stream *stream)
{
    AUTO_JSON json_t *digest = digest_of(stream);

    return json_equal(digest,
                      json_object_get(json_object_get(copy->state, "filters"), stream->name));
}

void copy_note_scrubbed(struct copy *copy, const struct stream *stream)
{
    json_object_set_new(json_child(copy->state, "filters"), stream->name, digest_of(stream));
    /* A change of the filter loads the stream again, and its rows may fit now. */
    json_object_del(copy_owned(copy, "refused"), stream->name);
}

/* Adds the members, apart from JSON that was cut: no filter can see into that. */
static void add_whole_members(struct scrubbing *scrubbing, struct slice object, struct buffer *to)
{
    struct slice rest = slice_inside(object), key, value;

    while (slice_next_member(&rest, &key, &value)) {
        if (cell_is_cut_json(value)) {
            scrubbing->needs_reload = true;
            continue;
        }
        buffer_add_char(to, ',');
        buffer_add(to, key.data, key.size + 1 + value.size);
    }
}

static void filter_row(void *context, const struct record *row)
{
    struct scrubbing *scrubbing = context;
    AUTO_BUFFER struct buffer filtered = {0};
    struct buffer data = {0};

    if (row->deleted)
        return;
    filter_apply(row->stream->filter, (struct slice){row->data, row->size}, &filtered);
    buffer_printf(&data, "{\"_updated_at\":%" PRId64, row->stamp);

    size_t start = data.size;

    add_whole_members(scrubbing, (struct slice){filtered.data, filtered.size}, &data);
    buffer_add_char(&data, '}');
    if (row->size <= 2 || (data.size - start == row->size &&
                           !memcmp(data.data + start + 1, row->data + 1, row->size - 1))) {
        buffer_free(&data);
        return;
    }
    scrubbing->changed[scrubbing->count++] = (struct record){
        .stream = row->stream,
        .account_id = xstrdup(row->account_id),
        .id = xstrdup(row->id),
        .parent_id = xstrdup(row->parent_id),
        .stamp = row->stamp,
        .data = data.data,
        .size = data.size,
    };
}

static bool write_changed(const struct scrubbing *scrubbing, struct error *error)
{
    AUTO_FREE const struct record **records = xcalloc(scrubbing->count, sizeof *records);
    AUTO_JSON json_t *checkpoint = json_object();
    struct batch_stream part = {.stream = scrubbing->stream, .records = records};
    struct batch batch = {.streams = &part, .stream_count = 1, .checkpoint = checkpoint};
    size_t bytes = 0;

    if (scrubbing->needs_reload)
        copy_forget_stream(scrubbing->copy, scrubbing->stream->name);
    for (size_t i = 0; i < scrubbing->count; i++) {
        records[part.record_count++] = &scrubbing->changed[i];
        bytes += scrubbing->changed[i].size;
        if (bytes < SHEETS_BATCH_BYTES && i + 1 < scrubbing->count)
            continue;
        if (!copy_write(scrubbing->copy, &batch, error))
            return false;
        part.record_count = bytes = 0;
    }
    return true;
}

/* `keys` has arrays of ids, by account. */
static bool scrub_rows(struct copy *copy, const struct stream *stream, json_t *keys,
                       struct error *error)
{
    AUTO_FREE struct record *changed =
        xcalloc((size_t)ROWS_IN_A_READ * READ_ATTEMPTS, sizeof *changed);
    struct scrubbing scrubbing = {.copy = copy, .stream = stream, .changed = changed};
    bool ok =
        copy_read_cells(copy, stream, keys, cell_add_exact_member, filter_row, &scrubbing, error) &&
        write_changed(&scrubbing, error);

    for (const struct record *record = changed; record < changed + scrubbing.count; record++) {
        free((char *)record->account_id);
        free((char *)record->id);
        free((char *)record->parent_id);
        free((char *)record->data);
    }
    return ok;
}

/* An array of `keys`, each of neighbouring rows, so that one range holds them. */
static json_t *divide_rows(const struct tab *tab)
{
    json_t *parts = json_array();

    for (size_t at = 0; at < tab->end; at += ROWS_IN_A_READ)
        json_array_append_new(parts, json_object());
    for (const struct row *row = tab->rows; row < tab->rows + tab->count; row++) {
        json_t *keys = json_array_get(parts, row->at / ROWS_IN_A_READ);

        if (!json_object_get(keys, row->account_id))
            json_object_set_new(keys, row->account_id, json_array());
        if (!row->doomed)
            json_array_append_new(json_object_get(keys, row->account_id), json_string(row->id));
    }
    return parts;
}

bool copy_scrub(struct copy *copy, struct error *error)
{
    const struct catalog *catalog = copy->request->catalog;
    bool has_scrubbed = false;

    for (const struct stream *stream = catalog->streams; stream < catalog->streams + catalog->count;
         stream++) {
        if (copy_is_scrubbed(copy, stream))
            continue;

        const struct tab *tab = copy_load_keys(copy, stream, error);
        AUTO_JSON json_t *parts = tab ? divide_rows(tab) : NULL;

        if (!tab)
            return false;
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!scrub_rows(copy, stream, json_array_get(parts, i), error))
                return false;
        copy_note_scrubbed(copy, stream);
        has_scrubbed = true;
    }
    return !has_scrubbed || copy_commit_state(copy, error);
}
