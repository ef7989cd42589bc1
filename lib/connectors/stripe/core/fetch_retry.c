#include "connectors/stripe/core/fetch_retry.h"

#include "common/clock.h"
#include "connectors/stripe/core/account.h"

#include <sys/param.h>

enum {
    REFUSED_LIMIT = 1000, /* per queue, since every checkpoint stores them all */
    RETRY_SAMPLE = 25,    /* after this many failures in a row, postpone the rest */
};

static void put_off_due_retries(struct fetch_queue *fetches, const struct resource *resource)
{
    const struct reader *reader = fetches->account->reader;
    struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &fetches->refused, link)
        if (fetch->resource == resource && !fetch->request.transfer && !fetch->retry.is_awaited &&
            retry_is_due(&fetch->retry, reader))
            retry_put_off(&fetch->retry, reader, DAY);
}

void fetch_refuse(struct pending_fetch *fetch, const struct reply *reply)
{
    struct fetch_queue *fetches = fetch->fetches;
    bool is_first = !fetch->retry.since;

    fetch_unlink(fetch);
    retry_note(&fetch->retry, fetches->account->reader, reply, DAY);
    /* A new refusal is the likeliest to be transient, so it goes first. Older ones rotate. */
    fetch_link(fetch, is_first);
    fetch->request.is_suspect = reply->outcome == OUTCOME_BROKEN;
    fetches->account->reader->report_is_stale = true;
    if (++fetches->refusals_in_a_row >= RETRY_SAMPLE && !is_first)
        put_off_due_retries(fetches, fetch->resource);
    if (fetches->refused_count > REFUSED_LIMIT)
        fetch_drop(fetch, fetch->retry.cause);
}

bool fetches_are_all_refused(const struct fetch_queue *fetches)
{
    return fetches->refused_count >= REFUSED_LIMIT && fetches->refusals_in_a_row >= REFUSED_LIMIT;
}

void fetches_retry_now(struct fetch_queue *fetches)
{
    struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &fetches->refused, link)
        fetch->retry.due = 0;
}

static struct fetch_spec spec_of(const struct pending_fetch *fetch)
{
    return (struct fetch_spec){.resource = fetch->resource,
                               .id = fetch->id,
                               .parent_id = fetch->parent_id,
                               .event_at = fetch->event_at,
                               .through = fetch->through,
                               .second = fetch->second,
                               .pass = fetch->pass};
}

void fetches_hand_over(struct fetch_queue *from, struct fetch_queue *to)
{
    *to->changed |= from->refused_count > 0;
    for (struct pending_fetch *fetch; (fetch = TAILQ_FIRST(&from->refused));) {
        struct fetch_spec spec = spec_of(fetch);
        struct pending_fetch *same = fetches_find(to, &spec);

        /* One that is not owed yet would hide that the listing has left something out. */
        if (same && retry_is_owed(&same->retry)) {
            fetch_merge(same, &spec);
            fetch_free(fetch);
        } else if (to->refused_count >= REFUSED_LIMIT) {
            fetch_drop(fetch, fetch->retry.cause);
        } else {
            fetch_unlink(fetch);
            fetch->fetches = to;
            /* Children that were only confirmed have old stamps, so their set would remove them. */
            if (from->comparing.walk) {
                free(fetch->cursor);
                fetch->cursor = NULL;
            }
            fetch_link(fetch, false);
        }
    }
}

void fetches_drop_refused(struct fetch_queue *fetches)
{
    for (struct pending_fetch *fetch = TAILQ_FIRST(&fetches->refused), *next; fetch; fetch = next) {
        next = TAILQ_NEXT(fetch, link);
        fetch_drop(fetch, fetch->retry.cause);
    }
}

static void tally_fetch(struct owed_tally *tally, const struct pending_fetch *fetch)
{
    const struct retry *retry = &fetch->retry;

    if (fetch->id)
        owed_tally_add(tally, retry, fetch->through, "%s", fetch->id);
    else if (fetch->parent_id)
        owed_tally_add(tally, retry, fetch->through, "the list for %s", fetch->parent_id);
    else
        owed_tally_add(tally, retry, fetch->through, "an object created at %s",
                       time_format(fetch->second).text);
}

void fetches_tally(const struct fetch_queue *fetches, const struct resource *resource,
                   struct owed_tally *tally)
{
    const struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &fetches->refused, link)
        if (resource_descends_from(resource, fetch->resource))
            tally_fetch(tally, fetch);
    /* A listing's pending fetches hold nothing back: its history advances only after them. */
    TAILQ_FOREACH (fetch, &fetches->pending, link)
        if (!fetches->for_listing && resource_descends_from(resource, fetch->resource))
            tally->through = MIN(tally->through, fetch->through);
}
