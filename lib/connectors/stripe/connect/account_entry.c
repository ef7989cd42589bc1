#include "connectors/stripe/connect/account_entry.h"

#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/config/stripe_config.h"
#include "engine/record_queue.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Facts, and the stored part of a tally, are written as their numbers in order. */
enum {
    FACT_NUMBERS = sizeof(struct account_facts) / sizeof(int64_t),
    TALLY_NUMBERS = offsetof(struct account_tally, closed_due_ms) / sizeof(int64_t),
};

int64_t name_digest(const char *name)
{
    return name ? (int64_t)(text_hash(0, name) % DIGEST_LIMIT) + 1 : 0;
}

struct account_facts account_facts_of(const json_t *state)
{
    const json_t *global = json_object_get(state, GLOBAL_STATE_KEY);
    int64_t serial = json_int_or(state, "serial", 0);

    return (struct account_facts){
        .flags = (json_flag_or(state, "loading", !serial) ? 0 : ACCOUNT_LOADED) |
                 (json_flag_or(state, "revoked", false) ? ACCOUNT_REVOKED : 0) |
                 (json_flag_or(state, "left", false) ? ACCOUNT_HAS_LEFT : 0) |
                 (json_flag_or(state, "unfinished", false) ? ACCOUNT_UNFINISHED : 0) |
                 (json_object_get(state, "owed") ? ACCOUNT_OWES : 0) |
                 (json_object_get(state, "warning") ? ACCOUNT_WARNS : 0) |
                 (json_object_get(state, "denied") ? ACCOUNT_SKIPS : 0) |
                 (json_object_get(state, "job_missed") ? ACCOUNT_MISSED : 0),
        .due_ms = json_int_or(state, "due_ms", 0),
        .polled_ms = json_int_or(global, "polled_ms", 0),
        .serial = serial,
        .scan = json_int_or(global, "look", 0),
        .retries = json_int_or(global, "retries", 0),
        .through = json_int_or(state, "through", 0),
        .listed_at = json_int_or(state, "listed_at", 0),
        .relist = name_digest(json_text(state, "job")),
    };
}

bool account_facts_may_lag(const struct account_facts *older, const struct account_facts *newer)
{
    return older->flags == newer->flags && older->serial == newer->serial &&
           older->relist == newer->relist && older->due_ms <= newer->due_ms &&
           older->polled_ms <= newer->polled_ms && older->scan <= newer->scan &&
           older->retries <= newer->retries && older->through <= newer->through &&
           older->listed_at <= newer->listed_at;
}

bool account_lacks_stream(const struct account_facts *facts, const struct account_terms *terms)
{
    return facts->serial && facts->serial < terms->serial;
}

bool account_needs_load(const struct account_facts *facts, const struct account_terms *terms)
{
    return !(facts->flags & ACCOUNT_LOADED) || facts->serial < terms->serial;
}

static bool has_work(const struct account_facts *facts, const struct account_terms *terms)
{
    if (facts->scan < terms->scan ||
        (facts->retries < terms->retries && facts->flags & (ACCOUNT_OWES | ACCOUNT_SKIPS)))
        return true;
    return !(facts->flags & ACCOUNT_REVOKED) &&
           (facts->flags & ACCOUNT_UNFINISHED || account_needs_load(facts, terms) ||
            (terms->relist && facts->relist != terms->relist) ||
            (terms->poll_by_ms && facts->polled_ms < terms->poll_by_ms));
}

struct account_tally account_tally_empty(void)
{
    struct account_tally tally = {
        .through = NO_BOUND, .listed_at = NO_BOUND, .unvisited_due_ms = NO_BOUND};

    for (size_t i = 0; i < REASON_COUNT; i++)
        tally.due_ms[i] = tally.closed_due_ms[i] = NO_BOUND;
    return tally;
}

