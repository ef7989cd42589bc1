/* Sampling a few rows of many tabs, in a few requests and with no change to the spreadsheet. */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/sheets/cell.h"

enum { ROWS_OF_A_TAB = 3 };

struct sampling {
    const struct column_sample *sample;
    const struct tab **tabs; /* by range */
};

static void take_row(void *context, size_t index, struct slice rows)
{
    const struct sampling *sampling = context;
    const struct tab *tab = sampling->tabs[index];
    const struct column_sample *sample = sampling->sample;
    struct slice row = {0}, cell, keys[KEY_ACCOUNT + 1] = {0}, wanted = {0};
    struct slice cells = slice_next(&rows, &row) ? slice_inside(row) : row;

    for (size_t column = 0; slice_next(&cells, &cell); column++) {
        if (column < COUNT_OF(keys))
            keys[column] = cell;
        if (text_equal(json_string_value(json_array_get(tab->header, column)), sample->column))
            wanted = cell;
    }
    AUTO_FREE char *id = cell_text(keys[KEY_ID]);
    AUTO_FREE char *account_id = cell_text(keys[KEY_ACCOUNT]);

    /* The tab may have been sorted since its keys were read. */
    if (*id && (!sample->account_id || text_equal(account_id, sample->account_id)))
        sample->visit(sample->context, tab->name, id, wanted);
}

/* Reads no rows from a tab that lacks syncd's key columns. */
static bool load_keys(struct tab *tabs, size_t count, struct spreadsheet *spreadsheet,
                      struct error *error)
{
    if (!tabs_load(tabs, count, spreadsheet, error))
        return false;
    for (size_t i = 0; i < count; i++)
        tabs[i].wants_rows = tab_keys_are_in_place(&tabs[i]);
    return tabs_load(tabs, count, spreadsheet, error);
}

bool sheets_sample_column(struct sheets *sheets, const json_t *names,
                          const struct column_sample *sample, struct error *error)
{
    size_t count = 0;
    AUTO_FREE struct tab *tabs = xcalloc(json_object_size(names), sizeof *tabs);
    AUTO_FREE const struct tab **asked =
        xcalloc(json_object_size(names) * ROWS_OF_A_TAB, sizeof *asked);
    AUTO_JSON json_t *keys =
        json_pack("{sb sb}", tab_key_names[KEY_ID], true, tab_key_names[KEY_ACCOUNT], true);
    AUTO_JSON json_t *ranges = json_array();
    const char *name;
    json_t *unused;

    json_object_foreach ((json_t *)names, name, unused)
        tabs[count++] = (struct tab){.name = name, .fields = keys, .wants_header = true};

    bool ok = load_keys(tabs, count, &sheets->spreadsheet, error);

    for (const struct tab *tab = tabs; ok && tab < tabs + count; tab++)
        for (size_t i = 0, taken = 0; i < tab->count && taken < ROWS_OF_A_TAB; i++) {
            const struct row *row = &tab->rows[i];

            if (row->to_delete ||
                (sample->account_id && !text_equal(row->account_id, sample->account_id)))
                continue;

            AUTO_FREE char *cells = xasprintf("%zu:%zu", row->at + 1, row->at + 1);

            asked[json_array_size(ranges)] = tab;
            spreadsheet_add_range(ranges, tab->name, cells);
            taken++;
        }
    ok = ok && spreadsheet_read(&sheets->spreadsheet, ranges, take_row,
                                &(struct sampling){sample, asked}, error);
    for (size_t i = 0; i < count; i++)
        tab_release(&tabs[i]);
    return ok;
}

static void add_sample(void *context, const char *stream, const char *id, struct slice created)
{
    json_t *value = created.size && !slice_equals(created, "")
                        ? json_loadb(created.data, created.size, JSON_DECODE_ANY, NULL)
                        : NULL;

    json_array_append_new(context,
                          json_pack("{ss ss so?}", "stream", stream, "id", id, "created", value));
}

static void add_child_sample(void *context, const char *stream, const char *id, struct slice parent)
{
    AUTO_FREE char *parent_id = cell_text(parent);

    json_array_append_new(context,
                          json_pack("{ss ss sn ss*}", "stream", stream, "id", id, "created",
                                    "parent_id", *parent_id ? parent_id : NULL));
}

static bool sample_other_tabs(struct sheets *sheets, const json_t *sampled, json_t *rows,
                              struct error *error)
{
    AUTO_JSON json_t *names = json_object();
    const char *name;
    json_t *unused;

    json_object_foreach (json_object_get(sheets->state, "fields"), name, unused)
        if (!json_object_get(sampled, name))
            json_child(names, name);
    return sheets_sample_column(sheets, names,
                                &(struct column_sample){sheets->request->owner.account_id,
                                                        tab_key_names[KEY_PARENT], add_child_sample,
                                                        rows},
                                error);
}

json_t *sheets_read_sample(struct sheets *sheets, struct error *error)
{
    const struct catalog *catalog = sheets->request->catalog;
    AUTO_JSON json_t *sample = json_pack("{s{} s[]}", "checkpoint", "rows");
    AUTO_JSON json_t *names = json_object();
    struct column_sample created = {sheets->request->owner.account_id, "created", add_sample,
                                    json_object_get(sample, "rows")};

    if (!sheets->spreadsheet.id)
        return json_incref(sample);
    for (size_t i = 0; i < catalog->count; i++)
        if (!catalog->streams[i].has_parent)
            json_child(names, catalog->streams[i].name);
    if (!spreadsheet_refresh(&sheets->spreadsheet, error) || !sheets_load_state(sheets, error) ||
        !sheets_sample_column(sheets, names, &created, error))
        return NULL;
    if (!json_array_size(created.context) &&
        !sample_other_tabs(sheets, names, created.context, error))
        return NULL;
    if (json_array_size(created.context) && !json_text(sheets->state, "mode"))
        json_object_set_new(sample, "lacks_mode", json_true());
    if (sheets_is_ours(sheets, json_object_get(sheets->state, "owner")))
        json_object_set(sample, "checkpoint", sheets_owner_state(sheets, "checkpoint"));
    return json_incref(sample);
}
