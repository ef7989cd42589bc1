#include "connectors/sheets/spreadsheet.h"

#include "common/json.h"
#include "common/text.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>

#define REVISION_PREFIX "syncd_revision_"

enum { PATH_BYTES = 7000, REPLANS = 2 };

static void clear_sheets(struct spreadsheet *spreadsheet)
{
    for (struct sheet *sheet; (sheet = SLIST_FIRST(&spreadsheet->sheets));) {
        SLIST_REMOVE_HEAD(&spreadsheet->sheets, link);
        free(sheet->title);
        free(sheet);
    }
    free(spreadsheet->revision);
    free(spreadsheet->revision_id);
    spreadsheet->revision = spreadsheet->revision_id = NULL;
}

void spreadsheet_release(struct spreadsheet *spreadsheet)
{
    clear_sheets(spreadsheet);
    google_free(spreadsheet->google);
    buffer_free(&spreadsheet->edits);
    free(spreadsheet->id);
    free(spreadsheet->own_revision);
}

static json_t *sheet_properties(const char *title, bool hidden)
{
    return json_pack("{ss sb s{si si si}}", "title", title, "hidden", hidden, "gridProperties",
                     "rowCount", hidden ? 1 : 2, "columnCount", 1, "frozenRowCount", !hidden);
}

bool spreadsheet_create(struct spreadsheet *spreadsheet, const char *title, const char *sheet,
                        struct error *error)
{
    AUTO_JSON json_t *request = json_pack("{s{ss} s[{so}]}", "properties", "title", title, "sheets",
                                          "properties", sheet_properties(sheet, false));
    AUTO_FREE char *body = json_compact(request);
    AUTO_BUFFER struct buffer answer = {0};

    if (!google_await_write(spreadsheet->google, error))
        return false;
    if (google_post_once(spreadsheet->google, "?fields=spreadsheetId", body, &answer, error)) {
        spreadsheet->id =
            slice_text(slice_get((struct slice){answer.data, answer.size}, "spreadsheetId"));
        if (spreadsheet->id)
            return true;
        error_set(error, ERROR_TRANSIENT, GOOGLE_IN_DOUBT, "Google's answer has no spreadsheetId");
    }
    if (!text_equal(error->code, GOOGLE_IN_DOUBT))
        return false;
    /* Each retry could leave another spreadsheet behind. */
    error->kind = ERROR_BLOCKED;
    error_prefix(error, "the spreadsheet \"%s\" may or may not have been made", title);
    return error_hint(error,
                      "if it is in Google Drive, give its spreadsheet_id; if not, try again");
}

static struct sheet *add_sheet(struct spreadsheet *spreadsheet, const json_t *properties)
{
    const json_t *grid = json_object_get(properties, "gridProperties");
    struct sheet *sheet = xmalloc(sizeof *sheet);

    *sheet = (struct sheet){.title = xstrdup(json_text_or(properties, "title", "")),
                            .id = json_int_or(properties, "sheetId", 0),
                            .rows = (size_t)json_int_or(grid, "rowCount", 0),
                            .columns = (size_t)json_int_or(grid, "columnCount", 0)};
    SLIST_INSERT_HEAD(&spreadsheet->sheets, sheet, link);
    return sheet;
}

bool spreadsheet_refresh(struct spreadsheet *spreadsheet, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/%s?fields=sheets.properties,namedRanges", spreadsheet->id);
    AUTO_BUFFER struct buffer text = {0};
    json_t *each;
    size_t i;

    if (!google_get(spreadsheet->google, path, &text, error))
        return error_prefix(error, "spreadsheet %s", spreadsheet->id);

    AUTO_JSON json_t *answer = json_parse(text.data, text.size, "Google's answer", error);

    clear_sheets(spreadsheet);
    json_array_foreach (json_object_get(answer, "sheets"), i, each)
        add_sheet(spreadsheet, json_object_get(each, "properties"));
    json_array_foreach (json_object_get(answer, "namedRanges"), i, each)
        if (!spreadsheet->revision &&
            text_starts_with(json_text_or(each, "name", ""), REVISION_PREFIX)) {
            spreadsheet->revision = xstrdup(json_text(each, "name"));
            spreadsheet->revision_id = xstrdup(json_text_or(each, "namedRangeId", ""));
        }
    return !SLIST_EMPTY(&spreadsheet->sheets) ||
           error_set(error, ERROR_TRANSIENT, GOOGLE_IN_DOUBT, "Google's answer lists no sheets");
}

