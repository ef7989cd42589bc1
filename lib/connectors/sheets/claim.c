/* Who may write a spreadsheet: one pipeline, in one mode, and its latest runner. */
#include "connectors/sheets/copy.h"

#include "common/json.h"
#include "common/text.h"

bool copy_is_ours(const struct copy *copy, const json_t *owner)
{
    return text_equal(json_text(owner, "pipeline_id"), copy->request->owner.pipeline_id) &&
           text_equal(json_text(owner, "account_id"), copy->request->owner.account_id);
}

static bool check_owner(const struct copy *copy, struct error *error)
{
    const json_t *owner = json_object_get(copy->state, "owner");

    if (!owner || copy_is_ours(copy, owner))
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

/* One row that is live counts for more than the rest. */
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
bool copy_check_mode(struct copy *copy, struct error *error)
{
    const char *mode = copy->request->owner.mode, *stored = json_text(copy->state, "mode");

    if (!mode || text_equal(stored, mode))
        return true;
    /* With no pipeline, or in a copy from before modes were recorded, the rows decide. */
    if (!stored || !json_object_get(copy->state, "owner")) {
        AUTO_JSON json_t *names = json_deep_copy(json_child(copy->state, "fields"));
        struct evidence evidence = {0};

        for (size_t i = 0; i < copy->request->catalog->count; i++)
            json_child(names, copy->tabs[i].name);
        if (!copy_peek(copy, names, &(struct peek){NULL, "livemode", note_livemode, &evidence},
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

bool copy_check_claim(struct copy *copy, struct error *error)
{
    if (!book_survey(&copy->book, error) || !copy_load_state(copy, error))
        return false;

    const char *holder = json_string_value(json_at(copy->state, "owner.pipeline_id"));
    const struct owner *us = &copy->request->owner;
    bool may_be_ours = !*us->account_id && text_equal(holder, us->pipeline_id);

    if ((may_be_ours || check_owner(copy, error)) && copy_check_mode(copy, error))
        return true;
    /* With this code, a caller that has not identified its account does so, and asks again. */
    if (!*us->account_id && text_equal(error->code, "mode_mismatch"))
        text_copy(error->code, sizeof error->code, "stream_owned");
    return false;
}

json_t *copy_take_former(struct copy *copy)
{
    json_t *formers = json_object_get(copy->state, "former"), *former;
    size_t i;

    json_array_foreach (formers, i, former)
        if (copy_is_ours(copy, former)) {
            json_incref(former);
            json_array_remove(formers, i);
            return former;
        }
    return NULL;
}

bool copy_claim(struct copy *copy, struct error *error)
{
    const struct owner *us = &copy->request->owner;
    json_t *former;
    size_t i;

    if (!check_owner(copy, error) || !copy_check_mode(copy, error))
        return false;
    if (us->mode)
        json_object_set_new(copy->state, "mode", json_string(us->mode));
    if (!json_object_get(copy->state, "owner"))
        json_object_set_new(copy->state, "owner",
                            copy_take_former(copy)
                                ?: json_pack("{ss ss}", "pipeline_id", us->pipeline_id,
                                             "account_id", us->account_id));
    json_object_set_new(copy_owned(copy, "accounts"), us->account_id, json_true());
    for (size_t s = 0; s < copy->request->catalog->count; s++) {
        json_object_set_new(copy_owned(copy, "streams"), copy->tabs[s].name, json_true());
        json_array_foreach (json_object_get(copy->state, "former"), i, former)
            if (text_equal(json_text(former, "account_id"), us->account_id))
                json_object_del(json_object_get(former, "streams"), copy->tabs[s].name);
    }
    return true;
}

bool copy_check_writer(const struct copy *copy, const json_t *owner, struct error *error)
{
    return owner_check_writer(&copy->request->owner, json_text(owner, "store_id"), error);
}

static bool fenced(struct error *error)
{
    return error_set(error, ERROR_FENCED, "fenced", "another run has taken over the spreadsheet");
}

static size_t count_shared(const struct copy *copy, const json_t *line)
{
    size_t shared = 0;

    for (size_t i = 0; i < copy->request->catalog->count; i++)
        shared += json_object_get(json_object_get(line, "selected"), copy->tabs[i].name) != NULL;
    return shared;
}

/*
 * Pipelines with no id, such as lines of a crontab, are one owner with a checkpoint each. A run
 * goes on from the one with which it shares the most streams, and the rest are parked.
 */
static void choose_checkpoint(struct copy *copy, json_t *owner)
{
    AUTO_JSON json_t *lines = json_array();
    json_t *parked = json_array(), *line, *closest = NULL;
    size_t i;

    json_array_append_new(lines, json_pack("{sO sO}", "selected", copy_owned(copy, "selected"),
                                           "checkpoint", copy_owned(copy, "checkpoint")));
    json_array_extend(lines, json_object_get(owner, "parked"));
    json_array_foreach (lines, i, line)
        if (count_shared(copy, line) > count_shared(copy, closest))
            closest = line;
    json_object_set_new(owner, "checkpoint",
                        json_deep_copy(json_object_get(closest, "checkpoint")) ?: json_object());
    json_array_foreach (lines, i, line) {
        for (size_t s = 0; s < copy->request->catalog->count; s++) {
            json_object_del(json_object_get(line, "selected"), copy->tabs[s].name);
            checkpoint_forget_stream(json_object_get(line, "checkpoint"), copy->tabs[s].name);
        }
        if (line != closest && json_object_size(json_object_get(line, "selected")))
            json_array_append(parked, line);
    }
    json_object_set_new(owner, "parked", parked);
}

bool copy_take_epoch(struct copy *copy, struct error *error)
{
    const struct owner *us = &copy->request->owner;
    json_t *owner = json_object_get(copy->state, "owner");
    int64_t last = json_int_or(owner, "epoch", 0);

    if (!copy_check_writer(copy, owner, error))
        return false;
    if (us->epoch && us->epoch < last)
        return fenced(error);
    copy->epoch = us->epoch ? us->epoch : last + 1;
    copy->commits = json_int_or(owner, "commits", 0);
    json_object_update_new(owner, json_pack("{sI ss}", "epoch", (json_int_t)copy->epoch, "store_id",
                                            us->store_id ?: ""));
    if (us->is_unnamed && json_object_get(owner, "selected"))
        choose_checkpoint(copy, owner);
    else
        json_object_del(owner, "parked");
    json_object_set_new(owner, "selected", json_object());
    for (size_t i = 0; i < copy->request->catalog->count; i++)
        json_object_set_new(copy_owned(copy, "selected"), copy->tabs[i].name, json_true());
    return true;
}

bool copy_explain_fence(struct copy *copy, struct error *error)
{
    if (error->kind != ERROR_FENCED)
        return false;

    AUTO_JSON json_t *state = copy_read_state(copy, error);
    const json_t *owner = json_object_get(state, "owner");

    if (!state || (copy_is_ours(copy, owner) && !copy_check_writer(copy, owner, error)))
        return false;
    if (!copy_is_ours(copy, owner) || json_int_or(owner, "epoch", 0) > copy->epoch)
        return fenced(error);
    error_set(error, ERROR_TRANSIENT, "spreadsheet_changed",
              "the spreadsheet was set up again, or restored from its history, during the run");
    return error_hint(error, "the next run goes on from what it holds");
}
