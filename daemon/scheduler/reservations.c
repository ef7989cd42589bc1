#include "scheduler/reservations.h"

#include "common/text.h"
#include "store/rate_limits.h"

struct asker {
    pid_t worker;
    struct reservation reservation;
};

/* Each booking has the same place as its asker. */
struct round {
    struct asker *askers;
    struct booking *bookings;
    size_t count;
};

struct reservations {
    struct store *store;
    struct pool *pool;
    struct round next;
    struct round submitted; /* the store's thread has it unless it is empty */
};

static void round_clear(struct round *round)
{
    free(round->askers);
    free(round->bookings);
    *round = (struct round){0};
}

static void book_work(struct transaction *transaction, void *context)
{
    struct round *round = &((struct reservations *)context)->submitted;

    rate_limits_reserve(transaction, round->bookings, round->count);
}

static store_done on_booked;

static void submit_next(struct reservations *reservations)
{
    if (reservations->submitted.count || !reservations->next.count)
        return;
    reservations->submitted = reservations->next;
    reservations->next = (struct round){0};
    store_submit_statement(reservations->store, book_work, on_booked, reservations);
}

/* A worker that gets no answer makes no request, and asks again. The tick logs an outage. */
static void on_booked(void *context, const struct error *error)
{
    struct reservations *reservations = context;
    struct round *round = &reservations->submitted;

    if (error && !text_equal(error->code, STORE_UNREACHABLE))
        log_error(LOG_ERROR, NULL, "cannot reserve requests", error);
    for (size_t i = 0; !error && i < round->count; i++) {
        struct asker *asker = &round->askers[i];

        asker->reservation.wait = round->bookings[i].wait;
        pool_answer_reservation(reservations->pool, asker->worker, &asker->reservation);
    }
    round_clear(round);
    submit_next(reservations);
}

struct reservations *reservations_new(struct store *store, struct pool *pool)
{
    struct reservations *reservations = xmalloc(sizeof *reservations);

    *reservations = (struct reservations){.store = store, .pool = pool};
    return reservations;
}

void reservations_free(struct reservations *reservations)
{
    if (!reservations)
        return;
    round_clear(&reservations->next);
    round_clear(&reservations->submitted);
    free(reservations);
}

void reservations_book(struct reservations *reservations, pid_t worker,
                       struct reservation reservation)
{
    struct round *round = &reservations->next;

    round->askers = xreallocarray(round->askers, round->count + 1, sizeof *round->askers);
    round->bookings = xreallocarray(round->bookings, round->count + 1, sizeof *round->bookings);
    round->askers[round->count] = (struct asker){worker, reservation};
    round->bookings[round->count++] =
        (struct booking){.bucket = reservation.bucket, .microseconds = reservation.microseconds};
    submit_next(reservations);
}
