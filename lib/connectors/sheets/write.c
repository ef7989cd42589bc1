/* Applying a batch, by the rules in destination.h. */
#include "connectors/sheets/private.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>
#include <sys/param.h>

struct writing {
    struct sheets *sheets;
    const struct batch *batch;
    const json_t *fields, *digests, *refused; /* of the state, before the first attempt */
};

static bool changes_rows(const struct batch_stream *part)
{
    return part->record_count || part->delete_count || part->set_count;
}

/* The stamps of a part's sets, by account and parent. */
static json_t *index_sets(const struct batch_stream *part)
{
    json_t *sets = json_object();

    for (size_t i = 0; i < part->set_count; i++)
        json_object_set_new(json_child(sets, part->sets[i]->account_id), part->sets[i]->parent_id,
                            json_integer(part->sets[i]->stamp));
    return sets;
}

static bool is_dropped_by_set(const json_t *sets, const struct row *row, int64_t ceiling)
{
    const struct record *record = row->record;
    const char *parent = record ? record->parent_id : row->parent_id;

    return parent && (record ? record->stamp : stamp_under(ceiling, row->stamp)) <
                         json_int_or(json_object_get(sets, row->account_id), parent, INT64_MIN);
}

/* A part that only adds rows, as in a first load, does not need the other rows' positions. */
static bool needs_positions(const struct tab *tab, const struct batch_stream *part, int64_t ceiling)
{
    AUTO_JSON json_t *sets = index_sets(part);

    for (size_t i = 0; i < part->record_count; i++)
        if (tab_find(tab, part->records[i]->account_id, part->records[i]->id))
            return true;
    for (size_t i = 0; i < tab->count; i++)
        if (tab->rows[i].to_delete || is_dropped_by_set(sets, &tab->rows[i], ceiling))
            return true;
    return part->delete_count;
}

static void raise_stamp(struct metadata *metadata, struct metadata_key key, int64_t stamp,
                        int64_t ceiling)
{
    if (stamp > stamp_under(ceiling, metadata_stamp(metadata, key)))
        metadata_put(metadata, (struct metadata_entry){key, stamp, ""});
}

static struct metadata_key tombstone_of(const struct record *record)
{
    return (struct metadata_key){METADATA_TOMBSTONE, record->stream->name, record->account_id,
                                 record->id};
}

static bool is_superseded(const struct metadata *metadata, const struct record *record,
                          const struct row *row, int64_t ceiling)
{
    struct metadata_key set = {METADATA_SET, record->stream->name, record->account_id,
                               record->parent_id};

    return (row && stamp_under(ceiling, row->stamp) > record->stamp) ||
           stamp_under(ceiling, metadata_stamp(metadata, tombstone_of(record))) >= record->stamp ||
           (record->parent_id &&
            stamp_under(ceiling, metadata_stamp(metadata, set)) > record->stamp);
}

/* A field that the catalog lacks gets a column too, since no cell holds the whole record. */
static void prepare_record(struct sheets *sheets, struct tab *tab, const struct record *record)
{
    struct slice rest = slice_inside((struct slice){record->data, record->size}), key, value;

    while (slice_next_member(&rest, &key, &value)) {
        AUTO_FREE char *name = tab_column_name(key);

        if (!json_object_get(tab->fields, name) && !tab_is_key(name))
            json_object_set_new(tab->fields, name, json_true());
        if (cell_would_cut(value))
            sink_log(sheets->request->sink, LOG_WARN,
                     "stream \"%s\": the field \"%s\" of %s is cut, since a cell holds at most "
                     "50,000 characters",
                     tab->name, name, record->id);
    }
    json_object_set_new(sheets_owner_state(sheets, "accounts"), record->account_id, json_true());
    metadata_remove(&sheets->metadata, tombstone_of(record));
    sheets_settle(sheets, record);
}

