/* Who may write a spreadsheet: one pipeline, in one mode, and its latest runner. */
#include "connectors/sheets/private.h"

#include "common/json.h"
#include "common/text.h"

static bool check_owner(const struct sheets *sheets, struct error *error)
{
    const json_t *owner = json_object_get(sheets->state, "owner");

    if (!owner || sheets_is_ours(sheets, owner))
        return true;
    error_set(error, ERROR_BLOCKED, "stream_owned",
              "the spreadsheet is already written by pipeline \"%s\" of account \"%s\"",
              json_text_or(owner, "pipeline_id", ""), json_text_or(owner, "account_id", ""));
    return error_hint(error, "give each pipeline its own spreadsheet. If that one no longer "
                             "exists, delete the hidden tab " STATE_SHEET);
}

struct evidence {
    bool has_rows;
    const char *mode;
};

/* A live row outweighs the rest. */
static void note_livemode(void *context, const char *stream, const char *id, struct slice cell)
{
    struct evidence *evidence = context;

    (void)stream, (void)id;
    evidence->has_rows = true;
    if (slice_equals(cell, "true"))
        evidence->mode = "live";
    else if (slice_equals(cell, "false") && !evidence->mode)
        evidence->mode = "test";
}

/* Both modes have one account id, so a re-list with the other mode's key would delete every row. */
bool sheets_check_mode(struct sheets *sheets, struct error *error)
{
    const char *mode = sheets->request->owner.mode, *stored = json_text(sheets->state, "mode");

    if (!mode || text_equal(stored, mode))
        return true;
    /* If there is no owner, or no recorded mode, take the mode from the rows. */
    if (!stored || !json_object_get(sheets->state, "owner")) {
        AUTO_JSON json_t *names = json_deep_copy(json_child(sheets->state, "fields"));
        struct evidence evidence = {0};

        for (size_t i = 0; i < sheets->request->catalog->count; i++)
            json_child(names, sheets->tabs[i].name);
        if (!sheets_sample_column(
                sheets, names, &(struct column_sample){NULL, "livemode", note_livemode, &evidence},
                error))
            return false;
        stored = stored && evidence.has_rows ? stored : evidence.mode;
    }
    if (!stored || text_equal(stored, mode))
        return true;
    error_set(error, ERROR_BLOCKED, "mode_mismatch",
              "the spreadsheet holds %s mode rows, and the key is of %s mode", stored, mode);
    return error_hint(error,
                      "use a %s key, or give %s mode another spreadsheet. To replace the copy, "
                      "first delete its pipeline with --drop-data",
                      stored, mode);
}

bool sheets_check_claim(struct sheets *sheets, struct error *error)
{
    if (!spreadsheet_refresh(&sheets->spreadsheet, error) || !sheets_load_state(sheets, error))
        return false;

    const char *holder = json_string_value(json_at(sheets->state, "owner.pipeline_id"));
    const struct owner *us = &sheets->request->owner;
    bool may_be_ours = !*us->account_id && text_equal(holder, us->pipeline_id);

    if ((may_be_ours || check_owner(sheets, error)) && sheets_check_mode(sheets, error))
        return true;
    /* On this code, a caller that does not know its account yet finds it out and asks again. */
    if (!*us->account_id && text_equal(error->code, "mode_mismatch"))
        text_copy(error->code, sizeof error->code, "stream_owned");
    return false;
}

json_t *sheets_take_former(struct sheets *sheets)
{
    json_t *formers = json_object_get(sheets->state, "former"), *former;
    size_t i;

    json_array_foreach (formers, i, former)
        if (sheets_is_ours(sheets, former)) {
            json_incref(former);
            json_array_remove(formers, i);
            return former;
        }
    return NULL;
}

bool sheets_claim(struct sheets *sheets, struct error *error)
{
    const struct owner *us = &sheets->request->owner;
    json_t *former;
    size_t i;

    if (!check_owner(sheets, error) || !sheets_check_mode(sheets, error))
        return false;
    if (us->mode)
        json_object_set_new(sheets->state, "mode", json_string(us->mode));
    if (!json_object_get(sheets->state, "owner"))
        json_object_set_new(sheets->state, "owner",
                            sheets_take_former(sheets)
                                ?: json_pack("{ss ss}", "pipeline_id", us->pipeline_id,
                                             "account_id", us->account_id));
    json_object_set_new(sheets_owner_state(sheets, "accounts"), us->account_id, json_true());
    for (size_t s = 0; s < sheets->request->catalog->count; s++) {
        json_object_set_new(sheets_owner_state(sheets, "streams"), sheets->tabs[s].name,
                            json_true());
        json_array_foreach (json_object_get(sheets->state, "former"), i, former)
            if (text_equal(json_text(former, "account_id"), us->account_id))
                json_object_del(json_object_get(former, "streams"), sheets->tabs[s].name);
    }
    return true;
}

static size_t count_shared(const struct sheets *sheets, const json_t *line)
{
    size_t shared = 0;

    for (size_t i = 0; i < sheets->request->catalog->count; i++)
        shared += json_object_get(json_object_get(line, "selected"), sheets->tabs[i].name) != NULL;
    return shared;
}

/*
 * Pipelines with no id, such as lines of a crontab, count as one owner with a checkpoint each. A
 * run resumes from the checkpoint with which it shares the most streams, and parks the others.
 */
static void choose_checkpoint(struct sheets *sheets, json_t *owner)
{
    AUTO_JSON json_t *lines = json_array();
    json_t *parked = json_array(), *line, *closest = NULL;
    size_t i;

    json_array_append_new(lines,
                          json_pack("{sO sO}", "selected", sheets_owner_state(sheets, "selected"),
                                    "checkpoint", sheets_owner_state(sheets, "checkpoint")));
    json_array_extend(lines, json_object_get(owner, "parked"));
    json_array_foreach (lines, i, line)
        if (count_shared(sheets, line) > count_shared(sheets, closest))
            closest = line;
    json_object_set_new(owner, "checkpoint",
                        json_deep_copy(json_object_get(closest, "checkpoint")) ?: json_object());
    json_array_foreach (lines, i, line) {
        for (size_t s = 0; s < sheets->request->catalog->count; s++) {
            json_object_del(json_object_get(line, "selected"), sheets->tabs[s].name);
            checkpoint_forget_stream(json_object_get(line, "checkpoint"), sheets->tabs[s].name);
        }
        if (line != closest && json_object_size(json_object_get(line, "selected")))
            json_array_append(parked, line);
    }
    json_object_set_new(owner, "parked", parked);
}

bool sheets_take_epoch(struct sheets *sheets, struct error *error)
{
    const struct owner *us = &sheets->request->owner;
    json_t *owner = json_object_get(sheets->state, "owner");
    int64_t last = json_int_or(owner, "epoch", 0);

    if (!sheets_check_writer(sheets, owner, error))
        return false;
    if (us->epoch && us->epoch < last)
        return spreadsheet_fenced(error);
    sheets->epoch = us->epoch ? us->epoch : last + 1;
    sheets->commits = json_int_or(owner, "commits", 0);
    json_object_update_new(owner, json_pack("{sI ss}", "epoch", (json_int_t)sheets->epoch,
                                            "store_id", us->store_id ?: ""));
    if (us->is_unnamed && json_object_get(owner, "selected"))
        choose_checkpoint(sheets, owner);
    else
        json_object_del(owner, "parked");
    json_object_set_new(owner, "selected", json_object());
    for (size_t i = 0; i < sheets->request->catalog->count; i++)
        json_object_set_new(sheets_owner_state(sheets, "selected"), sheets->tabs[i].name,
                            json_true());
    return true;
}
