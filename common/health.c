#include "common/health.h"

#include "common/clock.h"
#include "common/text.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

/*
 * Failed work is retried every second, so an ongoing problem is noted again well within this time.
 */
enum { ONGOING_SECONDS = 3, MOST_CODES = 8 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static size_t count;
static struct problem {
    struct error error;
    bool disabling;
    double seen_at; /* on the monotonic clock */
} problems[MOST_CODES];

void health_note(const struct error *error, bool disabling)
{
    size_t place = 0;

    pthread_mutex_lock(&mutex);
    while (place < count && !text_equal(problems[place].error.code, error->code))
        place++;
    if (place < MOST_CODES) {
        problems[place] = (struct problem){*error, disabling, clock_monotonic()};
        count += place == count;
    }
    pthread_mutex_unlock(&mutex);
}

void health_note_errno(int problem)
{
    struct error error;

    if (problem != EMFILE && problem != ENFILE)
        return;
    error_set(&error, ERROR_TRANSIENT, "no_descriptors", "no file descriptor is left: %s",
              strerror(problem));
    error_hint(&error, "raise the limit (LimitNOFILE, or ulimit -Hn), or lower --clients");
    health_note(&error, true);
}

bool health_check(struct error *error)
{
    bool well = true;

    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < count; i++)
        if (problems[i].disabling && clock_monotonic() - problems[i].seen_at < ONGOING_SECONDS) {
            *error = problems[i].error;
            well = false;
        }
    pthread_mutex_unlock(&mutex);
    return well;
}

json_t *health_list(void)
{
    json_t *list = json_array();

    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < count; i++) {
        double age = clock_monotonic() - problems[i].seen_at;

        if (age > HOUR)
            continue;

        json_t *entry = error_show(&problems[i].error);

        json_object_set_new(entry, "last_seen_at",
                            json_string(time_format(clock_wall_ms() / 1000 - (int64_t)age).text));
        json_array_append_new(list, entry);
    }
    pthread_mutex_unlock(&mutex);
    return list;
}
