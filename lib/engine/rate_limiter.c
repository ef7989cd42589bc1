#include "engine/rate_limiter.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOT_COUNT = 16384, PROBES = 8, BUCKET_TOKENS = 3 };
static const double SLOWDOWN_STEP = 1.5, SLOWDOWN_LIMIT = 8, SLOWDOWN_HALF_LIFE = 5;
/*
 * An isolated 429 most often means that requests bunched up in transit, so slow down only a little.
 */
static const double FIRST_SLOWDOWN_STEP = 1.1;
/* A backoff halves the rate at once, twice at most, and takes half an hour to undo each halving. */
static const double BACKOFF_HALF_LIFE = 1800, MOST_HALVINGS = 2;
/* Requests at the old rate may be refused for this many seconds more. */
static const double BACKOFF_SETTLING = 3;

struct bucket {
    _Atomic uint64_t key;
    _Atomic double full_at;      /* taking a token adds one interval */
    _Atomic double recovered_at; /* the rate is lower until then; the later, the lower */
    _Atomic double slowed_at;
    _Atomic double backoff_ends_at, backed_off_at; /* like the last two */
};

/*
 * In seconds: the most that a reservation covers, how long it stays valid after it is due, and the
 * wait after the reserver has failed.
 */
static const double LONGEST_RESERVATION = 0.2, RESERVATION_GRACE = 1, RESERVER_RETRY = 0.5;

/* Tokens that this process has reserved. They fall due one interval apart, like a bucket's. */
struct reservation {
    uint64_t key;
    double due_at; /* of the next one */
    int left, size;
};

struct rate_limiter {
    int descriptor;
    struct bucket *buckets;

    pthread_mutex_t lock; /* guards the members below */
    struct reserver reserver;
    struct reservation *reservations;
    size_t reservation_count;
};

static const size_t table_size = SLOT_COUNT * sizeof(struct bucket);

struct rate_limiter *rate_limiter_attach(int descriptor, struct error *error)
{
    void *table = mmap(NULL, table_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);

    if (table == MAP_FAILED) {
        error_set(error, ERROR_TRANSIENT, "system", "cannot map the request budget: %m");
        close(descriptor);
        return NULL;
    }
    struct rate_limiter *limiter = xmalloc(sizeof *limiter);

    *limiter = (struct rate_limiter){
        .descriptor = descriptor, .buckets = table, .lock = PTHREAD_MUTEX_INITIALIZER};
    return limiter;
}

struct rate_limiter *rate_limiter_new(struct error *error)
{
    int descriptor = memfd_create("syncd-budget", MFD_CLOEXEC);

    if (descriptor >= 0 && ftruncate(descriptor, (off_t)table_size) == 0)
        return rate_limiter_attach(descriptor, error);
    error_set(error, ERROR_TRANSIENT, "system", "cannot make the request budget: %m");
    if (descriptor >= 0)
        close(descriptor);
    return NULL;
}

int rate_limiter_descriptor(const struct rate_limiter *limiter)
{
    return limiter->descriptor;
}

void rate_limiter_free(struct rate_limiter *limiter)
{
    if (!limiter)
        return;
    munmap(limiter->buckets, table_size);
    close(limiter->descriptor);
    free(limiter->reservations);
    free(limiter);
}

/*
 * A bucket that is full and not slowed down equals a new one, so its slot can be reused. If no slot
 * can be, two names share a bucket, which errs on the slow side.
 */
static struct bucket *bucket_for(struct rate_limiter *limiter, uint64_t key, double now)
{
    for (uint64_t i = 0; i < PROBES; i++)
        if (limiter->buckets[(key + i) % SLOT_COUNT].key == key)
            return &limiter->buckets[(key + i) % SLOT_COUNT];
    for (uint64_t i = 0; i < PROBES; i++) {
        struct bucket *bucket = &limiter->buckets[(key + i) % SLOT_COUNT];
        uint64_t former = bucket->key;

        if (bucket->full_at + 1 < now && bucket->recovered_at < now &&
            bucket->backoff_ends_at < now &&
            (atomic_compare_exchange_strong(&bucket->key, &former, key) || former == key))
            return bucket;
    }
    return &limiter->buckets[key % SLOT_COUNT];
}

static double brief_slowdown_of(const struct bucket *bucket, double now)
{
    return exp2(fmax(bucket->recovered_at - now, 0) / SLOWDOWN_HALF_LIFE);
}

static double slowdown_of(const struct bucket *bucket, double now)
{
    return fmax(brief_slowdown_of(bucket, now),
                exp2(fmax(bucket->backoff_ends_at - now, 0) / BACKOFF_HALF_LIFE));
}

/* Takes a token if there is one and `taking` is set. Returns the seconds until there is one. */
static double draw(struct bucket *bucket, double rate, double now, bool taking)
{
    double interval = slowdown_of(bucket, now) / rate, full_at = bucket->full_at, wait;

    do
        wait = fmax(full_at - now - (BUCKET_TOKENS - 1) * interval, 0);
    while (
        taking && wait == 0 &&
        !atomic_compare_exchange_weak(&bucket->full_at, &full_at, fmax(full_at, now) + interval));
    return wait;
}

void rate_limiter_set_reserver(struct rate_limiter *limiter, const struct reserver *reserver)
{
    pthread_mutex_lock(&limiter->lock);
    limiter->reserver = reserver ? *reserver : (struct reserver){0};
    limiter->reservation_count = 0;
    pthread_mutex_unlock(&limiter->lock);
}

