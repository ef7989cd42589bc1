/*
 * A connection to Postgres on which every wait has an end. Errors say whether a retry can help,
 * and never quote the URL.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <libpq-fe.h>

#define AUTO_RESULT __attribute__((cleanup(link_clear_result)))

#define READ_ONLY_HINT                                                                             \
    "the url must lead to the primary server. A host may also make a database read-only when its " \
    "disk or quota is full"

enum { TEXT_OID = 25 };

struct link {
    PGconn *connection; /* NULL once it has been given up */
    int patience;       /* seconds that a statement may take */
    double opened_at;   /* on the monotonic clock */
};

/* The values of a statement. Without `sizes` they are text; with them, in binary form. */
struct link_values {
    int count;
    const Oid *types;
    const char *const *values;
    const int *sizes, *formats;
};

/* Checks the config's URL and CA, with no I/O. */
bool link_validate(const json_t *config, struct error *error) MUST_CHECK;
bool link_open(struct link *link, const json_t *config, struct error *error) MUST_CHECK;
void link_close(struct link *link);

/* Without `values`, `sql` may be several statements. Returns the last result, or NULL. */
PGresult *link_run(struct link *link, const char *sql, const struct link_values *values,
                   struct error *error) MUST_CHECK;
/*
 * A statement that the server keeps under `name` until the connection ends, so not for use through
 * a pooler. If a table has since gained a column that it would return, the connection is given up.
 */
bool link_prepare(struct link *link, const char *name, const char *sql,
                  const struct link_values *values, struct error *error) MUST_CHECK;
PGresult *link_run_prepared(struct link *link, const char *name, const struct link_values *values,
                            struct error *error) MUST_CHECK;
/* Sends and empties `data`, once link_run has started a COPY FROM STDIN. */
bool link_copy(struct link *link, struct buffer *data, struct error *error) MUST_CHECK;
bool link_copy_end(struct link *link, struct error *error) MUST_CHECK;

static inline void link_clear_result(PGresult **result)
{
    PQclear(*result);
}
