/* Noticing that someone has removed a tab, a column or rows, or has sorted rows during a write. */
#include "connectors/sheets/private.h"

#include "common/json.h"

bool sheets_load_tabs(struct sheets *sheets, struct error *error)
{
    size_t count = sheets->request->catalog->count;

    if (!tabs_load(sheets->tabs, count, &sheets->spreadsheet, error))
        return false;
    for (const struct tab *tab = sheets->tabs; tab < sheets->tabs + count; tab++)
        if (!spreadsheet_find(&sheets->spreadsheet, tab->name) || !tab_is_intact(tab))
            return error_set(error, ERROR_TRANSIENT, "table_dropped",
                             "the tab \"%s\", or a column of it, was removed during the run",
                             tab->name);
    return true;
}

bool sheets_suspects_emptied(const struct sheets *sheets, const struct tab *tab)
{
    return tab->starts_empty && json_int_or(sheets_owner_state(sheets, "digests"), tab->name, 0);
}

bool sheets_is_unchecked(const struct sheets *sheets, const struct tab *tab)
{
    return json_object_get(sheets_owner_state(sheets, "unchecked"), tab->name);
}

bool sheets_check_keys(struct sheets *sheets, const struct tab *tab)
{
    int64_t digest = tab_digest(tab, NULL, 0);

    json_object_del(sheets_owner_state(sheets, "unchecked"), tab->name);
    if (digest == json_int_or(sheets_owner_state(sheets, "digests"), tab->name, digest))
        return true;
    sink_log(sheets->request->sink, LOG_WARN, "the tab \"%s\" %s, so it is loaded again", tab->name,
             tab->count ? "has lost rows" : "was emptied");
    sheets_forget_stream(sheets, tab->name);
    return false;
}

/*
 * The API addresses rows only by position, so a sort just before a commit makes the commit hit
 * other rows. The digest of the keys shows that, and the stream is then loaded again.
 */
bool sheets_check_positions(struct sheets *sheets, struct error *error)
{
    size_t count = sheets->request->catalog->count;
    const char *missed = NULL;

    for (size_t i = 0; i < count; i++)
        sheets->tabs[i].wants_rows = sheets_is_unchecked(sheets, &sheets->tabs[i]);
    if (!sheets_load_tabs(sheets, error))
        return false;
    for (const struct tab *tab = sheets->tabs; tab < sheets->tabs + count; tab++) {
        if (!sheets_is_unchecked(sheets, tab))
            continue;
        sheets->has_unsaved_check = true;
        if (!sheets_check_keys(sheets, tab))
            missed = tab->name;
    }
    if (!missed || !sheets_commit_state(sheets, error))
        return !missed;
    error_set(error, ERROR_TRANSIENT, "tab_moving",
              "rows of the tab \"%s\" were moved during a write, so the next run loads it again",
              missed);
    return error_hint(error, "sort in a filter view, which moves no rows");
}
