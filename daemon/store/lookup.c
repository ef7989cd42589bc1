#include "store/lookup.h"

#include "common/json.h"

#include <assert.h>

enum { MOST_LOOKUPS = 32 };

/* One lookup, for all the pipelines that want it. */
struct preload {
    const struct lookup *lookup;
    json_t *parameters, *rows, *rows_by_key;
};

static const char *sql_of(struct transaction *transaction, const struct lookup *lookup)
{
    const char *lock = transaction->driver->lock_row;

    return lookup->locks && *lock ? arena_printf(&transaction->arena, "%s%s", lookup->sql, lock)
                                  : lookup->sql;
}

static void want(struct transaction *transaction, struct preload *all, const struct lookup *lookup,
                 const char *pipeline_id)
{
    struct preload *preload = all;

    while (preload->lookup && preload->lookup != lookup)
        preload++;
    assert(preload < all + MOST_LOOKUPS && (lookup->key || !preload->lookup));
    if (!preload->lookup)
        *preload = (struct preload){lookup, transaction_own(transaction, json_array()), NULL,
                                    transaction_own(transaction, json_object())};
    json_array_append_new(preload->parameters, json_pack("{ss}", "id", pipeline_id));
    json_object_set_new(preload->rows_by_key, pipeline_id, json_array());
}

static void keep(struct transaction *transaction, const struct preload *preload)
{
    struct preloaded kept = {transaction->preloaded, preload->lookup, preload->rows_by_key};
    const char *only_id = json_text(json_array_get(preload->parameters, 0), "id");
    json_t *row;
    size_t i;

    json_array_foreach (preload->rows, i, row) {
        const char *key = preload->lookup->key ? json_text(row, preload->lookup->key) : only_id;

        if (!json_object_get(kept.rows_by_key, key))
            json_object_set_new(kept.rows_by_key, key, json_array());
        json_array_append(json_object_get(kept.rows_by_key, key), row);
    }
    transaction->preloaded = arena_copy(&transaction->arena, &kept, sizeof kept);
}

void lookup_preload(struct transaction *transaction, const struct lookup_request *requests,
                    size_t count)
{
    struct preload all[MOST_LOOKUPS + 1] = {0};

    if (!transaction->queue)
        return;
    for (const struct lookup_request *request = requests; request < requests + count; request++)
        for (const struct lookup *const *lookup = request->lookups; lookup && *lookup; lookup++)
            want(transaction, all, *lookup, request->pipeline_id);
    /* Locks come first, so that the other lookups see what their last holder has committed. */
    for (int locks = 1; locks >= 0; locks--)
        for (struct preload *each = all; each->lookup; each++)
            if (each->lookup->locks == locks)
                each->rows = transaction_ask_each(transaction, sql_of(transaction, each->lookup),
                                                  json_incref(each->parameters));
    for (const struct preload *each = all; each->lookup; each++) {
        transaction_await(transaction, each->rows);
        keep(transaction, each);
    }
}

json_t *lookup_preloaded(const struct transaction *transaction, const struct lookup *lookup,
                         const char *key)
{
    for (const struct preloaded *each = transaction->preloaded; each; each = each->next)
        if (each->lookup == lookup && !transaction_failed(transaction))
            return json_object_get(each->rows_by_key, key);
    return NULL;
}

json_t *lookup_rows(struct transaction *transaction, const struct lookup *lookup,
                    const char *pipeline_id)
{
    json_t *rows = lookup_preloaded(transaction, lookup, pipeline_id);

    return rows ? rows
                : transaction_rows(transaction, sql_of(transaction, lookup),
                                   json_pack("{ss}", "id", pipeline_id));
}
