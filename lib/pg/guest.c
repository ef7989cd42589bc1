#include "pg/guest.h"

#include "common/alloc.h"
#include "common/clock.h"
#include "common/text.h"

#include <poll.h>
#include <sys/param.h>

enum { LONGEST_FIRST_TRY = 5 };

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

static long first_try_seconds(PGconn *server)
{
    PQconninfoOption *options = must_allocate(PQconninfo(server));
    long seconds = 0;

    for (const PQconninfoOption *option = options; option->keyword; option++)
        if (text_equal(option->keyword, "connect_timeout") && option->val)
            seconds = strtol(option->val, NULL, 10);
    PQconninfoFree(options);
    return seconds > 0 ? MIN(seconds, LONGEST_FIRST_TRY) : LONGEST_FIRST_TRY;
}

/* False if the login has neither succeeded nor failed in time. */
static bool await_login(PGconn *server)
{
    double deadline = clock_monotonic() + (double)first_try_seconds(server);
    PostgresPollingStatusType step = PGRES_POLLING_WRITING;

    while (step == PGRES_POLLING_READING || step == PGRES_POLLING_WRITING) {
        struct pollfd socket = {PQsocket(server), step == PGRES_POLLING_READING ? POLLIN : POLLOUT,
                                0};
        double left = deadline - clock_monotonic();

        if (left <= 0)
            return false;
        if (poll(&socket, 1, (int)(left * 1000) + 1) > 0)
            step = PQconnectPoll(server);
    }
    return true;
}

/*
 * libpq prints a warning of the login, such as a changed collation, unless the connection already
 * has a processor. So a guest logs in step by step. Only libpq's blocking calls can pass from a
 * silent host to the next, so PQreset starts a slow login again.
 */
PGconn *pg_connect(const char *const *keys, const char *const *values)
{
    PGconn *server =
        must_allocate((is_guest ? PQconnectStartParams : PQconnectdbParams)(keys, values, 1));

    PQsetNoticeProcessor(server, ignore_notice, NULL);
    if (is_guest && PQstatus(server) != CONNECTION_BAD && !await_login(server))
        PQreset(server);
    return server;
}
