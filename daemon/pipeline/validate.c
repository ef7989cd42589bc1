#include "pipeline/validate.h"

#include "api/body.h"
#include "api/view.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/allow_list.h"
#include "scheduler/configs.h"
#include "store/credentials.h"
#include "store/pipelines.h"

#include <string.h>
#include <sys/stat.h>

json_t *vet_target(struct transaction *transaction, const json_t *arguments)
{
    json_t *pipeline = pipelines_require(transaction, json_text(arguments, "id"));

    return pipeline && view_matches(transaction, "pipeline", pipeline, arguments) ? pipeline : NULL;
}

static bool is_live(struct transaction *transaction, const json_t *pipeline)
{
    if (pipelines_status(pipeline) != STATUS_TEARDOWN)
        return true;
    error_set(&transaction->error, ERROR_CONFLICT, "being_deleted",
              "the pipeline \"%s\" is being deleted", json_text(pipeline, "id"));
    return error_hint(&transaction->error, "wait until it is gone, or delete it with --force");
}

json_t *vet_runnable(struct transaction *transaction, const json_t *pipeline)
{
    return pipeline && is_live(transaction, pipeline) ? configs_of(transaction, pipeline) : NULL;
}

bool vet_edit(struct transaction *transaction, json_t *pipeline, const json_t *stored,
              json_t *edited)
{
    if (!body_take_id(edited, json_text(pipeline, "id"), &transaction->error) ||
        !is_live(transaction, pipeline) || !secrets_restore(edited, stored, &transaction->error))
        return false;
    configs_keep_pins(transaction, pipeline, stored, edited);
    return true;
}

/* The id of that side's credential, if a dry run is to take it on trust. */
static const char *assumed_credential(const json_t *document, enum side side,
                                      const json_t *arguments)
{
    const char *id = json_text(pipeline_config(document, side), "credential_id");
    AUTO_FREE char *list = xasprintf(",%s,", json_text_or(arguments, "assume_credentials", ""));
    AUTO_FREE char *item = xasprintf(",%s,", id ? id : "");

    return id && *id && strstr(list, item) ? id : NULL;
}

/* Turns an error about "stripe.x" into one about "source.stripe.x". */
static bool blame_side(enum side side, struct error *error)
{
    AUTO_FREE char *field = xasprintf("%s.%s", side_name(side), error->field);
    AUTO_FREE char *message = xasprintf("%s.%s", side_name(side), error->message);

    text_copy(error->field, sizeof error->field, field);
    text_copy(error->message, sizeof error->message, message);
    return false;
}

/* Checks the keys that a side gives itself, and stands an empty credential in for the rest. */
static bool assume(struct transaction *transaction, const json_t *document, enum side side,
                   const char *id)
{
    const char *type = json_text_or(json_object_get(document, side_name(side)), "type", "");
    AUTO_JSON json_t *credential = json_pack("{ss ss so}", "id", id, "type", type, type,
                                             json_deep_copy(pipeline_config(document, side)));

    json_object_del(json_object_get(credential, type), "credential_id");
    if (!resolve_connector(side, type, &transaction->error))
        return false;
    if (json_object_size(json_object_get(credential, type)) &&
        !credential_validate(credential, &transaction->error))
        return blame_side(side, &transaction->error);
    json_object_clear(json_object_get(credential, type));
    credentials_save(transaction, credential);
    return true;
}

/* For a pipeline that lacks the keys of a credential which does not exist yet. */
static bool validate_in_part(json_t *filled, const json_t *before, const bool assumed[],
                             struct error *error)
{
    if (!pipeline_validate_shape(filled, error))
        return false;
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (!assumed[side] && !pipeline_validate_side(filled, side, error))
            return false;
    return pipeline_validate_streams(filled, before, error);
}

static bool is_own_store(const struct transaction *transaction, const char *path)
{
    static const char *const endings[] = {"", "-wal", "-shm"};
    struct stat theirs, ours;

    if (!path || stat(path, &theirs) != 0)
        return false;
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        AUTO_FREE char *own = xasprintf("%s%s", transaction->location, endings[i]);

        if (stat(own, &ours) == 0 && ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino)
            return true;
    }
    return false;
}

/* Even to read it would be harmful: closing any descriptor of a file drops SQLite's locks on it. */
static bool spares_store(struct transaction *transaction, const json_t *filled, enum side side)
{
    static const char *const keys[] = {"path", "openapi_spec"};
    const char *type = json_text(json_object_get(filled, side_name(side)), "type");

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (is_own_store(transaction, json_text(pipeline_config(filled, side), keys[i]))) {
            AUTO_FREE char *field = xasprintf("%s.%s.%s", side_name(side), type, keys[i]);

            error_invalid(&transaction->error, field, "is the daemon's own store");
            return error_hint(&transaction->error, "name another file");
        }
    return true;
}

bool vet_places(struct transaction *transaction, const json_t *before, const json_t *document,
                const json_t *filled, const json_t *arguments)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const char *name = side_name(side);

        if (!allow_change(json_object_get(arguments, "allowed"), json_object_get(before, name),
                          json_object_get(filled, name),
                          configs_credential(transaction, document, side), name,
                          &transaction->error) ||
            !spares_store(transaction, filled, side))
            return false;
    }
    return true;
}

json_t *vet_document(struct transaction *transaction, const json_t *before, json_t *document,
                     const json_t *arguments)
{
    bool assumed[] = {false, false};

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const char *id = assumed_credential(document, side, arguments);

        assumed[side] = id && !credentials_find(transaction, id);
        if (assumed[side] && !assume(transaction, document, side, id))
            return NULL;
    }
    json_t *filled = configs_fill(transaction, document), *value;
    const char *key;

    /* First, since validation may read a file that the document names. */
    if (!filled || !vet_places(transaction, before, document, filled, arguments))
        return NULL;
    if (!(assumed[SIDE_SOURCE] || assumed[SIDE_DESTINATION]
              ? validate_in_part(filled, before, assumed, &transaction->error)
              : pipeline_validate_edit(filled, before, &transaction->error)))
        return NULL;
    /* Validation trims secrets, and they are stored as trimmed. */
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        json_object_foreach (pipeline_config(filled, side), key, value)
            if (json_object_get(pipeline_config(document, side), key))
                json_object_set(pipeline_config(document, side), key, value);
    return filled;
}
