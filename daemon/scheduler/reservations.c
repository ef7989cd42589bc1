#include "scheduler/reservations.h"

#include "common/json.h"
#include "common/text.h"
#include "store/rate_limits.h"

static json_t *book_work(struct transaction *transaction, json_t *request)
{
    int64_t wait = rate_limits_reserve(transaction, json_int_or(request, "bucket", 0),
                                       json_int_or(request, "microseconds", 0));
    json_t *loan = json_copy(request);

    json_object_set_new(loan, "wait", json_integer(wait));
    return loan;
}

/* A worker that gets no answer makes no request, and asks again. The tick logs an outage. */
static void on_booked(void *pool, json_t *loan, const struct error *error)
{
    if (!error)
        pool_lend(pool, loan);
    else if (!text_equal(error->code, STORE_UNREACHABLE))
        log_write(LOG_ERROR, NULL, "cannot book requests: %s", error->message);
}

void loans_book(struct crew *crew, json_t *request)
{
    store_submit_statement(crew->store, book_work, json_copy(request), on_booked, crew->pool);
}
