#include "store/statement_queue.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

struct queued_statement {
    struct statement statement;
    const char *table; /* NULL unless it is a write */
    json_t *pipelines; /* whose rows it writes, as the keys of an object */
};

static struct queued_statement *append(struct statement_queue *queue, const char *sql,
                                       json_t *parameters, json_t *rows)
{
    queue->items = xreallocarray(queue->items, queue->count + 1, sizeof *queue->items);
    queue->items[queue->count] = (struct queued_statement){{xstrdup(sql), parameters, rows}, 0, 0};
    return &queue->items[queue->count++];
}

void statement_queue_add(struct statement_queue *queue, const char *sql, json_t *parameters,
                         json_t *rows)
{
    append(queue, sql, parameters, json_incref(rows));
}

/* The earliest statement that the write can join, or NULL. */
static struct queued_statement *find_same(const struct statement_queue *queue, const char *table,
                                          const char *pipeline_id, const char *sql)
{
    struct queued_statement *same = NULL;

    for (size_t i = queue->count; i-- > 0 && queue->items[i].table;) {
        struct queued_statement *each = &queue->items[i];

        if (!text_equal(each->table, table))
            continue;
        if (json_object_get(each->pipelines, pipeline_id))
            break;
        if (text_equal(each->statement.sql, sql))
            same = each;
    }
    return same;
}

void statement_queue_add_write(struct statement_queue *queue, const char *table,
                               const char *pipeline_id, const char *sql, json_t *parameters)
{
    struct queued_statement *write =
        strstr(sql, EACH_ROW) ? find_same(queue, table, pipeline_id, sql) : NULL;

    if (!write) {
        write = append(queue, sql, json_array(), json_array());
        write->table = table;
        write->pipelines = json_object();
    }
    json_array_append_new(write->statement.parameters, parameters);
    json_object_set_new_nocheck(write->pipelines, pipeline_id, json_true());
}

bool statement_queue_owes(const struct statement_queue *queue, const json_t *rows)
{
    for (size_t i = 0; i < queue->count; i++)
        if (queue->items[i].statement.rows == rows)
            return true;
    return false;
}

bool statement_queue_send(struct statement_queue *queue, const struct driver *driver,
                          void *connection, void (*finish)(json_t *rows), struct error *error)
{
    AUTO_FREE struct statement *statements = xcalloc(queue->count + 1, sizeof *statements);

    for (size_t i = 0; i < queue->count; i++)
        statements[i] = queue->items[i].statement;

    bool ok = !queue->count || driver->query_all(connection, statements, queue->count, error);

    for (size_t i = 0; ok && i < queue->count; i++)
        finish(statements[i].rows);
    statement_queue_clear(queue);
    return ok;
}

void statement_queue_clear(struct statement_queue *queue)
{
    for (struct queued_statement *each = queue->items; queue->count; queue->count--, each++) {
        free((char *)each->statement.sql);
        json_decref(each->statement.parameters);
        json_decref(each->statement.rows);
        json_decref(each->pipelines);
    }
    free(queue->items);
    queue->items = NULL;
}
