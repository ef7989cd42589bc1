/* The handle, and the state that syncd keeps in the spreadsheet's hidden sheet. */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/cell.h"
#include "engine/filter.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { STATE_VERSION = 1 };

struct sheets *sheets_new(const struct destination_request *request)
{
    struct sheets *sheets = xmalloc(sizeof *sheets);

    *sheets = (struct sheets){
        .request = request,
        .spreadsheet = {.google = google_new(request->config, request->queue),
                        .id = xstrdup(json_text(request->config, "spreadsheet_id"))},
        .tabs = xcalloc(request->catalog->count, sizeof *sheets->tabs),
        .forgotten = json_object(),
    };
    for (size_t i = 0; i < request->catalog->count; i++)
        sheets->tabs[i].name = request->catalog->streams[i].name;
    return sheets;
}

void sheets_free(void *handle)
{
    struct sheets *sheets = handle;

    if (!sheets)
        return;
    for (size_t i = 0; i < sheets->request->catalog->count; i++)
        tab_release(&sheets->tabs[i]);
    free(sheets->tabs);
    metadata_release(&sheets->metadata);
    spreadsheet_release(&sheets->spreadsheet);
    json_decref(sheets->state);
    json_decref(sheets->forgotten);
    free(sheets);
}

json_t *sheets_owner_state(const struct sheets *sheets, const char *key)
{
    return json_child(json_child(sheets->state, "owner"), key);
}

/* Each cell's text starts with "|", so that Google never sees a leading quote or "=". */
static void take_pieces(void *context, size_t index, struct slice rows)
{
    (void)index;
    for (struct slice row; slice_next(&rows, &row);) {
        AUTO_FREE char *piece = cell_text(slice_inside(row));

        buffer_add_text(context, piece + (*piece != 0));
    }
}

static void make_piece(void *context, size_t row, size_t column, struct buffer *to)
{
    const char *text = context;
    size_t start = MIN(row * CELL_BYTES, strlen(text));
    AUTO_FREE char *piece = xasprintf("|%.*s", CELL_BYTES, text + start);

    (void)column;
    cell_add_text(to, piece);
}

static json_t *read_state(struct sheets *sheets, struct error *error)
{
    AUTO_JSON json_t *ranges = json_array();
    AUTO_BUFFER struct buffer text = {0};

    if (spreadsheet_find(&sheets->spreadsheet, STATE_SHEET))
        spreadsheet_add_range(ranges, STATE_SHEET, "A:A");
    if (!spreadsheet_read(&sheets->spreadsheet, ranges, take_pieces, &text, error))
        return NULL;

    AUTO_JSON json_t *state = text.size ? json_loads(text.data, JSON_ALLOW_NUL, NULL)
                                        : json_pack("{si}", "version", STATE_VERSION);

    if (json_int_or(state, "version", 0) == STATE_VERSION)
        return json_incref(state);
    error_set(error, ERROR_BLOCKED, "bad_checkpoint",
              "the hidden tab " STATE_SHEET " was edited, or written by a newer syncd");
    error_hint(error, "delete that tab, and all streams are loaded again");
    return NULL;
}

bool sheets_load_state(struct sheets *sheets, struct error *error)
{
    json_decref(sheets->state);
    sheets->state = read_state(sheets, error);
    return sheets->state;
}

void sheets_save(struct sheets *sheets)
{
    /* ASCII text can be split between cells at any byte. */
    AUTO_FREE char *text = json_ascii(sheets->state);
    struct sheet *sheet = spreadsheet_ensure(&sheets->spreadsheet, STATE_SHEET, true);

    spreadsheet_grow(&sheets->spreadsheet, sheet, strlen(text) / CELL_BYTES + 1, 1);
    spreadsheet_put(&sheets->spreadsheet, sheet, (struct area){0, sheet->rows, 0, 1}, make_piece,
                    text);
    metadata_save(&sheets->metadata, &sheets->spreadsheet);
}

bool sheets_is_ours(const struct sheets *sheets, const json_t *owner)
{
    return text_equal(json_text(owner, "pipeline_id"), sheets->request->owner.pipeline_id) &&
           text_equal(json_text(owner, "account_id"), sheets->request->owner.account_id);
}

