#include "engine/lanes.h"

#include "common/clock.h"
#include "common/text.h"

#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>

/* Far longer than a commit takes, and far shorter than the daemon waits for a run to stop. */
enum { LEAVE_SECONDS = 2 };

struct borrower {
    TAILQ_ENTRY(borrower) link;
    pthread_cond_t may_go;
};

/* The lanes to one destination. */
struct lanes {
    LIST_ENTRY(lanes) link;
    char *destination;
    size_t references; /* `all_lock` guards this and the link */

    pthread_mutex_t lock;
    pthread_cond_t returned;
    LIST_HEAD(, lane_member) members;
    TAILQ_HEAD(, borrower) borrowers;
    size_t count, lent;
    struct kept_connection *kept; /* the most recently used last */
    size_t kept_count;
};

struct lane_member {
    LIST_ENTRY(lane_member) link;
    struct lanes *lanes;
    char *lane;
};

static pthread_mutex_t all_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lanes) all;

static struct lanes *lanes_hold(const char *destination)
{
    struct lanes *lanes;

    pthread_mutex_lock(&all_lock);
    LIST_FOREACH (lanes, &all, link)
        if (text_equal(lanes->destination, destination))
            break;
    if (!lanes) {
        lanes = xmalloc(sizeof *lanes);
        *lanes = (struct lanes){.destination = xstrdup(destination),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .returned = PTHREAD_COND_INITIALIZER};
        TAILQ_INIT(&lanes->borrowers);
        LIST_INSERT_HEAD(&all, lanes, link);
    }
    lanes->references++;
    pthread_mutex_unlock(&all_lock);
    return lanes;
}

static void lanes_release(struct lanes *lanes)
{
    pthread_mutex_lock(&all_lock);
    if (!--lanes->references) {
        LIST_REMOVE(lanes, link);
        free(lanes->destination);
        free(lanes->kept);
        free(lanes);
    }
    pthread_mutex_unlock(&all_lock);
}

static bool has_lane(const struct lanes *lanes, const char *lane)
{
    const struct lane_member *member;

    LIST_FOREACH (member, &lanes->members, link)
        if (text_equal(member->lane, lane))
            return true;
    return false;
}

static void *take_kept(struct lanes *lanes, size_t place)
{
    struct kept_connection *kept = &lanes->kept[place];
    void *connection = kept->connection;

    free(kept->address);
    memmove(kept, kept + 1, (--lanes->kept_count - place) * sizeof *kept);
    return connection;
}

/* Call it after each change: closes the connections that have no lane, and serves the queue. */
static void settle(struct lanes *lanes)
{
    while (lanes->kept_count && lanes->lent + lanes->kept_count > lanes->count) {
        void (*close)(void *connection) = lanes->kept[0].close;

        close(take_kept(lanes, 0));
    }
    if (lanes->lent < lanes->count && !TAILQ_EMPTY(&lanes->borrowers))
        pthread_cond_signal(&TAILQ_FIRST(&lanes->borrowers)->may_go);
    pthread_cond_broadcast(&lanes->returned);
}

struct lane_member *lanes_join(const char *destination, const char *lane)
{
    struct lanes *lanes = lanes_hold(destination);
    struct lane_member *member = xmalloc(sizeof *member);

    *member = (struct lane_member){.lanes = lanes, .lane = xstrdup(lane)};
    pthread_mutex_lock(&lanes->lock);
    lanes->count += !has_lane(lanes, lane);
    LIST_INSERT_HEAD(&lanes->members, member, link);
    settle(lanes);
    pthread_mutex_unlock(&lanes->lock);
    return member;
}

static struct timespec deadline_in(double seconds)
{
    double until = clock_monotonic() + seconds;

    return (struct timespec){(time_t)until, (long)(fmod(until, 1) * 1e9)};
}

void lanes_leave(struct lane_member *member)
{
    if (!member)
        return;

    struct lanes *lanes = member->lanes;
    struct timespec deadline = deadline_in(LEAVE_SECONDS);
    int problem = 0;

    pthread_mutex_lock(&lanes->lock);
    LIST_REMOVE(member, link);
    lanes->count -= !has_lane(lanes, member->lane);
    settle(lanes);
    /* The daemon gives the lane's place to another job as soon as this run has ended. */
    while (!problem && lanes->lent > lanes->count)
        problem =
            pthread_cond_clockwait(&lanes->returned, &lanes->lock, CLOCK_MONOTONIC, &deadline);
    pthread_mutex_unlock(&lanes->lock);
    lanes_release(lanes);
    free(member->lane);
    free(member);
}

static bool await_turn(struct lanes *lanes, double seconds)
{
    struct timespec deadline = deadline_in(seconds);
    struct borrower self = {.may_go = PTHREAD_COND_INITIALIZER};
    int problem = 0;

    TAILQ_INSERT_TAIL(&lanes->borrowers, &self, link);
    while (!problem && (TAILQ_FIRST(&lanes->borrowers) != &self || lanes->lent >= lanes->count))
        problem = pthread_cond_clockwait(&self.may_go, &lanes->lock, CLOCK_MONOTONIC, &deadline);
    TAILQ_REMOVE(&lanes->borrowers, &self, link);
    return !problem;
}

bool lanes_borrow(struct lane_member *member, const char *address, double seconds,
                  void **connection, struct error *error)
{
    struct lanes *lanes = member->lanes;

    pthread_mutex_lock(&lanes->lock);

    bool has_turn = await_turn(lanes, seconds);

    *connection = NULL;
    for (size_t i = lanes->kept_count; has_turn && !*connection && i-- > 0;)
        if (text_equal(lanes->kept[i].address, address))
            *connection = take_kept(lanes, i);
    lanes->lent += has_turn;
    settle(lanes);
    pthread_mutex_unlock(&lanes->lock);
    if (has_turn)
        return true;
    error_set(error, ERROR_TRANSIENT, "destination_busy",
              "no connection to the destination became free in %s", duration_format(seconds).text);
    return error_hint(error, "see whether the destination hangs, or raise --connections");
}

void lanes_give_back(struct lane_member *member, struct kept_connection kept)
{
    struct lanes *lanes = member->lanes;

    pthread_mutex_lock(&lanes->lock);
    lanes->lent--;
    if (kept.connection) {
        lanes->kept = xreallocarray(lanes->kept, lanes->kept_count + 1, sizeof *lanes->kept);
        lanes->kept[lanes->kept_count++] = kept;
    } else {
        free(kept.address);
    }
    settle(lanes);
    pthread_mutex_unlock(&lanes->lock);
}
