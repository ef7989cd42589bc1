#include "scheduler/configs.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "scheduler/copy_status.h"
#include "scheduler/former.h"
#include "scheduler/relist.h"
#include "store/checkpoints.h"
#include "store/credentials.h"
#include "store/pipelines.h"

#include <inttypes.h>

static const char *type_of(const json_t *pipeline, enum side side)
{
    return json_text_or(json_object_get(pipeline, side_name(side)), "type", "");
}

json_t *configs_credential(struct transaction *transaction, const json_t *document, enum side side)
{
    const char *id = json_text(pipeline_config(document, side), "credential_id");
    json_t *row = id ? credentials_find(transaction, id) : NULL;

    if (id && !row && !transaction_failed(transaction)) {
        AUTO_FREE char *field =
            xasprintf("%s.%s.credential_id", side_name(side), type_of(document, side));

        error_invalid(&transaction->error, field, "there is no credential \"%.80s\"", id);
        error_hint(&transaction->error, "to see those that exist, run: syncctl credential list");
    }
    return row ? credentials_document(transaction, row) : NULL;
}

json_t *configs_fill(struct transaction *transaction, const json_t *document)
{
    json_t *filled = transaction_own(transaction, json_deep_copy(document));

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const json_t *credential = configs_credential(transaction, document, side);

        if (credential && !pipeline_fill_credential(filled, side, credential, &transaction->error))
            return NULL;
    }
    return transaction_failed(transaction) ? NULL : filled;
}

json_t *configs_of(struct transaction *transaction, const json_t *pipeline)
{
    return configs_fill(transaction, pipelines_document(transaction, pipeline));
}

static json_t *keys_of_credential(struct transaction *transaction, const json_t *document,
                                  enum side side)
{
    return json_object_get(configs_credential(transaction, document, side),
                           type_of(document, side));
}

void configs_pin(struct transaction *transaction, json_t *pipeline, enum side side,
                 const json_t *sent, json_t *config)
{
    json_t *document = pipelines_document(transaction, pipeline), *value;
    const json_t *current = pipeline_config(configs_fill(transaction, document), side);
    const json_t *shared = keys_of_credential(transaction, document, side);
    const char *key;

    if (!json_equal(current, pipeline_config(sent, side)))
        return;
    json_object_foreach (config, key, value)
        if (!json_equal(value, json_object_get(current, key)) && !json_object_get(shared, key)) {
            json_object_set(pipeline_config(document, side), key, value);
            json_object_set_new(json_child(json_child(pipeline, "pinned"), side_name(side)), key,
                                json_true());
        }
    /* Setup leaves out a pin whose object it has removed. */
    json_object_foreach (json_object_get(json_object_get(pipeline, "pinned"), side_name(side)), key,
                         value)
        if (!json_object_get(config, key))
            json_object_del(pipeline_config(document, side), key);
    pipelines_save_document(transaction, pipeline, document);
}

void configs_keep_pins(struct transaction *transaction, json_t *pipeline, const json_t *stored,
                       json_t *edited)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        json_t *pinned = json_child(json_child(pipeline, "pinned"), side_name(side));
        json_t *config = pipeline_config(edited, side), *value;
        const json_t *shared = keys_of_credential(transaction, edited, side);
        const char *key;

        if (!text_equal(type_of(stored, side), type_of(edited, side)))
            json_object_clear(pinned);
        else if (side == SIDE_SOURCE && json_int_or(pipeline, "set_up", 0))
            json_object_set_new(pinned, "account_id", json_true()); /* even if its user gave it */
        json_object_foreach (pipeline_config(stored, side), key, value)
            if (json_object_get(pinned, key) && !json_object_get(config, key) &&
                !json_object_get(shared, key))
                json_object_set(config, key, value);
    }
}

/* Equal for pipelines that write to the same database. It is made of nothing secret. */
static json_t *destination_key(const json_t *shown)
{
    static const char *const places[] = {"url", "connection_string", "path", "spreadsheet_id"};
    uint64_t hash = text_hash(0, type_of(shown, SIDE_DESTINATION));

    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *place = json_text(pipeline_config(shown, SIDE_DESTINATION), places[i]);

        hash = place ? text_hash(hash, place) : hash;
    }
    return json_sprintf("%016" PRIx64, hash);
}

/* Another password or batch size leaves the address as it is. */
static bool is_same_place(const json_t *one, const json_t *other)
{
    AUTO_JSON json_t *shown = secrets_redact(one);
    AUTO_JSON json_t *other_shown = secrets_redact(other);
    AUTO_JSON json_t *key = destination_key(shown);
    AUTO_JSON json_t *other_key = destination_key(other_shown);

    return json_equal(key, other_key) &&
           !json_differ_at(pipeline_config(shown, SIDE_DESTINATION),
                           pipeline_config(other_shown, SIDE_DESTINATION), "schema");
}

bool configs_differ_in_streams(const json_t *one, const json_t *other)
{
    return json_differ_at(one, other, "streams") || json_differ_at(one, other, "default_streams");
}

/* All of a program's keys are hidden, and any of them may say where it writes. */
static bool program_has_changed(const json_t *before, const json_t *after)
{
    struct error unknown;

    return connector_is_stand_in((const struct connector *)resolve_destination(after, &unknown)) &&
           json_differ_at(before, after, "destination");
}

void configs_replace(struct transaction *transaction, json_t *pipeline, const json_t *before,
                     const json_t *after)
{
    const char *account = json_text(pipeline_config(before, SIDE_SOURCE), "account_id");
    AUTO_JSON json_t *shown_before = secrets_redact(before);
    AUTO_JSON json_t *shown_after = secrets_redact(after);

    if (account && json_int_or(pipeline, "set_up", 0) && !transaction_failed(transaction) &&
        !text_equal(account, json_text(pipeline_config(after, SIDE_SOURCE), "account_id"))) {
        AUTO_FREE char *field = xasprintf("source.%s.account_id", type_of(after, SIDE_SOURCE));

        error_invalid(&transaction->error, field, "the pipeline \"%s\" is pinned to the account %s",
                      json_text(pipeline, "id"), account);
        error_hint(&transaction->error, "make a new pipeline for another account");
    }
    pipelines_set_destination(transaction, pipeline, destination_key(shown_after));
    json_object_set_new(
        pipeline, "poll_interval_ms",
        json_integer((json_int_t)(1000 * json_number_or(pipeline_config(after, SIDE_SOURCE),
                                                        "poll_interval", 0))));

    bool moves = before && !is_same_place(before, after);

    if (moves || (before && configs_differ_in_streams(before, after)))
        relist_cancel(transaction, pipeline, NULL, "the streams or the destination were changed");
    if (before && (configs_differ_in_streams(before, after) ||
                   json_differ_at(pipeline_config(before, SIDE_SOURCE),
                                  pipeline_config(after, SIDE_SOURCE), "connected_accounts")))
        health_withdraw_claim(pipeline);
    if (moves)
        former_note_move(transaction, pipeline, before, after, is_same_place);
    /* The edit may have brought the right signing secret. */
    if (json_differ_at(before, after, "source"))
        health_note_webhook(pipeline, NULL, transaction->now);
    if (before && (json_differ_at(shown_before, shown_after, "destination") ||
                   program_has_changed(before, after))) {
        /* What was true of one destination says nothing of another. */
        checkpoints_remove(transaction, json_text(pipeline, "id"));
        json_object_del(pipeline, "synced_through");
        json_object_del(pipeline, "unsynced_since");
        json_object_set_new(pipeline, "reset_generation",
                            json_integer(json_int_or(pipeline, "generation", 0) + 1));
    }
}
