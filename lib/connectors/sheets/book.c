#include "connectors/sheets/book.h"

#include "common/json.h"
#include "common/text.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>

#define REVISION_PREFIX "syncd_revision_"

enum { PATH_BYTES = 7000, REPLANS = 2 };

static void forget_survey(struct book *book)
{
    for (struct sheet *sheet; (sheet = SLIST_FIRST(&book->sheets));) {
        SLIST_REMOVE_HEAD(&book->sheets, link);
        free(sheet->title);
        free(sheet);
    }
    free(book->found);
    free(book->found_id);
    book->found = book->found_id = NULL;
}

void book_release(struct book *book)
{
    forget_survey(book);
    google_free(book->google);
    buffer_free(&book->edits);
    free(book->id);
    free(book->held);
}

static json_t *sheet_properties(const char *title, bool hidden)
{
    return json_pack("{ss sb s{si si si}}", "title", title, "hidden", hidden, "gridProperties",
                     "rowCount", hidden ? 1 : 2, "columnCount", 1, "frozenRowCount", !hidden);
}

bool book_create(struct book *book, const char *title, const char *sheet, struct error *error)
{
    AUTO_JSON json_t *request = json_pack("{s{ss} s[{so}]}", "properties", "title", title, "sheets",
                                          "properties", sheet_properties(sheet, false));
    AUTO_FREE char *body = json_compact(request);
    AUTO_BUFFER struct buffer answer = {0};

    if (!google_await_write(book->google, error))
        return false;
    if (google_post_once(book->google, "?fields=spreadsheetId", body, &answer, error)) {
        book->id = slice_text(slice_get((struct slice){answer.data, answer.size}, "spreadsheetId"));
        if (book->id)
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

static struct sheet *note_sheet(struct book *book, const json_t *properties)
{
    const json_t *grid = json_object_get(properties, "gridProperties");
    struct sheet *sheet = xmalloc(sizeof *sheet);

    *sheet = (struct sheet){.title = xstrdup(json_text_or(properties, "title", "")),
                            .id = json_int_or(properties, "sheetId", 0),
                            .rows = (size_t)json_int_or(grid, "rowCount", 0),
                            .columns = (size_t)json_int_or(grid, "columnCount", 0)};
    SLIST_INSERT_HEAD(&book->sheets, sheet, link);
    return sheet;
}

bool book_survey(struct book *book, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/%s?fields=sheets.properties,namedRanges", book->id);
    AUTO_BUFFER struct buffer text = {0};
    json_t *each;
    size_t i;

    if (!google_get(book->google, path, &text, error))
        return error_prefix(error, "spreadsheet %s", book->id);

    AUTO_JSON json_t *answer = json_parse(text.data, text.size, "Google's answer", error);

    forget_survey(book);
    json_array_foreach (json_object_get(answer, "sheets"), i, each)
        note_sheet(book, json_object_get(each, "properties"));
    json_array_foreach (json_object_get(answer, "namedRanges"), i, each)
        if (!book->found && text_starts_with(json_text_or(each, "name", ""), REVISION_PREFIX)) {
            book->found = xstrdup(json_text(each, "name"));
            book->found_id = xstrdup(json_text_or(each, "namedRangeId", ""));
        }
    return !SLIST_EMPTY(&book->sheets) ||
           error_set(error, ERROR_TRANSIENT, GOOGLE_IN_DOUBT, "Google's answer lists no sheets");
}

struct sheet *book_find(const struct book *book, const char *title)
{
    struct sheet *sheet;

    SLIST_FOREACH (sheet, &book->sheets, link)
        if (strcasecmp(sheet->title, title) == 0)
            break;
    return sheet;
}

void book_add_range(json_t *ranges, const char *title, const char *cells)
{
    AUTO_BUFFER struct buffer quoted = {0};

    for (; *title; title++)
        buffer_add(&quoted, *title == '\'' ? "''" : title, *title == '\'' ? 2 : 1);
    json_array_append_new(ranges, json_sprintf("'%s'!%s", buffer_text(&quoted), cells));
}

bool book_read(struct book *book, const json_t *ranges, range_visitor *visit, void *context,
               struct error *error)
{
    for (size_t asked = 0, seen = 0; asked < json_array_size(ranges);) {
        AUTO_BUFFER struct buffer path = {0};
        AUTO_BUFFER struct buffer answer = {0};

        buffer_printf(&path, "/%s/values:batchGet?valueRenderOption=UNFORMATTED_VALUE", book->id);
        while (asked < json_array_size(ranges) && path.size < PATH_BYTES) {
            const char *range = json_string_value(json_array_get(ranges, asked++));
            char *escaped = must_allocate(curl_easy_escape(NULL, range, 0));

            buffer_printf(&path, "&ranges=%s", escaped);
            curl_free(escaped);
        }
        if (!google_get(book->google, path.data, &answer, error)) {
            /* A range is refused if its sheet has gone or shrunk since the survey. */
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
static void add_edit(struct book *book, const char *kind, json_t *details)
{
    AUTO_FREE char *text = json_compact(details);

    buffer_printf(&book->edits, "{\"%s\":%s},", kind, text);
    json_decref(details);
}

static bool has_id(const struct book *book, int64_t id)
{
    const struct sheet *sheet;

    SLIST_FOREACH (sheet, &book->sheets, link)
        if (sheet->id == id)
            return true;
    return false;
}

struct sheet *book_ensure(struct book *book, const char *title, bool hidden)
{
    struct sheet *sheet = book_find(book, title);
    int64_t id = 1;

    if (sheet)
        return sheet;
    while (has_id(book, id))
        id++;

    json_t *properties = sheet_properties(title, hidden);

    json_object_set_new(properties, "sheetId", json_integer(id));
    sheet = note_sheet(book, properties);
    add_edit(book, "addSheet", json_pack("{so}", "properties", properties));
    return sheet;
}

static void extend(struct book *book, int64_t id, const char *dimension, size_t *size, size_t to)
{
    if (to <= *size)
        return;
    add_edit(book, "appendDimension",
             json_pack("{sI ss sI}", "sheetId", (json_int_t)id, "dimension", dimension, "length",
                       (json_int_t)(to - *size)));
    *size = to;
}

void book_grow(struct book *book, struct sheet *sheet, size_t rows, size_t columns)
{
    extend(book, sheet->id, "COLUMNS", &sheet->columns, columns);
    extend(book, sheet->id, "ROWS", &sheet->rows, rows);
}

static json_t *span(const struct sheet *sheet, const char *dimension, size_t at, size_t count)
{
    return json_pack("{sI ss sI sI}", "sheetId", (json_int_t)sheet->id, "dimension", dimension,
                     "startIndex", (json_int_t)at, "endIndex", (json_int_t)at + (json_int_t)count);
}

void book_insert_rows(struct book *book, struct sheet *sheet, size_t at, size_t count)
{
    /* New rows look like the row above them, unless that is the header. */
    add_edit(book, "insertDimension",
             json_pack("{so sb}", "range", span(sheet, "ROWS", at, count), "inheritFromBefore",
                       at > 1 || at == sheet->rows));
    sheet->rows += count;
}

void book_insert_columns(struct book *book, struct sheet *sheet, size_t at, size_t count)
{
    add_edit(book, "insertDimension",
             json_pack("{so sb}", "range", span(sheet, "COLUMNS", at, count), "inheritFromBefore",
                       false));
    sheet->columns += count;
}

void book_delete_rows(struct book *book, struct sheet *sheet, size_t at, size_t count)
{
    /* Google refuses to delete the last row that is not frozen. */
    book_grow(book, sheet, at + count + 1, 0);
    add_edit(book, "deleteDimension", json_pack("{so}", "range", span(sheet, "ROWS", at, count)));
    sheet->rows -= count;
}

void book_put(struct book *book, const struct sheet *sheet, struct area area, cell_maker *make,
              void *context)
{
    struct buffer *to = &book->edits;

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

/* Google's limit on cells has changed before, so only its refusal is believed. */
static bool is_over_cell_limit(const struct error *error)
{
    return text_equal(error->code, GOOGLE_REFUSED) &&
           strstr(error->message, "above the limit of") && strstr(error->message, " cells");
}

static bool explain_full(const struct book *book, struct error *error)
{
    const struct sheet *sheet, *largest = SLIST_FIRST(&book->sheets);
    size_t cells = 0;

    SLIST_FOREACH (sheet, &book->sheets, link) {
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

static bool send_edits(struct book *book, const char *revision, struct error *error)
{
    AUTO_FREE char *path = xasprintf("/%s:batchUpdate?fields=spreadsheetId", book->id);
    AUTO_BUFFER struct buffer answer = {0};
    json_int_t home = book_find(book, STATE_SHEET)->id;

    if (book->found) {
        /* The update changes nothing. It is here to fail if the range is gone, as a delete may not.
         */
        add_edit(book, "updateNamedRange",
                 json_pack("{ss s{ss s{sI}}}", "fields", "range", "namedRange", "namedRangeId",
                           book->found_id, "range", "sheetId", home));
        add_edit(book, "deleteNamedRange", json_pack("{ss}", "namedRangeId", book->found_id));
    }
    add_edit(book, "addNamedRange",
             json_pack("{s{ss ss s{sI}}}", "namedRange", "name", revision, "namedRangeId",
                       revision + strlen(REVISION_PREFIX), "range", "sheetId", home));
    buffer_truncate(&book->edits, book->edits.size - 1);

    AUTO_FREE char *body = xasprintf("{\"requests\":[%s]}", book->edits.data);

    return google_call(book->google, path, body, &answer, error);
}

static bool commit(struct book *book, bool surveys, edit_planner *plan, void *context,
                   struct error *error)
{
    /* One name for all attempts, since an earlier one may take effect late. */
    AUTO_FREE char *revision = xasprintf(REVISION_PREFIX "%08x%08x", arc4random(), arc4random());

    for (int failures = 1, refusals = 0;; failures++, surveys = true) {
        if (!google_await_write(book->google, error) || (surveys && !book_survey(book, error)))
            return false;
        if (text_equal(book->found, revision))
            break;
        if (book->held && !text_equal(book->found, book->held))
            return error_set(error, ERROR_FENCED, "fenced",
                             "another run has taken over the spreadsheet");
        buffer_truncate(&book->edits, 0);
        if (!plan(context, error))
            return false;
        if (!book->edits.size)
            return true;
        if (send_edits(book, revision, error))
            break;
        book->setbacks++;
        if (is_over_cell_limit(error))
            return explain_full(book, error);
        /* A refusal may come of a change since the survey, which the next one will show. */
        if (text_equal(error->code, GOOGLE_REFUSED)
                ? ++refusals > REPLANS
                : !google_back_off(book->google, failures, error))
            return false;
    }
    free(book->held);
    free(book->found);
    free(book->found_id);
    book->held = xstrdup(revision);
    book->found = xstrdup(revision);
    book->found_id = xstrdup(revision + strlen(REVISION_PREFIX));
    return true;
}

bool book_commit(struct book *book, edit_planner *plan, void *context, struct error *error)
{
    return commit(book, true, plan, context, error);
}

bool book_commit_state(struct book *book, edit_planner *plan, void *context, struct error *error)
{
    return commit(book, false, plan, context, error);
}
