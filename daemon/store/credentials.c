#include "store/credentials.h"

#include "common/json.h"
#include "store/seal.h"

#define SELECT_CREDENTIALS                                                                         \
    "SELECT *, (SELECT count(*) FROM pipelines WHERE source_credential = credentials.id"           \
    " OR destination_credential = credentials.id) AS used_by FROM credentials"

void credentials_lock(struct transaction *transaction)
{
    transaction_lock(transaction, "credentials");
}

json_t *credentials_find(struct transaction *transaction, const char *id)
{
    return transaction_row(transaction, "SELECT * FROM credentials WHERE id = $id",
                           json_pack("{ss}", "id", id));
}

json_t *credentials_find_counted(struct transaction *transaction, const char *id)
{
    return transaction_row(transaction, SELECT_CREDENTIALS " WHERE id = $id",
                           json_pack("{ss}", "id", id));
}

json_t *credentials_list(struct transaction *transaction, struct page page)
{
    return transaction_rows(transaction,
                            SELECT_CREDENTIALS " WHERE id > coalesce($after_name, '')"
                                               " ORDER BY id LIMIT $limit + 1",
                            page_parameters(page, NULL));
}

json_t *credentials_document(struct transaction *transaction, const json_t *credential)
{
    return seal_open_document(transaction, "credentials", json_text(credential, "id"),
                              json_text(credential, "document"));
}

void credentials_save(struct transaction *transaction, const json_t *document)
{
    const char *id = json_text(document, "id");

    transaction_rows(transaction,
                     "INSERT INTO credentials VALUES ($id, $document, $now, $now) ON CONFLICT (id)"
                     " DO UPDATE SET document = excluded.document, updated_at = $now",
                     json_pack("{ss sO}", "id", id, "document",
                               seal_document(transaction, "credentials", id, document)));
}

void credentials_remove(struct transaction *transaction, const char *id)
{
    transaction_rows(transaction, "DELETE FROM credentials WHERE id = $id",
                     json_pack("{ss}", "id", id));
}
