#include "connectors/postgres/connection_cache.h"

#include "common/clock.h"
#include "common/json.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>

/* An idle pipeline holds no connection, and a login that is revoked must not work for long. */
static const double KEPT_SECONDS = 0.25, OLDEST_SECONDS = 30;

static struct {
    pthread_mutex_t lock;
    struct link link;
    json_t *address;
    double kept_until;
    bool watched;
} spare = {.lock = PTHREAD_MUTEX_INITIALIZER};

static json_t *address_of(const json_t *config)
{
    return json_pack("[s? s? s?]", json_text(config, "url"), json_text(config, "connection_string"),
                     json_text(config, "ssl_ca_pem"));
}

static void discard(void)
{
    link_close(&spare.link);
    json_decref(spare.address);
    spare.address = NULL;
}

/* The lock stays taken, so that the watcher does not run while the libraries are shut down. */
static void discard_at_exit(void)
{
    pthread_mutex_lock(&spare.lock);
    discard();
}

static void register_exit(void)
{
    atexit(discard_at_exit);
}

static void *discard_when_unwanted(void *context)
{
    pthread_mutex_lock(&spare.lock);
    while (spare.link.connection && clock_monotonic() < spare.kept_until) {
        double until = spare.kept_until;
        struct timespec time = {(time_t)until, (long)(fmod(until, 1) * 1e9)};

        pthread_mutex_unlock(&spare.lock);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
        pthread_mutex_lock(&spare.lock);
    }
    discard();
    spare.watched = false;
    pthread_mutex_unlock(&spare.lock);
    return context;
}

/* A server speaks unasked only to end the session. */
static bool is_reusable(const struct link *link)
{
    return link->connection && clock_monotonic() - link->opened_at < OLDEST_SECONDS &&
           PQtransactionStatus(link->connection) == PQTRANS_IDLE &&
           poll(&(struct pollfd){PQsocket(link->connection), POLLIN, 0}, 1, 0) == 0;
}

bool spare_open(struct link *link, const json_t *config, struct error *error)
{
    AUTO_JSON json_t *address = address_of(config);

    pthread_mutex_lock(&spare.lock);
    if (json_equal(address, spare.address) && is_reusable(&spare.link)) {
        link->connection = spare.link.connection;
        link->opened_at = spare.link.opened_at;
        spare.link.connection = NULL;
    }
    discard();
    pthread_mutex_unlock(&spare.lock);
    return link->connection || link_open(link, config, error);
}

void spare_close(struct link *link, const json_t *config)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_t watcher;

    if (!is_reusable(link)) {
        link_close(link);
        return;
    }
    pthread_once(&once, register_exit);
    pthread_mutex_lock(&spare.lock);
    discard();
    spare.link = *link;
    link->connection = NULL;
    spare.address = address_of(config);
    spare.kept_until = clock_monotonic() + KEPT_SECONDS;
    if (!spare.watched && pthread_create(&watcher, NULL, discard_when_unwanted, NULL) == 0)
        spare.watched = pthread_detach(watcher) == 0;
    if (!spare.watched)
        discard();
    pthread_mutex_unlock(&spare.lock);
}
