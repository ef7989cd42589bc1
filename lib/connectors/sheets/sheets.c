/* The Google Sheets destination. A spreadsheet belongs to one pipeline. */
#include "common/embed.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/oauth.h"
#include "connectors/sheets/private.h"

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
           needs_id("a spreadsheet that a service account creates cannot be opened by any user",
                    error);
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
    struct spreadsheet spreadsheet = {.google = google_new(config, NULL),
                                      .id = xstrdup(json_text(config, "spreadsheet_id"))};
    bool ok = spreadsheet.id
                  ? spreadsheet_refresh(&spreadsheet, error)
                  : can_create(config, error) && google_sign_in(spreadsheet.google, error);

    (void)self;
    (void)sink;
    spreadsheet_release(&spreadsheet);
    return ok;
}

/* Sends the new id before anything else can fail, and logs it in case it is not saved. */
static bool create(struct sheets *sheets, struct error *error)
{
    const struct destination_request *request = sheets->request;
    const char *title = json_text_or(request->config, "spreadsheet_title", "Stripe Sync");
    const char *first = request->catalog->count ? request->catalog->streams[0].name : "Sheet1";

    if (!can_create(request->config, error) || !google_sign_in(sheets->spreadsheet.google, error))
        return false;
    sink_log(request->sink, LOG_INFO,
             "making the spreadsheet \"%s\"; if an earlier setup was killed, an unused one of that "
             "title may be in Google Drive",
             title);
    if (!spreadsheet_create(&sheets->spreadsheet, title, first, error))
        return false;

    json_t *config = json_deep_copy(request->config);

    json_object_set_new(config, "spreadsheet_id", json_string(sheets->spreadsheet.id));
    request->sink->send(
        request->sink->context, "control",
        json_pack("{ss so}", "control_type", "destination_config", "destination_config", config));
    sink_log(request->sink, LOG_INFO, "made https://docs.google.com/spreadsheets/d/%s",
             sheets->spreadsheet.id);
    return true;
}

static bool sheets_setup(const struct destination_request *request, struct error *error)
{
    struct sheets *sheets = sheets_new(request);
    bool done = can_be_titles(request->catalog, error) &&
                (sheets->spreadsheet.id || create(sheets, error)) &&
                spreadsheet_commit(&sheets->spreadsheet, sheets_plan_setup, sheets, error);

    if (done)
        sheets_report_commits(sheets, false);
    sheets_free(sheets);
    return done;
}

static bool sheets_check_claims(const struct destination_request *request, struct error *error)
{
    struct sheets *sheets = sheets_new(request);
    bool is_free = !sheets->spreadsheet.id || sheets_check_claim(sheets, error);

    sheets_free(sheets);
    return is_free;
}

static bool sheets_teardown(const struct destination_request *request, struct error *error)
{
    struct sheets *sheets = sheets_new(request);
    bool done = !sheets->spreadsheet.id || text_equal(sheets->spreadsheet.id, request->spared_id) ||
                sheets_release_pipeline(sheets, error);

    sheets_free(sheets);
    return done;
}

static json_t *sheets_sample(const struct destination_request *request, struct error *error)
{
    struct sheets *sheets = sheets_new(request);
    json_t *sample = sheets_read_sample(sheets, error);

    sheets_free(sheets);
    return sample;
}

static bool take_over(struct sheets *sheets, struct error *error)
{
    if (!spreadsheet_commit(&sheets->spreadsheet, sheets_plan_takeover, sheets, error))
        return false;
    sheets_report_commits(sheets, true);
    return sheets_scrub(sheets, error);
}

static void *sheets_open(const struct destination_request *request, struct error *error)
{
    struct sheets *sheets = sheets_new(request);

    if (!sheets->spreadsheet.id)
        needs_id("a sync cannot save the id of a new spreadsheet, and would make one each time",
                 error);
    else if (can_be_titles(request->catalog, error) && take_over(sheets, error))
        return sheets;
    sheets_free(sheets);
    return NULL;
}

const struct destination sheets_destination = {
    .connector = {.type = "google_sheets",
                  .spec = sheets_spec,
                  .validate = oauth_validate,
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
    .close = sheets_free,
    .finish = sheets_finish,
    .read_checkpoint = sheets_read_checkpoint,
    .has_lost_rows = sheets_has_lost_rows,
    .was_emptied = sheets_was_emptied,
    .read_losses = sheets_read_losses,
    .write = sheets_write,
    .retry_owed = sheets_retry_owed,
    .stale_rows = sheets_stale_rows,
    .read_rows = sheets_read_rows,
    .as_stored = sheets_as_stored,
    .read_marks = sheets_read_marks,
    .read_set = sheets_read_set,
    .read_ids = sheets_read_ids,
    .count_checked = sheets_count_checked,
    .clear_marks = sheets_clear_marks,
};
