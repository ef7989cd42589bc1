#include "export/stream.h"

#include "export/line_set.h"
#include "export/state.h"

#include <ctype.h>
#include <string.h>

enum {
    /* An idle stream's state follows the feed in such steps, so that looking stays cheap. */
    IDLE_STEP = 10000,
    ROWS_PER_STOP_CHECK = 256,
    MOST_TURNS = 5,
};

struct stream_export {
    struct feed *feed;
    struct target *target;
    struct stop_check stop;
    const char *stream;
    const char *part_folder, *key_folder, *state_path;
    struct stream_result *result;
    struct arena *arena;
    struct export_state state;
    struct feed_position position;

    /* While lines are being written. */
    struct part_writer *writer;
    struct buffer key;
    int64_t visits;
    /* In a snapshot: the earlier key files, and their rows that the table lacks. Or NULL. */
    struct line_set *key_files, *vanished;
};

/* A program's stream can have any name, which must neither leave the target nor hide in it. */
static const char *folder_name(const char *stream, struct arena *arena)
{
    AUTO_BUFFER struct buffer name = {0};

    for (const unsigned char *at = (const unsigned char *)stream; *at; at++)
        if (isalnum(*at) || (name.size && strchr("_-.", *at)))
            buffer_add_char(&name, (char)*at);
        else
            buffer_printf(&name, "~%02x", *at);
    return arena_text(arena, buffer_text(&name));
}

static bool save_state(struct stream_export *export, struct error *error)
{
    return export_state_save(export->target, export->state_path, export->feed, &export->state,
                             error);
}

static bool begin_reading(struct stream_export *export, struct error *error)
{
    struct feed *feed = export->feed;

    return feed->methods->begin(feed, export->stream, export->state.mark_name, export->state.seq,
                                &export->position, error);
}

static bool set_mark(struct stream_export *export, int64_t seq, struct error *error)
{
    return export->feed->methods->set_mark(export->feed, export->state.mark_name, seq, error);
}

static bool count_visit(struct stream_export *export, struct error *error)
{
    return ++export->visits % ROWS_PER_STOP_CHECK || may_go_on(export->stop, error);
}

static bool write_row(void *context, const struct feed_row *row, struct error *error)
{
    struct stream_export *export = context;
    struct buffer *key = &export->key;

    buffer_truncate(key, 0);
    part_add_key(key, row);
    return count_visit(export, error) &&
           (!export->vanished || line_set_exclude(export->vanished, key->data, key->size, error)) &&
           part_writer_add(export->writer, key->data, row->data, row->seq ?: export->position.seq,
                           error);
}

static void begin_parts(struct stream_export *export, int64_t seq)
{
    export->writer = part_writer_new(export->target, export->part_folder, export->key_folder, seq);
}

static bool end_parts(struct stream_export *export, bool is_snapshot, bool ok, struct error *error)
{
    struct parts_written written = {0};

    ok = ok && part_writer_finish(export->writer, is_snapshot, &written, error);
    part_writer_free(export->writer);
    export->writer = NULL;
    export->result->lines += written.lines;
    export->result->parts += written.parts;
    if (is_snapshot)
        export->state.first_part = arena_text(export->arena, written.first.text);
    return ok;
}

/* `*is_done` stays false if the feed has been pruned meanwhile. */
static bool write_changes(struct stream_export *export, bool *is_done, struct error *error)
{
    struct feed *feed = export->feed;
    struct export_state *state = &export->state;
    int64_t through = export->position.seq;

    state->highest = through;
    if (!set_mark(export, through, error) || !save_state(export, error) ||
        !begin_reading(export, error))
        return false;
    if (export_snapshot_reason(state, (struct export_files){0}, &export->position)) {
        feed->methods->end(feed);
        return true;
    }
    begin_parts(export, through);

    bool ok = feed->methods->read_changes(feed, export->stream, state->seq, through, write_row,
                                          export, error);

    feed->methods->end(feed);
    state->seq = through;
    *is_done = true;
    return end_parts(export, false, ok, error) && save_state(export, error);
}

