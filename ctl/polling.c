#include "ctl/polling.h"

#include "common/clock.h"
#include "ctl/request_batch.h"

#include <math.h>
#include <unistd.h>

static const double SHORTEST_PAUSE = 0.1, LONGEST_PAUSE = 5;

struct round {
    const struct polling *polling;
    size_t *open; /* the indexes of those that are not over; SIZE_MAX once one is */
    size_t count;
    bool is_last;
};

static void prepare(void *context, size_t index, struct request *request, struct buffer *path)
{
    const struct round *round = context;
    const struct polling *polling = round->polling;

    request->method = "GET";
    path_set(path, polling->collection,
             json_string_value(json_array_get(polling->ids, round->open[index])), polling->rest);
}

static void finish(void *context, size_t index, json_t *answer, const struct error *error)
{
    struct round *round = context;

    if (round->polling->is_over(round->polling->context, round->open[index], answer, error,
                                round->is_last))
        round->open[index] = SIZE_MAX;
}

static bool run_round(struct session *session, struct round *round, double seconds_left,
                      struct error *error)
{
    struct request_batch batch = {round->count, prepare, finish, round};
    double usual = session->client.timeout;

    round->is_last = seconds_left <= 0;
    session->client.timeout = fmin(usual, fmax(seconds_left, SHORTEST_REQUEST));

    bool is_answered = request_batch_send(&session->client, &batch, error);

    session->client.timeout = usual;
    round->count = 0;
    for (size_t i = 0; i < batch.count; i++)
        if (round->open[i] != SIZE_MAX)
            round->open[round->count++] = round->open[i];
    return is_answered;
}

bool polling_run(struct session *session, const struct polling *polling, struct error *error)
{
    AUTO_FREE size_t *open = xcalloc(json_array_size(polling->ids) + 1, sizeof *open);
    struct round round = {.polling = polling, .open = open};
    double deadline = clock_monotonic() + polling->timeout;

    for (size_t i = 0; i < json_array_size(polling->ids); i++)
        if (json_is_string(json_array_get(polling->ids, i)))
            open[round.count++] = i;
    for (;;) {
        double start = clock_monotonic();

        if (run_round(session, &round, deadline - start, error))
            session->in_outage = false;
        else if (round.is_last || !session_should_retry(session, error))
            return false;
        if (!round.count || round.is_last)
            return true;

        /* With thousands open, most of the daemon's time must still go to their work. */
        double now = clock_monotonic();
        double pause = fmin(fmax(3 * (now - start), SHORTEST_PAUSE), LONGEST_PAUSE);

        usleep((useconds_t)(fmax(fmin(pause, deadline - now), 0) * 1e6));
    }
}