struct account_tally account_tally_of(const struct account_entry *entry,
                                      const struct account_terms *terms)
{
    const struct account_facts *facts = &entry->facts;
    struct account_tally tally = account_tally_empty();
    bool revoked = facts->flags & ACCOUNT_REVOKED, has_left = facts->flags & ACCOUNT_HAS_LEFT;
    bool owes = facts->flags & ACCOUNT_OWES, needs_load = account_needs_load(facts, terms);
    enum account_reason reason = !has_work(facts, terms) ? REASON_ROUTINE
                                 : needs_load            ? REASON_LOAD
                                                         : REASON_WORK;

    tally.sums[SUM_ACCOUNTS] = 1;
    tally.sums[SUM_LOADED] = !revoked && !needs_load;
    tally.sums[SUM_REVOKED] = revoked;
    tally.sums[SUM_LEFT] = has_left;
    tally.sums[SUM_RELISTED] = revoked || facts->relist == terms->relist;
    tally.sums[has_left ? SUM_LEFT_OWING : SUM_OWING] = owes;
    tally.sums[SUM_WARNING] = (facts->flags & ACCOUNT_WARNS) != 0;
    tally.sums[SUM_MISSED] = !revoked && facts->flags & ACCOUNT_MISSED;
    if (!has_left) {
        tally.through = account_lacks_stream(facts, terms) ? 0 : facts->through;
        tally.listed_at = account_lacks_stream(facts, terms) ? 0 : facts->listed_at;
    }
    tally.due_ms[reason] = facts->due_ms;
    if (!entry->open && !entry->given_up)
        tally.closed_due_ms[reason] = facts->due_ms;
    if (!entry->visited)
        tally.unvisited_due_ms = tally.closed_due_ms[REASON_ROUTINE];
    return tally;
}

void account_tally_add(struct account_tally *total, const struct account_tally *part)
{
    for (size_t i = 0; i < SUM_COUNT; i++)
        total->sums[i] += part->sums[i];
    for (size_t i = 0; i < REASON_COUNT; i++) {
        total->due_ms[i] = MIN(total->due_ms[i], part->due_ms[i]);
        total->closed_due_ms[i] = MIN(total->closed_due_ms[i], part->closed_due_ms[i]);
    }
    total->through = MIN(total->through, part->through);
    total->listed_at = MIN(total->listed_at, part->listed_at);
    total->unvisited_due_ms = MIN(total->unvisited_due_ms, part->unvisited_due_ms);
}

bool account_tallies_differ(const struct account_tally *one, const struct account_tally *other)
{
    return memcmp(one, other, TALLY_NUMBERS * sizeof(int64_t)) != 0;
}

int64_t account_tally_opens_at(const struct account_tally *tally,
                               const struct account_openings *openings)
{
    const int64_t *due_ms = tally->closed_due_ms;
    int64_t routine = openings->revisits ? due_ms[REASON_ROUTINE] : tally->unvisited_due_ms;
    int64_t work =
        MIN(due_ms[REASON_WORK], openings->allows_loads ? due_ms[REASON_LOAD] : NO_BOUND);

    return MIN(routine, work == NO_BOUND ? NO_BOUND : MIN(work, openings->work_ms));
}

static void write_numbers(const void *numbers, size_t count, struct buffer *text)
{
    for (size_t i = 0; i < count; i++) {
        int64_t number;

        memcpy(&number, (const char *)numbers + i * sizeof number, sizeof number);
        if (number == NO_BOUND)
            buffer_add_text(text, "null");
        else
            buffer_printf(text, "%" PRId64, number);
        buffer_add_char(text, i + 1 < count ? ',' : ']');
    }
}

/* Reads the last `count` members of the row, which has `skipped` before them. */
static bool read_numbers(void *numbers, size_t count, const json_t *row, size_t skipped)
{
    if (json_array_size(row) != skipped + count || !json_numbers_are_bounded((json_t *)row, NULL))
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(row, skipped + i);
        int64_t number = json_is_null(value) ? NO_BOUND : json_integer_value(value);

        if (!json_is_null(value) && !json_is_integer(value))
            return false;
        memcpy((char *)numbers + i * sizeof number, &number, sizeof number);
    }
    return true;
}

void account_entry_write(const struct account_entry *entry, struct buffer *text)
{
    buffer_printf(text, "[\"%s\",", entry->id);
    write_numbers(&entry->facts, FACT_NUMBERS, text);
}

bool account_entry_read(struct account_entry *entry, const json_t *row)
{
    const char *id = json_string_value(json_array_get(row, 0));

    if (!stripe_is_account_id(id) || !read_numbers(&entry->facts, FACT_NUMBERS, row, 1))
        return false;
    entry->id = xstrdup(id);
    return true;
}

void account_tally_write(const struct account_tally *tally, struct buffer *text)
{
    buffer_add_char(text, '[');
    write_numbers(tally, TALLY_NUMBERS, text);
}

bool account_tally_read(struct account_tally *tally, const json_t *row)
{
    if (!read_numbers(tally, TALLY_NUMBERS, row, 0))
        return false;
    for (size_t i = 0; i < SUM_COUNT; i++)
        if (tally->sums[i] < 0 || tally->sums[i] > MIN(tally->sums[SUM_ACCOUNTS], INT32_MAX))
            return false;
    memcpy(tally->closed_due_ms, tally->due_ms, sizeof tally->due_ms);
    tally->unvisited_due_ms = tally->due_ms[REASON_ROUTINE];
    return true;
}