bool sheets_check_writer(const struct sheets *sheets, const json_t *owner, struct error *error)
{
    return owner_check_writer(&sheets->request->owner, json_text(owner, "store_id"), error);
}

bool sheets_explain_fence(struct sheets *sheets, struct error *error)
{
    if (error->kind != ERROR_FENCED)
        return false;

    AUTO_JSON json_t *state = read_state(sheets, error);
    const json_t *owner = json_object_get(state, "owner");

    if (!state || (sheets_is_ours(sheets, owner) && !sheets_check_writer(sheets, owner, error)))
        return false;
    if (!sheets_is_ours(sheets, owner) || json_int_or(owner, "epoch", 0) > sheets->epoch)
        return spreadsheet_fenced(error);
    error_set(error, ERROR_TRANSIENT, "spreadsheet_changed",
              "the spreadsheet was set up again, or restored from its history, during the run");
    return error_hint(error, "the next run resumes from the spreadsheet's checkpoint");
}

static bool plan_saving(void *context, struct error *error)
{
    (void)error;
    sheets_save(context);
    return true;
}

bool sheets_commit_state(struct sheets *sheets, struct error *error)
{
    return spreadsheet_commit(&sheets->spreadsheet, plan_saving, sheets, error) ||
           sheets_explain_fence(sheets, error);
}

/* The destination's id is Google's id for the spreadsheet, whatever the login or base URL. */
void sheets_report_commits(const struct sheets *sheets, bool with_count)
{
    const struct sink *sink = sheets->request->sink;

    if (sheets->request->tells_commits)
        sink->send(sink->context, "commits",
                   json_pack("{so* ss}", "count", with_count ? json_integer(sheets->commits) : NULL,
                             "destination_id", sheets->spreadsheet.id));
}

void checkpoint_forget_stream(json_t *checkpoint, const char *stream)
{
    AUTO_FREE char *prefix = xasprintf("%s.", stream);
    const char *key;
    json_t *state;
    void *next;

    json_object_foreach_safe (checkpoint, next, key, state)
        if (text_equal(key, stream) || text_starts_with(key, prefix))
            json_object_del(checkpoint, key);
}

bool sheets_has_lost_rows(void *handle, const char *stream)
{
    const struct sheets *sheets = handle;

    return json_object_get(sheets->forgotten, stream);
}

bool sheets_was_emptied(void *handle, const char *stream)
{
    return json_object_get(sheets_owner_state(handle, "emptied"), stream);
}

json_t *sheets_read_losses(void *handle)
{
    struct sheets *sheets = handle;

    return json_pack("{ss? so}", "id", sheets->spreadsheet.id, "losses",
                     json_deep_copy(sheets_owner_state(sheets, "emptied")));
}

void sheets_forget_stream(struct sheets *sheets, const char *stream)
{
    json_t *emptied = sheets_owner_state(sheets, "emptied"), *line;
    size_t i;

    json_child(sheets->forgotten, stream);
    if (json_int_or(sheets_owner_state(sheets, "digests"), stream, 0))
        json_object_set_new(emptied, stream,
                            json_integer((int32_t)json_int_or(emptied, stream, 0) + (json_int_t)1));
    checkpoint_forget_stream(sheets_owner_state(sheets, "checkpoint"), stream);
    json_array_foreach (json_at(sheets->state, "owner.parked"), i, line)
        checkpoint_forget_stream(json_object_get(line, "checkpoint"), stream);
    json_object_del(sheets_owner_state(sheets, "digests"), stream);
    json_object_del(sheets_owner_state(sheets, "refused"), stream);
}

static json_t *digest_of(const struct stream *stream)
{
    return json_sprintf("%016" PRIx64, filter_digest(stream->filter));
}

bool sheets_is_scrubbed(const struct sheets *sheets, const struct stream *stream)
{
    AUTO_JSON json_t *digest = digest_of(stream);

    return json_equal(digest,
                      json_object_get(json_object_get(sheets->state, "filters"), stream->name));
}

void sheets_note_scrubbed(struct sheets *sheets, const struct stream *stream)
{
    json_object_set_new(json_child(sheets->state, "filters"), stream->name, digest_of(stream));
    /* A new filter reloads the stream, and the refused rows may fit now. */
    json_object_del(sheets_owner_state(sheets, "refused"), stream->name);
}