struct sheet *spreadsheet_find(const struct spreadsheet *spreadsheet, const char *title)
{
    struct sheet *sheet;

    SLIST_FOREACH (sheet, &spreadsheet->sheets, link)
        if (strcasecmp(sheet->title, title) == 0)
            break;
    return sheet;
}

void spreadsheet_add_range(json_t *ranges, const char *title, const char *cells)
{
    AUTO_BUFFER struct buffer quoted = {0};

    for (; *title; title++)
        buffer_add(&quoted, *title == '\'' ? "''" : title, *title == '\'' ? 2 : 1);
    json_array_append_new(ranges, json_sprintf("'%s'!%s", buffer_text(&quoted), cells));
}

bool spreadsheet_read(struct spreadsheet *spreadsheet, const json_t *ranges, range_visitor *visit,
                      void *context, struct error *error)
{
    for (size_t asked = 0, seen = 0; asked < json_array_size(ranges);) {
        AUTO_BUFFER struct buffer path = {0};
        AUTO_BUFFER struct buffer answer = {0};

        buffer_printf(&path, "/%s/values:batchGet?valueRenderOption=UNFORMATTED_VALUE",
                      spreadsheet->id);
        while (asked < json_array_size(ranges) && path.size < PATH_BYTES) {
            const char *range = json_string_value(json_array_get(ranges, asked++));
            char *escaped = must_allocate(curl_easy_escape(NULL, range, 0));

            buffer_printf(&path, "&ranges=%s", escaped);
            curl_free(escaped);
        }
        if (!google_get(spreadsheet->google, path.data, &answer, error)) {
            /* Google refuses a range whose sheet has gone or shrunk since the refresh. */
            error->kind = text_equal(error->code, GOOGLE_REFUSED) ? ERROR_TRANSIENT : error->kind;
            return false;
        }

        struct slice whole = {answer.data, answer.size}, range;
        struct slice rest = slice_inside(slice_get(whole, "valueRanges"));

        while (seen < asked && slice_next(&rest, &range))
            visit(context, seen++, slice_inside(slice_get(range, "values")));
        if (seen < asked)
            return error_set(error, ERROR_TRANSIENT, GOOGLE_IN_DOUBT, "Google left out a range");
    }
    return true;
}

/* Consumes `details`. */
static void add_edit(struct spreadsheet *spreadsheet, const char *kind, json_t *details)
{
    AUTO_FREE char *text = json_compact(details);

    buffer_printf(&spreadsheet->edits, "{\"%s\":%s},", kind, text);
    json_decref(details);
}

static bool has_id(const struct spreadsheet *spreadsheet, int64_t id)
{
    const struct sheet *sheet;

    SLIST_FOREACH (sheet, &spreadsheet->sheets, link)
        if (sheet->id == id)
            return true;
    return false;
}

struct sheet *spreadsheet_ensure(struct spreadsheet *spreadsheet, const char *title, bool hidden)
{
    struct sheet *sheet = spreadsheet_find(spreadsheet, title);
    int64_t id = 1;

    if (sheet)
        return sheet;
    while (has_id(spreadsheet, id))
        id++;

    json_t *properties = sheet_properties(title, hidden);

