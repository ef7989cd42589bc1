#include "pipeline/config.h"

#include "common/json.h"
#include "common/text.h"
#include "pipeline/compare.h"
#include "pipeline/document.h"
#include "store/credentials.h"
#include "store/pipelines.h"

static const char *type_of(const json_t *document, enum side side)
{
    return document_type(document_side(document, side));
}

bool config_lacks_credential(struct transaction *transaction, const json_t *document,
                             enum side side)
{
    AUTO_FREE char *field =
        xasprintf("%s.%s.credential_id", side_name(side), type_of(document, side));

    if (transaction_failed(transaction))
        return false;
    error_invalid(&transaction->error, field, "there is no credential \"%.80s\"",
                  document_credential_id(document, side));
    return error_hint(&transaction->error, "to see those that exist, run: syncctl credential list");
}

json_t *config_credential(struct transaction *transaction, const json_t *document, enum side side)
{
    const char *id = document_credential_id(document, side);
    const struct credential *credential = id ? credentials_find(transaction, id) : NULL;

    if (id && !credential)
        config_lacks_credential(transaction, document, side);
    return credential ? credentials_document(transaction, credential) : NULL;
}

json_t *config_fill_from(struct transaction *transaction, const json_t *document, json_t *known)
{
    json_t *filled = transaction_own(transaction, json_deep_copy(document));

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const char *id = document_credential_id(document, side);
        json_t *credential = id ? json_object_get(known, id) : NULL;

        if (id && !credential && (credential = config_credential(transaction, document, side)))
            json_object_set(known, id, credential);
        if (credential && !pipeline_fill_credential(filled, side, credential, &transaction->error))
            return NULL;
    }
    return transaction_failed(transaction) ? NULL : filled;
}

json_t *config_fill(struct transaction *transaction, const json_t *document)
{
    return config_fill_from(transaction, document, NULL);
}

json_t *pipeline_filled(struct transaction *transaction, const struct pipeline *pipeline)
{
    return config_fill(transaction, pipelines_document(transaction, pipeline));
}

/* A missing credential is left for config_fill to report, since a dry run may yet assume it. */
static const json_t *config_of_credential(struct transaction *transaction, const json_t *document,
                                          enum side side)
{
    const char *id = document_credential_id(document, side);
    const struct credential *credential = id ? credentials_find(transaction, id) : NULL;

    return credential ? json_object_get(credentials_document(transaction, credential),
                                        type_of(document, side))
                      : NULL;
}

/* The store finds a change by the JSON's address, so the pins are never changed in place. */
static json_t *copy_pins(struct transaction *transaction, const struct pipeline *pipeline)
{
    return transaction_own(transaction,
                           pipeline->pinned ? json_deep_copy(pipeline->pinned) : json_object());
}

void pipeline_pin_config(struct transaction *transaction, struct pipeline *pipeline, enum side side,
                         const json_t *sent, json_t *config)
{
    json_t *document = pipelines_document(transaction, pipeline), *value;
    const json_t *current = pipeline_config(config_fill(transaction, document), side);
    const json_t *shared = config_of_credential(transaction, document, side);
    json_t *pins = copy_pins(transaction, pipeline), *pinned = json_child(pins, side_name(side));
    const char *key;

    if (!json_equal(current, pipeline_config(sent, side)))
        return;
    json_object_foreach (config, key, value)
        if (!json_equal(value, json_object_get(current, key)) && !json_object_get(shared, key)) {
            json_object_set(pipeline_config(document, side), key, value);
            json_object_set_new(pinned, key, json_true());
        }
    /* Setup leaves out a pinned key whose object it has removed. */
    json_object_foreach (pinned, key, value)
        if (!json_object_get(config, key))
            json_object_del(pipeline_config(document, side), key);
    pipeline->pinned = pins;
    pipelines_set_document(transaction, pipeline, document);
    if (side == SIDE_SOURCE)
        config_index_account(transaction, pipeline);
}

void config_index_account(struct transaction *transaction, const struct pipeline *pipeline)
{
    const json_t *filled = pipeline_filled(transaction, pipeline);

    if (filled)
        pipelines_set_account(transaction, pipeline->id, pipeline_account(filled));
}

const json_t *config_keep_pins(struct transaction *transaction, const struct pipeline *pipeline,
                               const json_t *stored, json_t *edited)
{
    json_t *pins = copy_pins(transaction, pipeline);
    const char *account_key = pipeline->was_set_up ? pipeline_account_key(stored) : NULL;

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        json_t *pinned = json_child(pins, side_name(side));
        json_t *config = pipeline_config(edited, side), *value;
        const json_t *shared = config_of_credential(transaction, edited, side);
        const char *key;

        if (!text_equal(type_of(stored, side), type_of(edited, side)))
            json_object_clear(pinned);
        else if (side == SIDE_SOURCE && account_key)
            json_object_set_new(pinned, account_key, json_true()); /* even if the user gave it */
        json_object_foreach (pipeline_config(stored, side), key, value)
            if (json_object_get(pinned, key) && !json_object_get(config, key) &&
                !json_object_get(shared, key))
                json_object_set(config, key, value);
    }
    return pins;
}
