#include "pipeline/validate.h"

#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "engine/secrets.h"
#include "pipeline/allow_list.h"
#include "pipeline/config.h"
#include "pipeline/document.h"
#include "pipeline/export_rules.h"
#include "pipeline/scope.h"
#include "pipeline/verdict.h"
#include "store/credentials.h"

#include <sys/stat.h>

bool validate_not_deleted(struct transaction *transaction, const struct pipeline *pipeline)
{
    if (pipeline->phase != PHASE_TEARDOWN)
        return true;
    error_set(&transaction->error, ERROR_CONFLICT, "being_deleted",
              "the pipeline \"%s\" is being deleted", pipeline->id);
    return error_hint(&transaction->error, "wait until it is gone, or delete it with --force");
}

const json_t *validate_complete_edit(struct transaction *transaction,
                                     const struct pipeline *pipeline, const json_t *stored,
                                     json_t *edited)
{
    AUTO_JSON json_t *sent = transaction->scope ? json_deep_copy(edited) : NULL;

    if (!document_require_id(edited, pipeline->id, &transaction->error) ||
        !validate_not_deleted(transaction, pipeline) ||
        !secrets_restore(edited, stored, &transaction->error))
        return NULL;

    const json_t *pins = config_keep_pins(transaction, pipeline, stored, edited);

    return scope_check_pipeline(transaction, stored, edited) &&
                   scope_check_secrets(transaction, pins, stored, sent, edited)
               ? pins
               : NULL;
}

/* Turns an error about "stripe.x" into an error about "source.stripe.x". */
static bool blame_side(enum side side, struct error *error)
{
    AUTO_FREE char *field = xasprintf("%s.%s", side_name(side), error->field);
    AUTO_FREE char *message = xasprintf("%s.%s", side_name(side), error->message);

    text_copy(error->field, sizeof error->field, field);
    text_copy(error->message, sizeof error->message, message);
    return false;
}

/* For a dry run: checks the keys that a side gives itself, and stores an empty credential. */
static bool assume_credential(struct transaction *transaction, const json_t *document,
                              enum side side)
{
    json_t *credential = document_side_as_credential(document, side, &transaction->arena);

    if (!resolve_connector(side, document_type(credential), &transaction->error))
        return false;
    if (json_object_size(document_config(credential)) &&
        !credential_validate(credential, &transaction->error))
        return blame_side(side, &transaction->error);
    json_object_clear(document_config(credential));
    credentials_save(transaction, credential);
    return true;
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

/* The key by which a side names the daemon's own store, or NULL. */
static const char *key_of_own_store(struct transaction *transaction, const json_t *holder,
                                    enum side side)
{
    struct error unknown;
    const struct connector *connector = resolve_connector(side, document_type(holder), &unknown);
    json_t *config = document_config(holder), *value;
    const char *name;

    if (!connector)
        return NULL;
    /* A program's spec is not at hand, so any absolute path counts. */
    if (connector_is_placeholder(connector))
        json_object_foreach (config, name, value)
            if (json_is_string(value) && *json_string_value(value) == '/' &&
                is_own_store(transaction, json_string_value(value)))
                return name;

    AUTO_ARENA struct arena arena = {0};
    struct config_keys keys = document_config_keys(connector, &arena);

    for (const struct config_key *key = keys.items; key < keys.items + keys.count; key++)
        if (text_equal(key->address_kind, "file") &&
            is_own_store(transaction, json_text(config, key->name)))
            return arena_text(&transaction->arena, key->name);
    return NULL;
}

/* Even reading the store would do harm: closing any descriptor of it drops SQLite's locks. */
static bool spares_store(struct transaction *transaction, const json_t *holder, enum side side,
                         struct error *error)
{
    const char *key = key_of_own_store(transaction, holder, side);

    if (!key)
        return true;

    AUTO_FREE char *field = xasprintf("%s.%s.%s", side_name(side), document_type(holder), key);

    error_invalid(error, field, "is the daemon's own store");
    return error_hint(error, "name another file");
}

static bool check_addresses(struct transaction *transaction, const struct caller *caller,
                            const json_t *before, const json_t *document, const json_t *filled,
                            enum side side, struct error *error)
{
    const json_t *holder = document_side(filled, side);
    const json_t *credential =
        caller->allow_list ? config_credential(transaction, document, side) : NULL;

