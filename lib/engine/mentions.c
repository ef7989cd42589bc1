#include "engine/mentions.h"

#include "common/json.h"

#include <string.h>

struct search {
    const json_t *ids;
    json_t *rows_by_id;
};

/* JSON has several ways to write an unusual character, so only an id's plain start is looked for.
 */
static bool has_id(const struct record *row, const char *id)
{
    size_t plain = 0;

    while (id[plain] >= ' ' && id[plain] <= '~' && !strchr("\"\\/", id[plain]))
        plain++;
    return memmem(row->data, row->size, id, plain) != NULL;
}

static void mark_row(void *context, const struct record *row)
{
    const struct search *search = context;
    bool mentions = false;

    for (size_t i = 0; !row->deleted && !mentions && i < json_array_size(search->ids); i++)
        mentions = has_id(row, json_string_value(json_array_get(search->ids, i)) ?: "");
    json_object_set_new(json_object_get(search->rows_by_id, row->id), "mentions",
                        json_boolean(mentions));
}

bool mentions_mark_rows(const struct destination *destination, void *handle,
                        const struct stale_query *query, json_t *rows, struct error *error)
{
    if (!query->mentions || !destination->read_rows || !json_array_size(rows) ||
        json_object_get(json_array_get(rows, 0), "mentions"))
        return true;

    AUTO_JSON json_t *ids = json_array();
    AUTO_JSON json_t *rows_by_id = json_object();
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        json_array_append(ids, json_object_get(row, "id"));
        json_object_set(rows_by_id, json_text(row, "id"), row);
    }
    return destination->read_rows(handle, query->stream, query->account_id, ids, mark_row,
                                  &(struct search){query->mentions, rows_by_id}, error);
}
