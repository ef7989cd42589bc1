#include "connectors/postgres/connection_cache.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "pg/guest.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

/* Short, so that an idle pipeline holds no connection and a revoked login soon stops working. */
static const double KEPT_SECONDS = 0.25, OLDEST_SECONDS = 30;

static struct {
    pthread_mutex_t lock;
    struct pg_connection connection;
    char *address;
    double kept_until;
    bool watched;
} cache = {.lock = PTHREAD_MUTEX_INITIALIZER};

char *connection_address(const struct postgres_login *login)
{
    AUTO_FREE char *rds = login->rds ? json_compact(login->rds) : NULL;
    const char *server = rds ?: login->settings.url ?: "";

    return xasprintf("%zu %s%s", strlen(server), server, login->settings.ca_pem ?: "");
}

static void discard(void)
{
    pg_close(&cache.connection);
    free(cache.address);
    cache.address = NULL;
}

/* The lock stays taken, so that the watcher does not run while the libraries are shut down. */
static void discard_at_exit(void)
{
    pthread_mutex_lock(&cache.lock);
    discard();
}

static void register_exit(void)
{
    atexit(discard_at_exit);
}

static void *discard_when_unwanted(void *context)
{
    pthread_mutex_lock(&cache.lock);
    while (cache.connection.server && clock_monotonic() < cache.kept_until) {
        double until = cache.kept_until;
        struct timespec time = {(time_t)until, (long)(fmod(until, 1) * 1e9)};

        pthread_mutex_unlock(&cache.lock);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        pthread_mutex_lock(&cache.lock);
    }
    discard();
    cache.watched = false;
    pthread_mutex_unlock(&cache.lock);
    return context;
}

/* Input on an idle connection means that the server is ending the session. */
bool connection_is_reusable(const struct pg_connection *connection)
{
    return connection->server && clock_monotonic() - connection->opened_at < OLDEST_SECONDS &&
           PQtransactionStatus(connection->server) == PQTRANS_IDLE &&
           poll(&(struct pollfd){PQsocket(connection->server), POLLIN, 0}, 1, 0) == 0;
}

bool connection_cache_open(struct pg_connection *connection, const struct postgres_login *login,
                           struct error *error)
{
    AUTO_FREE char *address = connection_address(login);

    pthread_mutex_lock(&cache.lock);
    if (text_equal(address, cache.address) && connection_is_reusable(&cache.connection)) {
        connection->server = cache.connection.server;
        connection->opened_at = cache.connection.opened_at;
        cache.connection.server = NULL;
    }
    discard();
    pthread_mutex_unlock(&cache.lock);
    return connection->server || postgres_log_in(connection, login, error);
}

void connection_cache_close(struct pg_connection *connection, const struct postgres_login *login)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_t watcher;

    if (pg_is_guest() || !connection_is_reusable(connection)) {
        pg_close(connection);
        return;
    }
    pthread_once(&once, register_exit);
    pthread_mutex_lock(&cache.lock);
    discard();
    cache.connection = *connection;
    connection->server = NULL;
    cache.address = connection_address(login);
    cache.kept_until = clock_monotonic() + KEPT_SECONDS;
    if (!cache.watched && pthread_create(&watcher, NULL, discard_when_unwanted, NULL) == 0)
        cache.watched = pthread_detach(watcher) == 0;
    if (!cache.watched)
        discard();
    pthread_mutex_unlock(&cache.lock);
}
