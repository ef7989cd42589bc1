#include "store/credentials.h"

#include "common/json.h"
#include "common/mapping.h"
#include "store/labels.h"
#include "store/seal.h"

#define SELECT_CREDENTIALS                                                                         \
    "SELECT *, (SELECT count(*) FROM pipelines WHERE (source_credential = credentials.id"          \
    " OR destination_credential = credentials.id) AND " IN_SCOPE(                                  \
        "pipelines.id") ")"                                                                        \
                        " AS used_by FROM credentials"

void credentials_lock(struct transaction *transaction)
{
    transaction_lock(transaction, "credentials");
}

const struct lookup pipeline_credentials = {
    "SELECT credentials.* FROM pipelines AS own JOIN credentials"
    " ON credentials.id IN (source_credential, destination_credential) WHERE own.id = $id",
    "id", false};

static struct credentials credentials_of(struct transaction *transaction, const json_t *rows)
{
    static const struct mapping columns[] = {
        MAP(credential, id),         MAP(credential, document), MAP(credential, created_at),
        MAP(credential, updated_at), MAP(credential, used_by),  {0},
    };
    struct credentials found = {.count = json_array_size(rows)};

    if (found.count)
        found.items = arena_allocate(&transaction->arena, found.count, sizeof *found.items);
    for (size_t i = 0; i < found.count; i++)
        mapping_parse(columns, json_array_get(rows, i), &found.items[i], NULL);
    return found;
}

static struct credentials select_credentials(struct transaction *transaction, const char *sql,
                                             json_t *parameters)
{
    return credentials_of(transaction, labels_rows_in_scope(transaction, sql, parameters));
}

const struct credential *credentials_find(struct transaction *transaction, const char *id)
{
    static const char sql[] = "SELECT * FROM credentials WHERE id = $id";
    const json_t *preloaded = lookup_preloaded(transaction, &pipeline_credentials, id);

    return json_array_size(preloaded)
               ? credentials_of(transaction, preloaded).items
               : select_credentials(transaction, sql, json_pack("{ss}", "id", id)).items;
}

const struct credential *credentials_find_counted(struct transaction *transaction, const char *id)
{
    static const char sql[] = SELECT_CREDENTIALS " WHERE id = $id";

    return select_credentials(transaction, sql, json_pack("{ss}", "id", id)).items;
}

struct credentials credentials_list(struct transaction *transaction, struct page page)
{
    AUTO_BUFFER struct buffer sql = {0};
    json_t *parameters = page_parameters(page, NULL);

    buffer_add_text(&sql, SELECT_CREDENTIALS " WHERE id > coalesce($after_name, '')");
    if (transaction->scope)
        buffer_add_text(&sql, " AND id IN (SELECT credential_id FROM credential_labels)");
    labels_add_filter(&sql, parameters, LABELS_OF_CREDENTIAL, "credentials.id", transaction->scope);
    buffer_add_text(&sql, " ORDER BY id LIMIT $limit + 1");
    return select_credentials(transaction, sql.data, parameters);
}

json_t *credentials_document(struct transaction *transaction, const struct credential *credential)
{
    return seal_open_document(transaction, "credentials", credential->id, credential->document);
}

void credentials_save(struct transaction *transaction, const json_t *document)
{
    const char *id = json_text(document, "id");

    transaction_rows(transaction,
                     "INSERT INTO credentials VALUES ($id, $document, $now, $now) ON CONFLICT (id)"
                     " DO UPDATE SET document = excluded.document, updated_at = $now",
                     json_pack("{ss sO}", "id", id, "document",
                               seal_document(transaction, "credentials", id, document)));
    labels_store(transaction, LABELS_OF_CREDENTIAL, id, json_object_get(document, "labels"));
}

void credentials_remove(struct transaction *transaction, const char *id)
{
    transaction_rows(transaction, "DELETE FROM credentials WHERE id = $id",
                     json_pack("{ss}", "id", id));
}
