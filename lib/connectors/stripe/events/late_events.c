#include "connectors/stripe/events/late_events.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

enum { CHECK_INTERVAL = HOUR, LONGEST_DELAY = HOUR, KEPT = 4 * HOUR };

static int64_t start_of_minute(int64_t second)
{
    return second - second % MINUTE;
}

static void toggle(struct minute_digests *digests, int64_t start, uint32_t digest)
{
    size_t at = digests->count;

    while (at && digests->minutes[at - 1].start > start)
        at--;
    if (at && digests->minutes[at - 1].start == start) {
        digests->minutes[at - 1].digest ^= digest;
        return;
    }
    digests->minutes =
        xreallocarray(digests->minutes, digests->count + 1, sizeof *digests->minutes);
    memmove(digests->minutes + at + 1, digests->minutes + at,
            (digests->count++ - at) * sizeof *digests->minutes);
    digests->minutes[at] = (struct minute_digest){start, digest};
}

static void forget_before(struct minute_digests *digests, int64_t second)
{
    size_t kept = 0;

    for (size_t i = 0; i < digests->count; i++)
        if (digests->minutes[i].start + MINUTE > second && digests->minutes[i].digest)
            digests->minutes[kept++] = digests->minutes[i];
    digests->count = kept;
}

static uint32_t digest_of(const char *id)
{
    /* FNV leaves similar ids with similar hashes, which could cancel out. */
    return (uint32_t)(text_hash(0, id) * 0x9e3779b97f4a7c15 >> 32);
}

static void schedule(struct late_events *late, int64_t now)
{
    late->from = MAX(late->from, start_of_minute(now - LONGEST_DELAY));
    late->due = now + CHECK_INTERVAL;
}

void late_events_start(struct late_events *late, int64_t from, int64_t now)
{
    late->from = from;
    schedule(late, now);
}

void late_events_release(struct late_events *late)
{
    free(late->applied.minutes);
    free(late->unmatched.minutes);
    *late = (struct late_events){0};
}

void late_events_count(struct late_events *late, const char *id, int64_t created)
{
    if (created < late->from)
        return;
    toggle(&late->applied, start_of_minute(created), digest_of(id));
    /* Checks wait for a backlog. If one lasts, its oldest minutes are just applied again. */
    if (late->applied.count > KEPT / MINUTE)
        forget_before(&late->applied, late->applied.minutes[0].start + MINUTE);
}

void late_events_begin_check(struct late_events *late, int64_t now)
{
    forget_before(&late->applied, late->from);
    late->unmatched.count = 0;
    for (size_t i = 0; i < late->applied.count; i++)
        toggle(&late->unmatched, late->applied.minutes[i].start, late->applied.minutes[i].digest);
    late->is_checking = true;
    schedule(late, now);
    forget_before(&late->applied, late->from);
}

void late_events_compare(struct late_events *late, const char *id, int64_t created)
{
    toggle(&late->unmatched, start_of_minute(created), digest_of(id));
}

bool late_events_take_difference(struct late_events *late, int64_t *low, int64_t *high)
{
    struct minute_digests *unmatched = &late->unmatched;

    forget_before(unmatched, 0);
    late->is_checking = unmatched->count > 0;
    if (!unmatched->count)
        return false;
    *low = unmatched->minutes[unmatched->count - 1].start + MINUTE;
    *high = *low - 1;
    for (; unmatched->count && unmatched->minutes[unmatched->count - 1].start == *low - MINUTE;
         unmatched->count--) {
        *low -= MINUTE;
        if (*low + MINUTE > late->from)
            toggle(&late->applied, *low, unmatched->minutes[unmatched->count - 1].digest);
    }
    return true;
}

/* Two hexadecimal numbers for each minute: the minutes since the one before, and the digest. */
static json_t *digests_to_json(const struct minute_digests *digests)
{
    AUTO_BUFFER struct buffer text = {0};
    int64_t last = 0;

    for (size_t i = 0; i < digests->count; last = digests->minutes[i++].start)
        buffer_printf(&text, "%s%" PRIx64 " %" PRIx32, i ? " " : "",
                      (uint64_t)(digests->minutes[i].start - last) / MINUTE,
                      digests->minutes[i].digest);
    return digests->count ? json_string(text.data) : NULL;
}

static void digests_from_json(struct minute_digests *digests, const char *saved)
{
    AUTO_FREE char *text = xstrdup(saved);
    int64_t start = 0;

    for (char *at = text, *before = NULL; *at && at != before;) {
        before = at;
        start += (int64_t)(uint32_t)strtoull(at, &at, 16) * MINUTE;
        toggle(digests, start, (uint32_t)strtoull(at, &at, 16));
    }
}

json_t *late_events_to_json(const struct late_events *late)
{
    if (!late->due)
        return NULL;
    return json_pack("{sI sI so* so* so*}", "from", (json_int_t)late->from, "due",
                     (json_int_t)late->due, "applied", digests_to_json(&late->applied), "unmatched",
                     digests_to_json(&late->unmatched), "checking",
                     late->is_checking ? json_true() : NULL);
}

void late_events_from_json(struct late_events *late, const json_t *json)
{
    late->from = json_int_or(json, "from", 0);
    late->due = json_int_or(json, "due", 0);
    late->is_checking = json_flag_or(json, "checking", false);
    digests_from_json(&late->applied, json_text_or(json, "applied", ""));
    digests_from_json(&late->unmatched, json_text_or(json, "unmatched", ""));
}
