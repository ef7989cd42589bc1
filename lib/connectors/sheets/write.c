/* Applying a batch, by the rules in destination.h. */
#include "connectors/sheets/copy.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <string.h>
#include <sys/param.h>

struct writing {
    struct copy *copy;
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

static bool is_outlived(const json_t *sets, const struct row *row, int64_t ceiling)
{
    const struct record *record = row->record;
    const char *parent = record ? record->parent_id : row->parent_id;

    return parent && (record ? record->stamp : stamp_under(ceiling, row->stamp)) <
                         json_int_or(json_object_get(sets, row->account_id), parent, INT64_MIN);
}

/* Adding rows, which is all that a first load does, needs no fresh look at where the others are. */
static bool needs_positions(const struct tab *tab, const struct batch_stream *part, int64_t ceiling)
{
    AUTO_JSON json_t *sets = index_sets(part);

    for (size_t i = 0; i < part->record_count; i++)
        if (tab_find(tab, part->records[i]->account_id, part->records[i]->id))
            return true;
    for (size_t i = 0; i < tab->count; i++)
        if (tab->rows[i].doomed || is_outlived(sets, &tab->rows[i], ceiling))
            return true;
    return part->delete_count;
}

static void raise_stamp(struct notes *notes, struct note_key key, int64_t stamp, int64_t ceiling)
{
    if (stamp > stamp_under(ceiling, notes_stamp(notes, key)))
        notes_put(notes, (struct note){key, stamp, ""});
}

static struct note_key tombstone_of(const struct record *record)
{
    return (struct note_key){NOTE_TOMBSTONE, record->stream->name, record->account_id, record->id};
}

static bool is_superseded(const struct notes *notes, const struct record *record,
                          const struct row *row, int64_t ceiling)
{
    struct note_key set = {NOTE_SET, record->stream->name, record->account_id, record->parent_id};

    return (row && stamp_under(ceiling, row->stamp) > record->stamp) ||
           stamp_under(ceiling, notes_stamp(notes, tombstone_of(record))) >= record->stamp ||
           (record->parent_id && stamp_under(ceiling, notes_stamp(notes, set)) > record->stamp);
}

/* A field that the catalog does not know gets a column too, since no cell holds the whole. */
static void admit(struct copy *copy, struct tab *tab, const struct record *record)
{
    struct slice rest = slice_inside((struct slice){record->data, record->size}), key, value;

    while (slice_next_member(&rest, &key, &value)) {
        AUTO_FREE char *name = tab_column_name(key);

        if (!json_object_get(tab->fields, name) && !tab_is_key(name))
            json_object_set_new(tab->fields, name, json_true());
        if (cell_would_cut(value))
            sink_log(copy->request->sink, LOG_WARN,
                     "stream \"%s\": the field \"%s\" of %s is cut, since a cell holds at most "
                     "50,000 characters",
                     tab->name, name, record->id);
    }
    json_object_set_new(copy_owned(copy, "accounts"), record->account_id, json_true());
    notes_remove(&copy->notes, tombstone_of(record));
    copy_settle(copy, record);
}

static void doom_rows(struct copy *copy, struct tab *tab, const struct batch_stream *part,
                      int64_t ceiling)
{
    AUTO_JSON json_t *sets = index_sets(part);

    for (size_t i = 0; i < part->delete_count; i++) {
        const struct record *record = part->deletes[i];
        struct row *row = tab_find(tab, record->account_id, record->id);

        copy_settle(copy, record);
        if (row && stamp_under(ceiling, row->stamp) > record->stamp)
            continue;
        if (row)
            row->doomed = true;
        if (strlen(record->id) <= KEY_BYTES)
            raise_stamp(&copy->notes, tombstone_of(record), record->stamp, ceiling);
    }
    for (size_t i = 0; i < tab->count; i++)
        tab->rows[i].doomed |= is_outlived(sets, &tab->rows[i], ceiling);
}

/* Someone may have deleted rows. If it is all of them, the next takeover loads the tab again. */
static bool check_rows_are_there(const struct writing *writing, const struct tab *tab,
                                 struct error *error)
{
    int64_t digest = tab_digest(tab, NULL, 0);