/* A file that another export has just removed is covered by that one's own key files. */
static bool read_key_file(void *context, const char *name, struct error *error)
{
    struct stream_export *export = context;
    AUTO_FREE char *path = xasprintf("%s/%s", export->key_folder, name);
    AUTO_BUFFER struct buffer keys = {0};
    bool is_found;

    if (!is_part_name(name))
        return true;
    if (!may_go_on(export->stop, error) ||
        !export->target->get(export->target, path, &keys, &is_found, error))
        return false;
    if (!export->vanished && !(export->vanished = line_set_new(error)))
        return false;
    for (const char *at = buffer_text(&keys), *end; (end = strchr(at, '\n')); at = end + 1)
        if (!line_set_add(export->vanished, at, (size_t)(end - at), error))
            return false;
    return line_set_add(export->key_files, name, strlen(name), error);
}

/*
 * Only the files from before this are read and then removed. So of two snapshots at once, neither
 * removes the files of the other unless it is the later.
 */
static bool read_earlier_keys(struct stream_export *export, int64_t seq, struct error *error)
{
    export->key_files = line_set_new(error);
    return export->key_files &&
           export->target->list(export->target, export->key_folder, part_name_of(seq).text,
                                read_key_file, export, error);
}

static bool write_deletion(void *context, const char *key, struct error *error)
{
    struct stream_export *export = context;

    return count_visit(export, error) &&
           part_writer_add(export->writer, key, NULL, export->position.seq, error);
}

static bool remove_key_file(void *context, const char *name, struct error *error)
{
    struct stream_export *export = context;
    AUTO_FREE char *path = xasprintf("%s/%s", export->key_folder, name);

    return export->target->remove(export->target, path, error);
}

static bool remove_part(void *context, const char *name, struct error *error)
{
    struct stream_export *export = context;
    AUTO_FREE char *path = xasprintf("%s/%s", export->part_folder, name);

    export->result->parts_removed += is_part_name(name);
    return !is_part_name(name) || export->target->remove(export->target, path, error);
}

/*
 * A snapshot has a line for every row that was ever exported, so it replaces all that is older. A
 * partial one leaves the key files, for the deletions that it has held back. Parts are removed only
 * if they hold redacted data. The next snapshot takes up a removal that is cut short.
 */
static bool remove_what_is_replaced(struct stream_export *export, struct error *error)
{
    int64_t before = export->state.purged_before;

    return (export->state.is_partial ||
            line_set_visit(export->key_files, remove_key_file, export, error)) &&
           (!before || export->target->list(export->target, export->part_folder,
                                            part_name_of(before).text, remove_part, export, error));
}

/* Writes the table, and a deletion for each earlier row that it lacks, as of one `seq`. */
static bool write_table(struct stream_export *export, struct error *error)
{
    struct feed *feed = export->feed;
    struct export_state *state = &export->state;
    const struct feed_position *position = &export->position;

    if (!begin_reading(export, error))
        return false;

    bool is_new = state->highest < 0;
    bool ok = (position->is_covered && position->seq > state->highest) ||
              error_set(error, ERROR_TRANSIENT, "table_dropped", "its table has just changed");

    if (!is_new && (position->redactions != state->redactions ||
                    position->erased_objects != state->erased_objects))
        state->purged_before = position->seq;
    state->seq = -1;
    state->highest = state->snapshot_seq = position->seq;
    state->accounts = position->accounts;
    state->redactions = position->redactions;
    state->erased_objects = position->erased_objects;
    /* While a table is being loaded again, its missing rows are not deleted, only late. */
    state->is_partial = position->is_loading;
    begin_parts(export, position->seq);
    ok = ok && save_state(export, error) &&
         feed->methods->read_rows(feed, export->stream, write_row, export, error);
    feed->methods->end(feed);
    ok = ok && (!export->vanished || state->is_partial ||
                line_set_visit(export->vanished, write_deletion, export, error));
    return end_parts(export, true, ok, error);
}