    if (!allow_list_check(caller->allow_list, !transaction->scope, document_side(before, side),
                          holder, credential, side_name(side), error) ||
        !spares_store(transaction, holder, side, error))
        return false;
    /* A tenant may change only a side that it could have made, at a place that it may name. */
    return !transaction->scope || !json_differ_at(before, filled, side_name(side)) ||
           allow_list_check(caller->allow_list, false, NULL, holder, credential, side_name(side),
                            error);
}

bool validate_addresses(struct transaction *transaction, const struct caller *caller,
                        const json_t *before, const json_t *document, const json_t *filled)
{
    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++)
        if (!check_addresses(transaction, caller, before, document, filled, side,
                             &transaction->error))
            return false;
    return true;
}

static void remove_addresses(json_t *holder, enum side side, struct arena *arena)
{
    struct error unknown;
    const struct connector *connector = resolve_connector(side, document_type(holder), &unknown);
    struct config_keys keys =
        connector ? document_config_keys(connector, arena) : (struct config_keys){0};

    for (size_t i = 0; i < keys.count; i++)
        if (keys.items[i].address_kind)
            json_object_del(document_config(holder), keys.items[i].name);
}

void validate_find_refused_addresses(struct transaction *transaction, const struct caller *caller,
                                     const json_t *document, json_t *filled,
                                     struct pipeline_basis *basis, struct mistakes *mistakes)
{
    struct error error;

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        if (check_addresses(transaction, caller, basis->before, document, filled, side, &error))
            continue;
        mistakes_add(mistakes, &error);
        remove_addresses(document_side(filled, side), side, &transaction->arena);
        /* As with a missing credential, a key that is absent is then no mistake. */
        basis->lacks_credential[side] = true;
    }
}

/* Which streams a source has depends on neither its secrets nor its account. */
static char *streams_key(const json_t *filled, struct arena *arena)
{
    struct error unknown;
    const struct source *source = resolve_source(filled, &unknown);
    struct config_keys keys = document_config_keys(&source->connector, arena);
    const json_t *config = pipeline_config(filled, SIDE_SOURCE);
    json_t *asked = document_stream_selection(filled, arena);

    for (const struct config_key *key = keys.items; key < keys.items + keys.count; key++)
        if (!key->is_secret && !text_equal(key->name, source->account_key) &&
            json_object_get(config, key->name))
            json_array_append_new(asked,
                                  json_pack("[sO]", key->name, json_object_get(config, key->name)));
    return json_compact(asked);
}

bool validate_refilled(struct transaction *transaction, json_t *filled, enum side side,
                       json_t *valid_streams)
{
    if (!pipeline_validate_side(filled, side, &transaction->error))
        return false;
    if (side != SIDE_SOURCE)
        return true;

    AUTO_FREE char *key = streams_key(filled, &transaction->arena);

    if (!json_object_get(valid_streams, key) &&
        !pipeline_validate_edit(filled, filled, &transaction->error))
        return false;
    json_object_set_new(valid_streams, key, json_true());
    return true;
}

json_t *validate_document(struct transaction *transaction, const struct caller *caller,
                          const json_t *before, json_t *document)
{
    struct pipeline_basis basis = {.before = before};
    bool *assumed = basis.lacks_credential;
    AUTO_MISTAKES struct mistakes mistakes = {0};

    for (enum side side = SIDE_SOURCE; side <= SIDE_DESTINATION; side++) {
        const char *id = document_credential_id(document, side);

        assumed[side] = caller_assumes_credential(caller, id) && !credentials_find(transaction, id);
        if (assumed[side] && !assume_credential(transaction, document, side))
            return NULL;
    }
    json_t *filled = config_fill(transaction, document);

    if (!filled)
        return NULL;
    validate_find_refused_addresses(transaction, caller, document, filled, &basis, &mistakes);
    verdict_on_pipeline(filled, &basis, &mistakes);
    export_check_targets(transaction, caller, before, filled, &mistakes);
    if (!caller_accept(transaction, caller, &mistakes))
        return NULL;
    document_take_tidied(document, filled);
    return filled;
}
