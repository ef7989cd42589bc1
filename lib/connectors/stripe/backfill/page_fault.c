#include "connectors/stripe/backfill/page_fault.h"

#include "common/clock.h"
#include "connectors/stripe/backfill/stream_status.h"

enum {
    RESTART_LIMIT = 50,
    DOUBTFUL_RESTART = 25, /* a restart's cost, if Stripe did not blame the cursor */
    WINDOW_LIMIT = 128,
};

static void restart(struct listing *listing, struct window *window)
{
    window_drop_cursor(window, listing_can_split(listing));
    /* Rows that are listed again would count twice against the limit. */
    if (listing_limit(listing) != NO_BOUND) {
        listing->walk.rows = 0;
        window->lt = listing->walk.lt;
    }
}

/*
 * Stripe fails on a page that is too heavy, or that holds an object which it cannot render. Shrink
 * the page down to one object; then halve the window until only that object's second is left, which
 * becomes a pending fetch. Returns false if nothing is left to try.
 */
static bool narrow(struct listing *listing, struct window *window)
{
    int64_t now = reader_now(listing->account->reader), count = 0;

    window->request.is_suspect = true;
    if (window_shrink_page(window))
        return true;
    if (!listing_can_split(listing) || listing_limit(listing) != NO_BOUND)
        return false;
    if (window_width(window, now) <= 1) {
        fetches_add(&listing->fetches, &(struct fetch_spec){.resource = listing->root,
                                                            .second = window_bottom(window),
                                                            .pass = window->pass,
                                                            .through = listing_through(listing)});
        listing_end_window(listing, window);
        return true;
    }
    for (const struct window *each = listing->windows; each; each = each->next)
        count++;
    /*
     * With a single bad object, one half of each pair works. Otherwise the whole list is failing.
     */
    if (listing->halvings_in_a_row >= 3 || count >= WINDOW_LIMIT)
        return false;
    listing->halvings_in_a_row++;
    window_halve(window, now, listing_add_window(listing));
    return true;
}

void listing_take_fault(struct listing *listing, struct window *window, const struct reply *reply)
{
    struct account *account = listing->account;
    bool tested_cursor = window->tests_cursor;
    bool may_restart = window->cursor && !tested_cursor && listing->restarts < RESTART_LIMIT;

    window->tests_cursor = false;
    if (reply->outcome == OUTCOME_OK) {
        listing->restarts += DOUBTFUL_RESTART;
        restart(listing, window);
    } else if (listing->root->fills && !listing->root->holder_field && !window->cursor &&
               reply_says_filter_is_unknown(reply)) {
        /* A list that lacks a view's filter hides nothing behind it. */
        listing_end_window(listing, window);
    } else if (may_restart && reply_blames_cursor(reply)) {
        listing->restarts++;
        restart(listing, window);
    } else if (may_restart && reply->outcome == OUTCOME_REFUSED && window->retry.since) {
        /* v2 page tokens expire, and Stripe does not always say that the cursor is at fault. */
        window->tests_cursor = true;
    } else if (account_take_failure(account, reply)) {
        listing->given_up = true;
    } else if (reply->outcome != OUTCOME_BROKEN || !narrow(listing, window)) {
        retry_note(&window->retry, account->reader, reply, HOUR);
        account->reader->report_is_stale = true;
        listing_skip_streams(listing, reply, window->retry);
    }
}