static bool write_snapshot(struct stream_export *export, struct error *error)
{
    struct export_state *state = &export->state;
    /* Its lines must beat all that are there, also those of a history that a restore has undone. */
    bool must_raise = export->position.seq <= state->highest;
    int64_t least = must_raise ? state->highest + 1 : export->position.seq;
    bool ok = (!must_raise || export->feed->methods->raise_seq(export->feed, least, error)) &&
              read_earlier_keys(export, least, error) && write_table(export, error) &&
              remove_what_is_replaced(export, error) && set_mark(export, state->highest, error);

    line_set_free(export->key_files);
    line_set_free(export->vanished);
    export->key_files = export->vanished = NULL;
    state->seq = state->highest;
    return ok && save_state(export, error);
}

static bool note_part_name(void *is_found, const char *name, struct error *error)
{
    (void)error;
    *(bool *)is_found |= is_part_name(name);
    return true;
}

static bool note_any_name(void *is_found, const char *name, struct error *error)
{
    (void)name, (void)error;
    return *(bool *)is_found = true;
}

static bool load_state(struct stream_export *export, struct error *error)
{
    return export_state_load(export->target, export->state_path, export->feed, &export->state,
                             export->arena, error);
}

/* Their lines could beat ours for ever. Another export saves its state before its first part. */
static bool refuse_unknown_parts(struct stream_export *export, struct error *error)
{
    struct target *target = export->target;
    bool has_parts = false;

    if (!target->list(target, export->part_folder, "\xff", note_any_name, &has_parts, error) ||
        (has_parts && !load_state(export, error)))
        return false;
    if (!has_parts || export->state.highest >= 0)
        return true;
    error_set(error, ERROR_BLOCKED, "foreign_parts", "%s/%s has files that syncd has no record of",
              target->address, export->part_folder);
    return error_hint(error, "export to another folder, or empty this one and what was loaded "
                             "from it");
}

static bool look_at_target(struct stream_export *export, struct export_files *files,
                           struct error *error)
{
    struct target *target = export->target;
    const struct export_state *state = &export->state;
    bool is_found = false;

    if (!load_state(export, error) || (state->highest < 0 && !refuse_unknown_parts(export, error)))
        return false;
    if (state->seq < 0)
        return true;

    AUTO_FREE char *path = xasprintf("%s/%s", export->part_folder, state->first_part);
    bool ok = target->get(target, path, NULL, &is_found, error) &&
              target->list(target, export->key_folder, part_name_of(state->snapshot_seq).text,
                           note_part_name, &files->has_older_keys, error);

    files->lacks_first_part = !is_found;
    return ok;
}

static bool take_turn(struct stream_export *export, bool *is_done, struct error *error)
{
    const struct feed_position *position = &export->position;
    struct export_files files = {0};

    if (!may_go_on(export->stop, error) || !look_at_target(export, &files, error) ||
        !begin_reading(export, error))
        return false;
    export->feed->methods->end(export->feed);
    export->result->is_covered = position->is_covered;
    export->result->is_loading = position->is_loading;

    const char *reason = export_snapshot_reason(&export->state, files, position);

    if (position->is_covered && reason) {
        export->result->snapshot_reason = reason;
        *is_done = true;
        return write_snapshot(export, error);
    }
    *is_done = !position->is_covered ||
               (!position->has_changes && position->seq - export->state.seq < IDLE_STEP);
    return *is_done || write_changes(export, is_done, error);
}

bool export_stream(const struct exporter *exporter, const char *stream,
                   struct stream_result *result, struct error *error)
{
    AUTO_ARENA struct arena arena = {0};
    const char *name = folder_name(stream, &arena);
    struct stream_export export = {
        .feed = exporter->feed,
        .target = exporter->target,
        .stop = exporter->stop,
        .stream = stream,
        .part_folder = name,
        .key_folder = arena_printf(&arena, STATE_FOLDER "/keys/%s", name),
        .state_path = arena_printf(&arena, STATE_FOLDER "/streams/%s.json", name),
        .result = result,
        .arena = &arena,
    };
    bool ok = true, is_done = false;

    *result = (struct stream_result){0};
    for (int turn = 0; ok && !is_done; turn++)
        ok = turn < MOST_TURNS ? take_turn(&export, &is_done, error)
                               : error_set(error, ERROR_TRANSIENT, "feed_unsteady",
                                           "its change feed keeps changing during the export");
    buffer_free(&export.key);
    return ok;
}