    if (digest == json_int_or(writing->digests, tab->name, digest))
        return true;
    if (copy_suspects_emptied(writing->copy, tab))
        return error_set(error, ERROR_TRANSIENT, "table_dropped",
                         "the tab \"%s\" was emptied during the run", tab->name);
    sink_log(writing->copy->request->sink, LOG_WARN,
             "the tab \"%s\" does not have the rows that syncd left in it; to restore them, "
             "run: syncctl pipeline verify %s --repair",
             tab->name, writing->copy->request->owner.pipeline_id);
    return true;
}

static void plan_rows(const struct writing *writing, const struct batch_stream *part)
{
    struct copy *copy = writing->copy;
    struct tab *tab = &copy->tabs[part->stream->index];
    AUTO_FREE const struct record **added = xcalloc(part->record_count, sizeof *added);
    int64_t ceiling = writing->batch->ceiling;
    size_t count = 0;

    for (size_t i = 0; i < part->set_count; i++) {
        const struct child_set *set = part->sets[i];

        raise_stamp(&copy->notes,
                    (struct note_key){NOTE_SET, tab->name, set->account_id, set->parent_id},
                    set->stamp, ceiling);
    }
    for (size_t i = 0; i < part->record_count; i++) {
        const struct record *record = part->records[i];
        struct row *row = tab_find(tab, record->account_id, record->id);

        if (is_superseded(&copy->notes, record, row, ceiling) || copy_refuse(copy, record))
            continue;
        admit(copy, tab, record);
        if (row)
            row->record = record;
        else
            added[count++] = record;
    }
    doom_rows(copy, tab, part, ceiling);
    for (size_t i = 0; i < tab->count; i++)
        if (tab->rows[i].record || tab->rows[i].doomed)
            json_object_set_new(copy_owned(copy, "unchecked"), tab->name, json_true());
    json_object_set_new(copy_owned(copy, "digests"), tab->name,
                        json_integer(tab_digest(tab, added, count)));
    tab_add_columns(tab, &copy->book);
    tab_save(tab, &copy->book, added, count);
}

static void plan_marks(struct notes *notes, const struct batch_stream *part)
{
    for (size_t i = 0; i < part->mark_count; i++) {
        const struct mark *mark = part->marks[i];
        struct note_key key = {NOTE_MARK, part->stream->name, mark->account_id, mark->id};

        if (!text_equal(mark->verdict, "same") || notes_stamp(notes, key) == INT64_MIN)
            notes_put(notes, (struct note){key, mark->stamp, mark->verdict});
    }
}

/* Time is the source's, so the batch's lowest stamp stands for now. */
static void prune(struct notes *notes, const struct batch_stream *part)
{
    int64_t now = INT64_MAX;
    struct note note;

    for (size_t i = 0; i < part->delete_count; i++)
        now = MIN(now, part->deletes[i]->stamp);
    for (size_t i = 0; i < part->set_count; i++)
        now = MIN(now, part->sets[i]->stamp);
    for (size_t at = 0; now > 0 && now < INT64_MAX && notes_next(notes, &at, &note);)
        if (note.key.kind != NOTE_MARK && note.stamp < now - STAMPS_KEPT &&
            text_equal(note.key.stream, part->stream->name))
            notes_remove(notes, note.key);
}

static bool load_tabs(const struct writing *writing, struct error *error)
{
    struct copy *copy = writing->copy;
    const struct batch *batch = writing->batch;

    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];
        struct tab *tab = &copy->tabs[part->stream->index];

        tab->wants_header = changes_rows(part);
        tab->wants_rows = tab->wants_header && (!tab_knows_rows(tab, &copy->book) ||
                                                needs_positions(tab, part, batch->ceiling));
    }
    if (!copy_load_tabs(copy, error))
        return false;
    /* Clearing a tab's cells does not change its size, by which its keys are taken to be known. */
    for (size_t i = 0; i < batch->stream_count; i++) {
        struct tab *tab = &copy->tabs[batch->streams[i].stream->index];

        tab->wants_rows = changes_rows(&batch->streams[i]) && copy_suspects_emptied(copy, tab);
    }
    return copy_load_tabs(copy, error);
}