static void plan_deletes(struct sheets *sheets, struct tab *tab, const struct batch_stream *part,
                         int64_t ceiling)
{
    AUTO_JSON json_t *sets = index_sets(part);

    for (size_t i = 0; i < part->delete_count; i++) {
        const struct record *record = part->deletes[i];
        struct row *row = tab_find(tab, record->account_id, record->id);

        sheets_settle(sheets, record);
        if (row && stamp_under(ceiling, row->stamp) > record->stamp)
            continue;
        if (row)
            row->to_delete = true;
        if (strlen(record->id) <= KEY_BYTES)
            raise_stamp(&sheets->metadata, tombstone_of(record), record->stamp, ceiling);
    }
    for (size_t i = 0; i < tab->count; i++)
        tab->rows[i].to_delete |= is_dropped_by_set(sets, &tab->rows[i], ceiling);
}

/*
 * Warns if someone has deleted rows. Fails if all are gone, so that the next run reloads the tab.
 */
static bool check_rows_are_there(const struct writing *writing, const struct tab *tab,
                                 struct error *error)
{
    int64_t digest = tab_digest(tab, NULL, 0);

    if (digest == json_int_or(writing->digests, tab->name, digest))
        return true;
    if (sheets_suspects_emptied(writing->sheets, tab))
        return error_set(error, ERROR_TRANSIENT, "table_dropped",
                         "the tab \"%s\" was emptied during the run", tab->name);
    sink_log(writing->sheets->request->sink, LOG_WARN,
             "the tab \"%s\" does not have the rows that syncd left in it; to restore them, "
             "run: syncctl pipeline verify %s --repair",
             tab->name, writing->sheets->request->owner.pipeline_id);
    return true;
}

static void plan_rows(const struct writing *writing, const struct batch_stream *part)
{
    struct sheets *sheets = writing->sheets;
    struct tab *tab = &sheets->tabs[part->stream->index];
    AUTO_FREE const struct record **added = xcalloc(part->record_count, sizeof *added);
    int64_t ceiling = writing->batch->ceiling;
    size_t count = 0;

    for (size_t i = 0; i < part->set_count; i++) {
        const struct child_set *set = part->sets[i];

        raise_stamp(&sheets->metadata,
                    (struct metadata_key){METADATA_SET, tab->name, set->account_id, set->parent_id},
                    set->stamp, ceiling);
    }
    for (size_t i = 0; i < part->record_count; i++) {
        const struct record *record = part->records[i];
        struct row *row = tab_find(tab, record->account_id, record->id);

        if (is_superseded(&sheets->metadata, record, row, ceiling) || sheets_refuse(sheets, record))
            continue;
        prepare_record(sheets, tab, record);
        if (row)
            row->record = record;
        else
            added[count++] = record;
    }
    plan_deletes(sheets, tab, part, ceiling);
    for (size_t i = 0; i < tab->count; i++)
        if (tab->rows[i].record || tab->rows[i].to_delete)
            json_object_set_new(sheets_owner_state(sheets, "unchecked"), tab->name, json_true());
    json_object_set_new(sheets_owner_state(sheets, "digests"), tab->name,
                        json_integer(tab_digest(tab, added, count)));
    tab_add_columns(tab, &sheets->spreadsheet);
    tab_save(tab, &sheets->spreadsheet, added, count);
}

/* Stamps are on the source's clock, so the part's lowest stamp serves as the current time. */
static void prune(struct metadata *metadata, const struct batch_stream *part)
{
    int64_t now = INT64_MAX;
    struct metadata_entry entry;

    for (size_t i = 0; i < part->delete_count; i++)
        now = MIN(now, part->deletes[i]->stamp);
    for (size_t i = 0; i < part->set_count; i++)
        now = MIN(now, part->sets[i]->stamp);
    for (size_t at = 0; now > 0 && now < INT64_MAX && metadata_next(metadata, &at, &entry);)
        if ((entry.key.kind == METADATA_TOMBSTONE || entry.key.kind == METADATA_SET) &&
            entry.stamp < now - STAMPS_KEPT && text_equal(entry.key.stream, part->stream->name))
            metadata_remove(metadata, entry.key);
}