    json_object_set_new(properties, "sheetId", json_integer(id));
    sheet = add_sheet(spreadsheet, properties);
    add_edit(spreadsheet, "addSheet", json_pack("{so}", "properties", properties));
    return sheet;
}

static void extend(struct spreadsheet *spreadsheet, int64_t id, const char *dimension, size_t *size,
                   size_t to)
{
    if (to <= *size)
        return;
    add_edit(spreadsheet, "appendDimension",
             json_pack("{sI ss sI}", "sheetId", (json_int_t)id, "dimension", dimension, "length",
                       (json_int_t)(to - *size)));
    *size = to;
}

void spreadsheet_grow(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t rows,
                      size_t columns)
{
    extend(spreadsheet, sheet->id, "COLUMNS", &sheet->columns, columns);
    extend(spreadsheet, sheet->id, "ROWS", &sheet->rows, rows);
}

static json_t *span(const struct sheet *sheet, const char *dimension, size_t at, size_t count)
{
    return json_pack("{sI ss sI sI}", "sheetId", (json_int_t)sheet->id, "dimension", dimension,
                     "startIndex", (json_int_t)at, "endIndex", (json_int_t)at + (json_int_t)count);
}

void spreadsheet_insert_rows(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                             size_t count)
{
    /* New rows look like the row above them, unless that is the header. */
    add_edit(spreadsheet, "insertDimension",
             json_pack("{so sb}", "range", span(sheet, "ROWS", at, count), "inheritFromBefore",
                       at > 1 || at == sheet->rows));
    sheet->rows += count;
}

void spreadsheet_insert_columns(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                                size_t count)
{
    add_edit(spreadsheet, "insertDimension",
             json_pack("{so sb}", "range", span(sheet, "COLUMNS", at, count), "inheritFromBefore",
                       false));
    sheet->columns += count;
}

void spreadsheet_delete_rows(struct spreadsheet *spreadsheet, struct sheet *sheet, size_t at,
                             size_t count)
{
    /* Google refuses to delete the last row that is not frozen. */
    spreadsheet_grow(spreadsheet, sheet, at + count + 1, 0);
    add_edit(spreadsheet, "deleteDimension",
             json_pack("{so}", "range", span(sheet, "ROWS", at, count)));
    sheet->rows -= count;
}

void spreadsheet_put(struct spreadsheet *spreadsheet, const struct sheet *sheet, struct area area,
                     cell_maker *make, void *context)
{
    struct buffer *to = &spreadsheet->edits;

    buffer_printf(
        to,
        "{\"updateCells\":{\"fields\":\"userEnteredValue\",\"start\":{\"sheetId\":%" PRId64
        ",\"rowIndex\":%zu,\"columnIndex\":%zu},\"rows\":[",
        sheet->id, area.row, area.column);
    for (size_t row = 0; row < area.rows; row++) {
        buffer_add_text(to, row ? ",{\"values\":[" : "{\"values\":[");
        for (size_t column = 0; column < area.columns; column++) {
            if (column)
                buffer_add_char(to, ',');
            make(context, area.row + row, area.column + column, to);
        }
        buffer_add_text(to, "]}");
    }
    buffer_add_text(to, "]}},");
}

/* Google's limit on cells has changed before, so go by its refusal and not by a constant. */
static bool is_over_cell_limit(const struct error *error)
{
    return text_equal(error->code, GOOGLE_REFUSED) &&
           strstr(error->message, "above the limit of") && strstr(error->message, " cells");
}

static bool explain_full(const struct spreadsheet *spreadsheet, struct error *error)
{
    const struct sheet *sheet, *largest = SLIST_FIRST(&spreadsheet->sheets);
    size_t cells = 0;

    SLIST_FOREACH (sheet, &spreadsheet->sheets, link) {
        cells += sheet->rows * sheet->columns;
        if (sheet->rows * sheet->columns > largest->rows * largest->columns)
            largest = sheet;
    }
    text_copy(error->code, sizeof error->code, "spreadsheet_full");
    error_prefix(error, "the spreadsheet would have %s cells, and its largest tab is \"%s\"",
                 count_format((int64_t)cells).text, largest->title);
    return error_hint(error, "delete tabs or columns and leave out their streams or fields, set a "
                             "time_range, or sync to a database");
}

