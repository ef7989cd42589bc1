#include "connectors/postgres/second_connection.h"

#include "connectors/postgres/upsert.h"

bool postgres_start_beside(struct sql_destination *db, const char *statement, struct error *error)
{
    struct postgres *postgres = postgres_of(db);

    postgres->second.statement_seconds = postgres->connection.statement_seconds;
    return (postgres->second.server ||
            postgres_log_in(&postgres->second, &postgres->config.login, error)) &&
           pg_start(&postgres->second, statement, error);
}

bool postgres_poll_beside(struct sql_destination *db, bool *is_done, struct error *error)
{
    return pg_poll(&postgres_of(db)->second, is_done, error);
}

/* The server sees that its client has gone only when it has a result to send. */
void postgres_leave_beside(struct sql_destination *db)
{
    pg_close(&postgres_of(db)->second);
}
