#include "scheduler/reservations.h"

#include "common/text.h"
#include "store/rate_limits.h"

struct booking {
    struct pool *pool;
    pid_t worker;
    struct reservation reservation;
};

static void book_work(struct transaction *transaction, void *context)
{
    struct reservation *reservation = &((struct booking *)context)->reservation;

    reservation->wait =
        rate_limits_reserve(transaction, reservation->bucket, reservation->microseconds);
}

/* A worker that gets no answer makes no request, and asks again. The tick logs an outage. */
static void on_booked(void *context, const struct error *error)
{
    AUTO_FREE struct booking *booking = context;

    if (!error)
        pool_answer_reservation(booking->pool, booking->worker, &booking->reservation);
    else if (!text_equal(error->code, STORE_UNREACHABLE))
        log_error(LOG_ERROR, NULL, "cannot reserve requests", error);
}

void reservations_book(struct store *store, struct pool *pool, pid_t worker,
                       struct reservation reservation)
{
    struct booking *booking = xmalloc(sizeof *booking);

    *booking = (struct booking){pool, worker, reservation};
    store_submit_statement(store, book_work, on_booked, booking);
}
