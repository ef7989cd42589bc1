#include "connectors/stripe/core/retry.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/owed.h"

#include <sys/param.h>

/* How long a run waits for a refusal to clear. A missing permission is not waited for. */
static int64_t wait_seconds_for(const struct reply *reply)
{
    if (reply->outcome == OUTCOME_BROKEN)
        return 30;
    return reply->outcome == OUTCOME_REFUSED || reply->outcome == OUTCOME_MALFORMED ? 4 : 0;
}

void retry_put_off(struct retry *retry, const struct reader *reader, int64_t longest)
{
    int64_t now = reader_now(reader);

    retry->since = retry->since ? MIN(retry->since, now) : now;
    retry->due = now + owed_pause(now - retry->since, longest);
    retry->is_awaited = false;
}

void retry_note(struct retry *retry, const struct reader *reader, const struct reply *reply,
                int64_t longest)
{
    retry_put_off(retry, reader, longest);
    retry->is_awaited = reader_now(reader) - retry->since < wait_seconds_for(reply);
    json_decref(retry->cause);
    retry->cause = error_show(&reply->error);
}

void retry_clear(struct retry *retry)
{
    json_decref(retry->cause);
    *retry = (struct retry){0};
}

bool retry_is_due(const struct retry *retry, const struct reader *reader)
{
    int64_t wait = retry->due ? retry->due - reader_now(reader) : 0;

    if (wait > 0)
        client_wake_at(reader->client, clock_monotonic() + (double)wait - 0.75);
    return wait <= 0;
}

bool retry_is_active(const struct retry *retry, const struct reader *reader)
{
    return retry_is_due(retry, reader) || retry->is_awaited;
}

bool retry_is_owed(const struct retry *retry)
{
    return retry->since && !retry->is_awaited;
}

json_t *retry_to_json(const struct retry *retry, bool with_cause)
{
    if (!retry->since)
        return NULL;
    return json_pack("{sI sI so*}", "since", (json_int_t)retry->since, "due",
                     (json_int_t)retry->due, "cause",
                     with_cause ? json_deep_copy(retry->cause) : NULL);
}

void retry_from_json(struct retry *retry, const json_t *json, json_t **last_cause)
{
    json_t *cause = json_object_get(json, "cause");

    if (!json_int_or(json, "since", 0))
        return;
    if (last_cause)
        cause = *last_cause = cause ? cause : *last_cause;
    *retry = (struct retry){.since = json_int_or(json, "since", 0),
                            .due = json_int_or(json, "due", 0),
                            .cause = json_incref(cause)};
}

void owed_tally_add(struct owed_tally *tally, const struct retry *retry, int64_t through,
                    const char *format, ...)
{
    tally->through = MIN(tally->through, through);
    if (retry->is_awaited)
        tally->awaits = retry->cause;
    if (!retry_is_owed(retry))
        return;
    tally->since = MIN(tally->since, retry->since);
    tally->due = MIN(tally->due, MAX(retry->due, retry->since));
    if (tally->count++)
        return;

    FORMAT_ARGUMENTS(what, format);

    text_copy(tally->what, sizeof tally->what, what.data);
    tally->cause = retry->cause;
}

void owed_tally_report(const struct owed_tally *tally, const char *account_id, const char *stream,
                       json_t *lines)
{
    struct error error;

    if (!tally->count)
        return;
    error_from_json(&error, tally->cause);
    json_array_append_new(lines, owed_to_json(&(struct owed){
                                     .stream = stream,
                                     .account_id = account_id,
                                     .what = tally->what,
                                     .count = tally->count,
                                     .since = tally->since,
                                     .retry_at = tally->due,
                                     .through = tally->through == NO_BOUND ? 0 : tally->through,
                                     .error = &error,
                                 }));
}
