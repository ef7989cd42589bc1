/* The Google Sheets destination. A spreadsheet belongs to one pipeline; see docs/sheets.md. */
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/copy.h"
#include "connectors/sheets/grant.h"

#include <string.h>

EMBED(sheets_spec, "lib/connectors/sheets/spec.json");

enum { TITLE_BYTES = 100 };

static bool needs_id(const char *reason, struct error *error)
{
    error_invalid(error, "destination.google_sheets.spreadsheet_id", "is needed, since %s", reason);
    return error_hint(error, "make an empty spreadsheet that the account may edit, and give the "
                             "part of its address that follows /d/");
}

static bool can_create(const json_t *config, struct error *error)
{
    return !json_object_get(config, "service_account") ||
           needs_id("nobody could open a spreadsheet that a service account made", error);
}

static bool can_be_titles(const struct catalog *catalog, struct error *error)
{
    for (size_t i = 0; i < catalog->count; i++) {
        const char *name = catalog->streams[i].name;
        bool taken = strncasecmp(name, STATE_SHEET, strlen(STATE_SHEET)) == 0;

        for (size_t j = 0; j < i; j++)
            taken |= strcasecmp(name, catalog->streams[j].name) == 0;
        if (taken || strlen(name) > TITLE_BYTES)
            return error_invalid(error, "streams", "\"%s\" cannot name a tab: it is %s", name,
                                 taken ? "taken, in some letter case" : "too long");
    }
    return true;
}

static bool sheets_check(const struct connector *self, const json_t *config,
                         const struct sink *sink, struct error *error)
{
    struct book book = {.google = google_new(config, NULL),
                        .id = xstrdup(json_text(config, "spreadsheet_id"))};
    bool well = book.id ? book_survey(&book, error)
                        : can_create(config, error) && google_sign_in(book.google, error);

    (void)self;
    (void)sink;
    book_release(&book);
    return well;
}

/* The id is sent before anything else can fail, and the log has it in case it is not saved. */
static bool create(struct copy *copy, struct error *error)
{
    const struct destination_request *request = copy->request;
    const char *title = json_text_or(request->config, "spreadsheet_title", "Stripe Sync");
    const char *first = request->catalog->count ? request->catalog->streams[0].name : "Sheet1";

    if (!can_create(request->config, error) || !google_sign_in(copy->book.google, error))
        return false;
    sink_log(request->sink, LOG_INFO,
             "making the spreadsheet \"%s\"; if an earlier setup was killed, an unused one of that "
             "title may be in Google Drive",
             title);
    if (!book_create(&copy->book, title, first, error))
        return false;

    json_t *config = json_deep_copy(request->config);

    json_object_set_new(config, "spreadsheet_id", json_string(copy->book.id));
    request->sink->send(
        request->sink->context, "control",
        json_pack("{ss so}", "control_type", "destination_config", "destination_config", config));
    sink_log(request->sink, LOG_INFO, "made https://docs.google.com/spreadsheets/d/%s",
             copy->book.id);
    return true;
}

static bool sheets_setup(const struct destination_request *request, struct error *error)
{
    struct copy *copy = copy_new(request);
    bool done = can_be_titles(request->catalog, error) && (copy->book.id || create(copy, error)) &&
                book_commit(&copy->book, copy_plan_setup, copy, error);

    if (done)
        copy_tell_commits(copy, false);
    copy_free(copy);
    return done;
}

static bool sheets_check_claims(const struct destination_request *request, struct error *error)
{
    struct copy *copy = copy_new(request);
    bool is_free = !copy->book.id || copy_check_claim(copy, error);

    copy_free(copy);
    return is_free;
}

static bool sheets_teardown(const struct destination_request *request, struct error *error)
{
    struct copy *copy = copy_new(request);
    bool done = !copy->book.id || text_equal(copy->book.id, request->spared_id) ||
                copy_teardown(copy, error);

    copy_free(copy);
    return done;
}

static json_t *sheets_sample(const struct destination_request *request, struct error *error)
{
    struct copy *copy = copy_new(request);
    json_t *sample = copy_sample(copy, error);

    copy_free(copy);
    return sample;
}

static bool take_over(struct copy *copy, struct error *error)
{
    if (!book_commit(&copy->book, copy_plan_takeover, copy, error))
        return false;
    copy_tell_commits(copy, true);
    return copy_scrub(copy, error);
}

static void *sheets_open(const struct destination_request *request, struct error *error)
{
    struct copy *copy = copy_new(request);

    if (!copy->book.id)
        needs_id("a sync cannot save the id of a new spreadsheet, and would make one each time",
                 error);
    else if (can_be_titles(request->catalog, error) && take_over(copy, error))
        return copy;
    copy_free(copy);
    return NULL;
}

const struct destination sheets_destination = {
    .connector = {.type = "google_sheets",
                  .spec = sheets_spec,
                  .validate = grant_validate,
                  .check = sheets_check},
    .database_keys = (const char *const[]){"spreadsheet_id", NULL},
    /* A commit that adds rows takes two of a minute's 60 reads. */
    .commit_interval = 2.5,
    .batch_bytes = SHEETS_BATCH_BYTES,
    .batch_rows_key = "batch_size",
    .setup = sheets_setup,
    .check_claims = sheets_check_claims,
    .teardown = sheets_teardown,
    .sample = sheets_sample,
    .open = sheets_open,
    .close = copy_free,
    .finish = copy_finish,
    .read_checkpoint = copy_read_checkpoint,
    .write = copy_write,
    .retry_owed = copy_retry_owed,
    .stale_rows = copy_stale_rows,
    .read_rows = copy_read_rows,
    .as_stored = copy_as_stored,
    .read_marks = copy_read_marks,
    .read_set = copy_read_set,
    .count_marks = copy_count_marks,
    .clear_marks = copy_clear_marks,
};