static bool send_edits(struct spreadsheet *spreadsheet, const char *next, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/%s:batchUpdate?fields=spreadsheetId", spreadsheet->id);
    AUTO_BUFFER struct buffer answer = {0};
    json_int_t home = spreadsheet_find(spreadsheet, STATE_SHEET)->id;

    if (spreadsheet->revision) {
        /* This no-op update fails if the range is gone, which the delete alone may not. */
        add_edit(spreadsheet, "updateNamedRange",
                 json_pack("{ss s{ss s{sI}}}", "fields", "range", "namedRange", "namedRangeId",
                           spreadsheet->revision_id, "range", "sheetId", home));
        add_edit(spreadsheet, "deleteNamedRange",
                 json_pack("{ss}", "namedRangeId", spreadsheet->revision_id));
    }
    add_edit(spreadsheet, "addNamedRange",
             json_pack("{s{ss ss s{sI}}}", "namedRange", "name", next, "namedRangeId",
                       next + strlen(REVISION_PREFIX), "range", "sheetId", home));
    buffer_truncate(&spreadsheet->edits, spreadsheet->edits.size - 1);

    AUTO_FREE char *body = xasprintf("{\"requests\":[%s]}", spreadsheet->edits.data);

    return google_call(spreadsheet->google, path, body, &answer, error);
}

bool spreadsheet_fenced(struct error *error)
{
    return error_set(error, ERROR_FENCED, "fenced", "another run has taken over the spreadsheet");
}

static bool commit(struct spreadsheet *spreadsheet, bool refreshes, edit_planner *plan,
                   void *context, struct error *error)
{
    /* All attempts use the same revision, since an earlier attempt may take effect late. */
    AUTO_FREE char *next = xasprintf(REVISION_PREFIX "%08x%08x", arc4random(), arc4random());

    for (int failures = 1, refusals = 0;; failures++, refreshes = true) {
        if (!google_await_write(spreadsheet->google, error) ||
            (refreshes && !spreadsheet_refresh(spreadsheet, error)))
            return false;
        if (text_equal(spreadsheet->revision, next))
            break;
        if (spreadsheet->own_revision &&
            !text_equal(spreadsheet->revision, spreadsheet->own_revision))
            return spreadsheet_fenced(error);
        buffer_truncate(&spreadsheet->edits, 0);
        if (!plan(context, error))
            return false;
        if (!spreadsheet->edits.size)
            return true;
        if (send_edits(spreadsheet, next, error))
            break;
        spreadsheet->failed_commits++;
        if (is_over_cell_limit(error))
            return explain_full(spreadsheet, error);
        /* A refusal may be due to an edit since the refresh, so refresh and plan again. */
        if (text_equal(error->code, GOOGLE_REFUSED)
                ? ++refusals > REPLANS
                : !google_back_off(spreadsheet->google, failures, error))
            return false;
    }
    free(spreadsheet->own_revision);
    free(spreadsheet->revision);
    free(spreadsheet->revision_id);
    spreadsheet->own_revision = xstrdup(next);
    spreadsheet->revision = xstrdup(next);
    spreadsheet->revision_id = xstrdup(next + strlen(REVISION_PREFIX));
    return true;
}

bool spreadsheet_commit(struct spreadsheet *spreadsheet, edit_planner *plan, void *context,
                        struct error *error)
{
    return commit(spreadsheet, true, plan, context, error);
}

bool spreadsheet_commit_state(struct spreadsheet *spreadsheet, edit_planner *plan, void *context,
                              struct error *error)
{
    return commit(spreadsheet, false, plan, context, error);
}
