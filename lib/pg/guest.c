#include "pg/guest.h"

#include "common/alloc.h"

static bool is_guest;

void pg_become_guest(void)
{
    is_guest = true;
}

bool pg_is_guest(void)
{
    return is_guest;
}

static void ignore_notice(void *context, const char *message)
{
    (void)context;
    (void)message;
}

/*
 * libpq prints a warning of the login, such as a changed collation, unless the connection already
 * has a processor. Only its blocking calls apply connect_timeout to each host in turn. So a guest
 * starts a connection, sets the processor, and has PQreset make it again.
 */
PGconn *pg_connect(const char *const *keys, const char *const *values)
{
    PGconn *server =
        must_allocate((is_guest ? PQconnectStartParams : PQconnectdbParams)(keys, values, 1));

    PQsetNoticeProcessor(server, ignore_notice, NULL);
    if (is_guest && PQstatus(server) != CONNECTION_BAD)
        PQreset(server);
    return server;
}
