#include "store/labels.h"

#include "common/json.h"

#include <string.h>

static const struct {
    const char *table, *key;
} owners[] = {
    [LABELS_OF_PIPELINE] = {"labels", "pipeline_id"},
    [LABELS_OF_CREDENTIAL] = {"credential_labels", "credential_id"},
};

/* Appends the test of `label` for one term. Labels sort bytewise, and ">" follows "=". */
static void add_label_test(struct buffer *sql, json_t *parameters, const char *term, int name_size)
{
    AUTO_FREE char *name = xasprintf("label%zu", json_object_size(parameters));
    AUTO_FREE char *end = xasprintf("%s_end", name);
    const char *equals = strchr(term, '=');

    json_object_set_new(parameters, name,
                        json_sprintf("%.*s%s", name_size, term, equals ? equals : "="));
    if (equals) {
        buffer_printf(sql, "label = $%s", name);
        return;
    }
    json_object_set_new(parameters, end, json_sprintf("%s>", term));
    buffer_printf(sql, "label >= $%s AND label < $%s", name, end);
}

void labels_add_filter(struct buffer *sql, json_t *parameters, enum label_owner owner,
                       const char *column, const json_t *terms)
{
    const char *table = owners[owner].table, *key = owners[owner].key;

    for (size_t i = 0; i < json_array_size(terms); i++) {
        const char *term = json_string_value(json_array_get(terms, i)), *equals = strchr(term, '=');
        bool is_negated = equals && equals > term && equals[-1] == '!';

        /* With IN, the few pipelines of one tenant are found through the index of labels. */
        if (is_negated)
            buffer_printf(sql, " AND NOT EXISTS (SELECT 1 FROM %s AS own WHERE own.%s = %s AND ",
                          table, key, column);
        else
            buffer_printf(sql, " AND %s IN (SELECT own.%s FROM %s AS own WHERE ", column, key,
                          table);
        add_label_test(sql, parameters, term, (int)strcspn(term, "=") - is_negated);
        buffer_add_char(sql, ')');
    }
}

json_t *labels_rows_in_scope(struct transaction *transaction, const char *sql, json_t *parameters)
{
    static const char opening[] = "/*in scope:", closing[] = "*/true";
    AUTO_BUFFER struct buffer limited = {0};

    if (!transaction->scope)
        return transaction_rows(transaction, sql, parameters);
    parameters = parameters ? parameters : json_object();
    for (const char *start; (start = strstr(sql, opening));) {
        const char *name = start + strlen(opening), *end = strstr(name, closing);
        AUTO_FREE char *column = xstrndup(name, (size_t)(end - name));

        buffer_printf(&limited, "%.*s(true", (int)(start - sql), sql);
        labels_add_filter(&limited, parameters, LABELS_OF_PIPELINE, column, transaction->scope);
        buffer_add_char(&limited, ')');
        sql = end + strlen(closing);
    }
    buffer_add_text(&limited, sql);
    return transaction_rows(transaction, limited.data, parameters);
}

void labels_store(struct transaction *transaction, enum label_owner owner, const char *id,
                  json_t *labels)
{
    AUTO_FREE char *clear =
        xasprintf("DELETE FROM %s WHERE %s = $id", owners[owner].table, owners[owner].key);
    AUTO_FREE char *insert =
        xasprintf("INSERT INTO %s VALUES ($id, $name || '=' || $value) ON CONFLICT DO NOTHING",
                  owners[owner].table);
    const char *name;
    json_t *value;

    transaction_ask(transaction, clear, json_pack("{ss}", "id", id));
    json_object_foreach (labels, name, value)
        transaction_ask(transaction, insert,
                        json_pack("{ss ss sO}", "id", id, "name", name, "value", value));
}

json_t *labels_find(struct transaction *transaction, enum label_owner owner, const char *id)
{
    AUTO_FREE char *sql =
        xasprintf("SELECT label FROM %s WHERE %s = $id", owners[owner].table, owners[owner].key);
    const json_t *rows = transaction_rows(transaction, sql, json_pack("{ss}", "id", id));
    json_t *labels = transaction_own(transaction, json_object());

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const char *label = json_text_or(json_array_get(rows, i), "label", "");
        size_t size = strcspn(label, "=");

        json_object_setn_new(labels, label, size, json_string(label + size + (label[size] != 0)));
    }
    return labels;
}

json_t *labels_commonest(struct transaction *transaction, struct page page)
{
    static const char sql[] =
        "SELECT label, count(*) AS count FROM labels"
        " WHERE " IN_SCOPE("labels.pipeline_id") " GROUP BY label"
                                                 " ORDER BY count DESC, label LIMIT $limit + 1";

    return labels_rows_in_scope(transaction, sql, page_parameters(page, NULL));
}