static void plan_checkpoint(struct copy *copy, const json_t *changes)
{
    const char *key;
    json_t *state;

    json_object_foreach ((json_t *)changes, key, state) {
        if (!json_is_null(state)) {
            json_object_set_new(copy_owned(copy, "checkpoint"), key, json_deep_copy(state));
            continue;
        }
        json_object_del(copy_owned(copy, "checkpoint"), key);
        json_object_del(copy_owned(copy, "refused"), key);
    }
    json_object_set_new(json_object_get(copy->state, "owner"), "commits",
                        json_integer(copy->commits + 1));
}

static bool plan_batch(const struct writing *writing, struct error *error)
{
    struct copy *copy = writing->copy;
    const struct batch *batch = writing->batch;

    if ((batch->stream_count && !notes_load(&copy->notes, &copy->book, error)) ||
        !load_tabs(writing, error))
        return false;
    for (size_t i = 0; i < batch->stream_count; i++) {
        const struct batch_stream *part = &batch->streams[i];

        prune(&copy->notes, part);
        plan_marks(&copy->notes, part);
        if (!changes_rows(part))
            continue;
        if (!check_rows_are_there(writing, &copy->tabs[part->stream->index], error))
            return false;
        plan_rows(writing, part);
    }
    plan_checkpoint(copy, batch->checkpoint);
    copy_save(copy);
    return true;
}

/* An attempt that failed has not made the columns that it planned. */
static bool plan_batch_afresh(void *context, struct error *error)
{
    struct writing *writing = context;
    struct copy *copy = writing->copy;

    for (size_t i = 0; i < copy->request->catalog->count; i++) {
        struct tab *tab = &copy->tabs[i];

        json_object_clear(tab->fields);
        json_object_update(tab->fields, json_object_get(writing->fields, tab->name));
    }
    json_object_update_new(json_object_get(copy->state, "owner"),
                           json_pack("{so so}", "digests", json_deep_copy(writing->digests),
                                     "refused", json_deep_copy(writing->refused)));
    return plan_batch(writing, error);
}

/*
 * The API addresses rows by position alone, so a sort just before a commit makes it hit other rows.
 * That shows in the keys, and the stream is then loaded again.
 */
static bool check_aim(struct copy *copy, struct error *error)
{
    size_t count = copy->request->catalog->count;
    const char *missed = NULL;

    for (size_t i = 0; i < count; i++)
        copy->tabs[i].wants_rows = copy_is_unchecked(copy, &copy->tabs[i]);
    if (!copy_load_tabs(copy, error))
        return false;
    for (const struct tab *tab = copy->tabs; tab < copy->tabs + count; tab++) {
        if (!copy_is_unchecked(copy, tab))
            continue;
        copy->has_unsaved_check = true;
        if (!copy_check_keys(copy, tab))
            missed = tab->name;
    }
    if (!missed || !copy_commit_state(copy, error))
        return !missed;
    error_set(error, ERROR_TRANSIENT, "tab_moving",
              "rows of the tab \"%s\" were moved during a write, so the next run loads it again",
              missed);
    return error_hint(error, "sort in a filter view, which moves no rows");
}

bool copy_write(void *handle, const struct batch *batch, struct error *error)
{
    struct copy *copy = handle;
    AUTO_JSON json_t *fields = json_deep_copy(json_object_get(copy->state, "fields"));
    AUTO_JSON json_t *digests = json_copy(copy_owned(copy, "digests"));
    AUTO_JSON json_t *refused = json_deep_copy(copy_owned(copy, "refused"));
    struct writing writing = {copy, batch, fields, digests, refused};

    if (!(batch->stream_count ? book_commit : book_commit_state)(&copy->book, plan_batch_afresh,
                                                                 &writing, error))
        return copy_explain_fence(copy, error);
    copy->commits++;
    copy->has_unsaved_check = false;
    copy_tell_commits(copy, true);
    return check_aim(copy, error);
}

bool copy_finish(void *handle, struct error *error)
{
    struct copy *copy = handle;

    return !copy->has_unsaved_check || copy_commit_state(copy, error);
}

static bool plan_clearing(void *context, struct error *error)
{
    struct copy *copy = context;

    if (!notes_load(&copy->notes, &copy->book, error))
        return false;
    notes_clear_marks(&copy->notes);
    copy_save(copy);
    return true;
}

bool copy_clear_marks(void *handle, struct error *error)
{
    return book_commit(&((struct copy *)handle)->book, plan_clearing, handle, error) ||
           copy_explain_fence(handle, error);
}
