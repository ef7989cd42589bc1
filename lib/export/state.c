#include "export/state.h"

#include "common/json.h"
#include "common/mapping.h"
#include "common/text.h"

enum { FORMAT = 1 };

static const struct mapping state_keys[] = {
    MAP(export_state, mark_name),
    MAP(export_state, seq),
    MAP(export_state, highest),
    MAP(export_state, snapshot_seq),
    MAP(export_state, first_part),
    MAP(export_state, is_partial),
    MAP(export_state, accounts),
    MAP(export_state, redactions),
    MAP(export_state, erased_objects),
    MAP(export_state, purged_before),
    {0},
};

static bool fail_as_damaged(const struct target *target, const char *path, struct error *error)
{
    error_set(error, ERROR_BLOCKED, "damaged", "%s/%s is not as syncd wrote it", target->address,
              path);
    return error_hint(error, "restore that file, or export to an empty folder");
}

/* Sets `*json` to the file's object, or to NULL if it is absent. Each such file names its owner. */
static bool read_own_file(struct target *target, const char *path, const struct feed *feed,
                          json_t **json, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};
    bool is_found;

    if (!target->get(target, path, &text, &is_found, error))
        return false;
    if (!is_found)
        return true;
    *json = json_loadb(buffer_text(&text), text.size, 0, NULL);
    if (json_int_or(*json, "format", 0) > FORMAT) {
        error_set(error, ERROR_BLOCKED, "format_too_new", "a newer syncd has exported to %s",
                  target->address);
        return error_hint(error, "upgrade syncd");
    }

    const char *destination_id = json_text(*json, "destination_id");
    const char *account_id = json_text(*json, "account_id");

    if (!destination_id || !account_id)
        return fail_as_damaged(target, path, error);
    if (text_equal(destination_id, feed->destination_id) &&
        text_equal(account_id, feed->account_id))
        return true;
    error_set(error, ERROR_BLOCKED, "foreign_export", "%s holds the export of another %s",
              target->address,
              text_equal(account_id, feed->account_id) ? "destination" : "account");
    return error_hint(error, "export to another folder, or empty this one and what was loaded "
                             "from it");
}

static bool write_own_file(struct target *target, const char *path, const struct feed *feed,
                           json_t *json, struct error *error)
{
    AUTO_BUFFER struct buffer text = {0};

    json_object_update_new(json, json_pack("{si ss ss}", "format", FORMAT, "destination_id",
                                           feed->destination_id, "account_id", feed->account_id));

    AUTO_FREE char *compact = json_compact(json);

    buffer_printf(&text, "%s\n", compact);
    return target->put(target, path, &text, error);
}

bool export_claim_target(struct target *target, const struct feed *feed, struct error *error)
{
    static const char path[] = STATE_FOLDER "/owner.json";
    AUTO_JSON json_t *owner = NULL;

    if (!read_own_file(target, path, feed, &owner, error))
        return false;
    if (owner)
        return true;
    owner = json_object();
    return write_own_file(target, path, feed, owner, error);
}

bool export_state_load(struct target *target, const char *path, const struct feed *feed,
                       struct export_state *state, struct arena *arena, struct error *error)
{
    AUTO_JSON json_t *json = NULL;

    if (!read_own_file(target, path, feed, &json, error))
        return false;
    if (!json) {
        *state = (struct export_state){
            .mark_name = arena_printf(arena, "%08x%08x", arc4random(), arc4random()),
            .seq = -1,
            .highest = -1,
            .snapshot_seq = -1};
        return true;
    }
    mapping_parse(state_keys, arena_own(arena, json_incref(json)), state, arena);
    return (state->mark_name && state->highest >= 0 && state->highest < INT64_MAX / 2 &&
            state->seq <= state->highest && (state->seq < 0 || state->first_part)) ||
           fail_as_damaged(target, path, error);
}

bool export_state_save(struct target *target, const char *path, const struct feed *feed,
                       const struct export_state *state, struct error *error)
{
    AUTO_JSON json_t *json = mapping_render(state_keys, state, NULL);

    return write_own_file(target, path, feed, json, error);
}

const char *export_snapshot_reason(const struct export_state *state, struct export_files files,
                                   const struct feed_position *position)
{
    if (state->highest < 0)
        return "it is new to the target";
    if (state->seq < 0)
        return "its last snapshot was cut short";
    /* The `seq` alone would not show a restore, once new changes have taken it up again. */
    if (position->mark < state->highest || position->seq < state->highest)
        return "the destination was restored from an older backup";
    if (position->redactions != state->redactions)
        return "data was excluded or erased";
    if (position->gap > state->seq)
        return "the feed lacks some changes since the last export";
    if (position->accounts != state->accounts)
        return "its accounts have changed";
    if (state->is_partial && !position->is_loading)
        return "its load is over";
    if (files.lacks_first_part)
        return "parts were removed from the target";
    if (files.has_older_keys && !state->is_partial)
        return "an older export ran beside the last snapshot";
    return NULL;
}