static bool load_tabs(const struct writing *writing, struct error *error)
{
    struct sheets *sheets = writing->sheets;
    const struct batch *batch = writing->batch;

    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];
        struct tab *tab = &sheets->tabs[part->stream->index];

        tab->wants_header = changes_rows(part);
        tab->wants_rows = tab->wants_header && (!tab_knows_rows(tab, &sheets->spreadsheet) ||
                                                needs_positions(tab, part, batch->ceiling));
    }
    if (!sheets_load_tabs(sheets, error))
        return false;
    /* tab_knows_rows goes by the sheet's size, which clearing the cells does not change. */
    for (size_t i = 0; i < batch->stream_count; i++) {
        struct tab *tab = &sheets->tabs[batch->streams[i].stream->index];

        tab->wants_rows = changes_rows(&batch->streams[i]) && sheets_suspects_emptied(sheets, tab);
    }
    return sheets_load_tabs(sheets, error);
}

static void plan_checkpoint(struct sheets *sheets, const json_t *changes)
{
    const char *key;
    json_t *state;

    json_object_foreach ((json_t *)changes, key, state) {
        if (!json_is_null(state)) {
            json_object_set_new(sheets_owner_state(sheets, "checkpoint"), key,
                                json_deep_copy(state));
            continue;
        }
        json_object_del(sheets_owner_state(sheets, "checkpoint"), key);
        json_object_del(sheets_owner_state(sheets, "refused"), key);
    }
    json_object_set_new(json_object_get(sheets->state, "owner"), "commits",
                        json_integer(sheets->commits + 1));
}

static bool plan_batch(const struct writing *writing, struct error *error)
{
    struct sheets *sheets = writing->sheets;
    const struct batch *batch = writing->batch;

    if ((batch->stream_count && !metadata_load(&sheets->metadata, &sheets->spreadsheet, error)) ||
        !load_tabs(writing, error))
        return false;
    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];

        prune(&sheets->metadata, part);
        sheets_plan_findings(&sheets->metadata, part);
        if (!changes_rows(part))
            continue;
        if (!check_rows_are_there(writing, &sheets->tabs[part->stream->index], error))
            return false;
        plan_rows(writing, part);
    }
    plan_checkpoint(sheets, batch->checkpoint);
    sheets_save(sheets);
    return true;
}

/* Restores the state first, since a failed attempt did not make the columns that it planned. */
static bool plan_batch_afresh(void *context, struct error *error)
{
    struct writing *writing = context;
    struct sheets *sheets = writing->sheets;

    for (size_t i = 0; i < sheets->request->catalog->count; i++) {
        struct tab *tab = &sheets->tabs[i];

        json_object_clear(tab->fields);
        json_object_update(tab->fields, json_object_get(writing->fields, tab->name));
    }
    json_object_update_new(json_object_get(sheets->state, "owner"),
                           json_pack("{so so}", "digests", json_deep_copy(writing->digests),
                                     "refused", json_deep_copy(writing->refused)));
    return plan_batch(writing, error);
}

bool sheets_write(void *handle, const struct batch *batch, struct error *error)
{
    struct sheets *sheets = handle;
    AUTO_JSON json_t *fields = json_deep_copy(json_object_get(sheets->state, "fields"));
    AUTO_JSON json_t *digests = json_copy(sheets_owner_state(sheets, "digests"));
    AUTO_JSON json_t *refused = json_deep_copy(sheets_owner_state(sheets, "refused"));
    struct writing writing = {sheets, batch, fields, digests, refused};

    if (!(batch->stream_count ? spreadsheet_commit : spreadsheet_commit_state)(
            &sheets->spreadsheet, plan_batch_afresh, &writing, error))
        return sheets_explain_fence(sheets, error);
    sheets->commits++;
    sheets->has_unsaved_check = false;
    sheets_report_commits(sheets, true);
    return sheets_check_positions(sheets, error);
}

bool sheets_finish(void *handle, struct error *error)
{
    struct sheets *sheets = handle;

    return !sheets->has_unsaved_check || sheets_commit_state(sheets, error);
}

static bool plan_clearing(void *context, struct error *error)
{
    struct sheets *sheets = context;

    if (!metadata_load(&sheets->metadata, &sheets->spreadsheet, error))
        return false;
    metadata_clear_marks(&sheets->metadata);
    sheets_save(sheets);
    return true;
}

bool sheets_clear_marks(void *handle, struct error *error)
{
    return spreadsheet_commit(&((struct sheets *)handle)->spreadsheet, plan_clearing, handle,
                              error) ||
           sheets_explain_fence(handle, error);
}
