/*
 * Scrubbing: removing newly excluded fields from stored rows. A reload is not enough, since it does
 * not reach rows that the source no longer lists.
 */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "connectors/sheets/cell.h"
#include "engine/filter.h"

#include <inttypes.h>
#include <string.h>

enum { ROWS_IN_A_READ = 2000 };

struct scrubbing {
    struct sheets *sheets;
    const struct stream *stream;
    struct record *changed; /* owned, with their strings */
    size_t count;
    bool needs_reload;
};

/* Copies the members, except truncated JSON, which no filter can parse. */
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
        sheets_forget_stream(scrubbing->sheets, scrubbing->stream->name);
    for (size_t i = 0; i < scrubbing->count; i++) {
        records[part.record_count++] = &scrubbing->changed[i];
        bytes += scrubbing->changed[i].size;
        if (bytes < SHEETS_BATCH_BYTES && i + 1 < scrubbing->count)
            continue;
        if (!sheets_write(scrubbing->sheets, &batch, error))
            return false;
        part.record_count = bytes = 0;
    }
    return true;
}

/* `keys` has arrays of ids, by account. */
static bool scrub_rows(struct sheets *sheets, const struct stream *stream, json_t *keys,
                       struct error *error)
{
    AUTO_FREE struct record *changed =
        xcalloc((size_t)ROWS_IN_A_READ * READ_ATTEMPTS, sizeof *changed);
    struct scrubbing scrubbing = {.sheets = sheets, .stream = stream, .changed = changed};
    bool ok = sheets_read_cells(sheets, stream, keys, cell_add_exact_member, filter_row, &scrubbing,
                                error) &&
              write_changed(&scrubbing, error);

    for (const struct record *record = changed; record < changed + scrubbing.count; record++) {
        free((char *)record->account_id);
        free((char *)record->id);
        free((char *)record->parent_id);
        free((char *)record->data);
    }
    return ok;
}

/* Splits the tab's keys into runs of neighbouring rows, so that one range can read each run. */
static json_t *divide_rows(const struct tab *tab)
{
    json_t *parts = json_array();

    for (size_t at = 0; at < tab->end; at += ROWS_IN_A_READ)
        json_array_append_new(parts, json_object());
    for (const struct row *row = tab->rows; row < tab->rows + tab->count; row++) {
        json_t *keys = json_array_get(parts, row->at / ROWS_IN_A_READ);

        if (!json_object_get(keys, row->account_id))
            json_object_set_new(keys, row->account_id, json_array());
        if (!row->to_delete)
            json_array_append_new(json_object_get(keys, row->account_id), json_string(row->id));
    }
    return parts;
}

bool sheets_scrub(struct sheets *sheets, struct error *error)
{
    const struct catalog *catalog = sheets->request->catalog;
    bool has_scrubbed = false;

    for (const struct stream *stream = catalog->streams; stream < catalog->streams + catalog->count;
         stream++) {
        if (sheets_is_scrubbed(sheets, stream))
            continue;

        const struct tab *tab = sheets_load_keys(sheets, stream, error);
        AUTO_JSON json_t *parts = tab ? divide_rows(tab) : NULL;

        if (!tab)
            return false;
        for (size_t i = 0; i < json_array_size(parts); i++)
            if (!scrub_rows(sheets, stream, json_array_get(parts, i), error))
                return false;
        sheets_note_scrubbed(sheets, stream);
        has_scrubbed = true;
    }
    return !has_scrubbed || sheets_commit_state(sheets, error);
}
