/*
 * Statements that wait to share a round trip to the store. Writes with the same text, for different
 * pipelines, become one statement.
 */
#pragma once

#include "store/driver.h"

/* A zeroed struct is an empty queue. */
struct statement_queue {
    struct queued_statement *items;
    size_t count;
};

/*
 * Adds a statement that runs after all that are queued, and before all that follow. Consumes
 * `parameters`, an array. `rows` gets the result.
 */
void statement_queue_add(struct statement_queue *queue, const char *sql, json_t *parameters,
                         json_t *rows);
/*
 * Adds a write to one pipeline's rows in `table`. It keeps its order only with the pipeline's other
 * writes to that table. Consumes `parameters`, an object.
 */
void statement_queue_add_write(struct statement_queue *queue, const char *table,
                               const char *pipeline_id, const char *sql, json_t *parameters);

/* Whether a queued statement has yet to fill these rows. */
bool statement_queue_owes(const struct statement_queue *queue, const json_t *rows);
/* Runs the statements and empties the queue. `finish` is called on each one's rows. */
bool statement_queue_send(struct statement_queue *queue, const struct driver *driver,
                          void *connection, void (*finish)(json_t *rows), struct error *error);
void statement_queue_clear(struct statement_queue *queue);