/* Only an expired reservation's slot is reused: two keys that evicted each other would starve. */
static struct reservation *reservation_for(struct rate_limiter *limiter, uint64_t key, double now)
{
    size_t place = limiter->reservation_count;

    for (size_t i = 0; i < limiter->reservation_count; i++) {
        if (now > limiter->reservations[i].due_at + RESERVATION_GRACE)
            place = i;
        else if (limiter->reservations[i].key == key)
            return &limiter->reservations[i];
    }
    if (place == limiter->reservation_count)
        limiter->reservations = xreallocarray(limiter->reservations, ++limiter->reservation_count,
                                              sizeof *limiter->reservations);
    limiter->reservations[place] = (struct reservation){.key = key, .due_at = now};
    return &limiter->reservations[place];
}

/*
 * Like `draw`, but from the reservation. Expired tokens are lost to every process, so a reservation
 * starts at one token, and doubles only while the tokens are being used up.
 */
static double draw_reserved(struct rate_limiter *limiter, const struct quota *quota, double now,
                            bool taking)
{
    struct reservation *reservation = reservation_for(limiter, quota->key, now);
    double interval = slowdown_of(bucket_for(limiter, quota->key, now), now) / quota->rate;

    if (!reservation->left && now >= reservation->due_at - BUCKET_TOKENS * interval) {
        int size = (int)fmax(fmin(reservation->size * 2, LONGEST_RESERVATION / interval), 1);
        double wait =
            limiter->reserver.reserve(limiter->reserver.context, quota->key, size * interval);

        *reservation =
            wait < 0 ? (struct reservation){quota->key,
                                            now + RESERVER_RETRY + BUCKET_TOKENS * interval, 0, 0}
                     : (struct reservation){quota->key, now + wait, size, size};
    }
    double wait = reservation->due_at - now -
                  (reservation->left ? BUCKET_TOKENS - 1 : BUCKET_TOKENS) * interval;

    if (taking && wait <= 0) {
        reservation->left--;
        reservation->due_at += interval;
    }
    return fmax(wait, 0);
}

static double draw_all(struct rate_limiter *limiter, const struct quota *quotas, size_t count,
                       double now, bool taking)
{
    double wait = 0;

    for (size_t i = 0; i < count; i++)
        wait = fmax(wait, draw(bucket_for(limiter, quotas[i].key, now), quotas[i].rate, now,
                               taking && wait == 0));
    /*
     * The last quota is the widest, so only the quotas with a lower rate need their own
     * reservation.
     */
    for (size_t i = 0; limiter->reserver.reserve && wait == 0 && i < count; i++)
        if (i == count - 1 || quotas[i].rate < quotas[count - 1].rate)
            wait = draw_reserved(limiter, &quotas[i], now, taking);
    return wait;
}

double rate_limiter_take(struct rate_limiter *limiter, const struct quota *quotas, size_t count,
                         double now)
{
    pthread_mutex_lock(&limiter->lock);

    /* Losing a race between the two passes wastes a token, and never exceeds a rate. */
    double wait = draw_all(limiter, quotas, count, now, false);

    if (wait == 0)
        wait = draw_all(limiter, quotas, count, now, true);
    pthread_mutex_unlock(&limiter->lock);
    return wait;
}

double rate_limiter_until_full(struct rate_limiter *limiter, const struct quota *quotas,
                               size_t count, double now)
{
    double wait = 0;

    for (size_t i = 0; i < count; i++)
        wait = fmax(wait, bucket_for(limiter, quotas[i].key, now)->full_at - now);
    return wait;
}

void rate_limiter_slow_down(struct rate_limiter *limiter, const struct quota *quota, double now)
{
    struct bucket *bucket = bucket_for(limiter, quota->key, now);

    /* Requests that were in flight together are refused together, and count once. */
    if (now - bucket->slowed_at < 1)
        return;

    double step =
        now - bucket->slowed_at > SLOWDOWN_HALF_LIFE ? FIRST_SLOWDOWN_STEP : SLOWDOWN_STEP;
    double slowdown = fmin(brief_slowdown_of(bucket, now) * step, SLOWDOWN_LIMIT);

    bucket->slowed_at = now;
    bucket->recovered_at = now + log2(slowdown) * SLOWDOWN_HALF_LIFE;
}

double rate_limiter_backoff_left(struct rate_limiter *limiter, const struct quota *quota,
                                 double now)
{
    return fmax(bucket_for(limiter, quota->key, now)->backoff_ends_at - now, 0);
}

void rate_limiter_back_off_for(struct rate_limiter *limiter, const struct quota *quota,
                               double seconds, double now)
{
    struct bucket *bucket = bucket_for(limiter, quota->key, now);

    bucket->backoff_ends_at =
        fmax(bucket->backoff_ends_at, now + fmin(seconds, MOST_HALVINGS * BACKOFF_HALF_LIFE));
}

void rate_limiter_back_off(struct rate_limiter *limiter, const struct quota *quota, double now)
{
    struct bucket *bucket = bucket_for(limiter, quota->key, now);

    if (bucket->backoff_ends_at > now && now - bucket->backed_off_at < BACKOFF_SETTLING)
        return;
    bucket->backed_off_at = now;
    rate_limiter_back_off_for(
        limiter, quota, rate_limiter_backoff_left(limiter, quota, now) + BACKOFF_HALF_LIFE, now);
}
