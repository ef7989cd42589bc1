/*
 * Upkeep is work on stored rows that a run does in turns, between its commits: scrubs, fills,
 * history passes and sweeps. A table that refuses a turn fails no run. The work is then owed.
 */
#include "sql/upkeep.h"
#include "sql/private.h"

#include "common/clock.h"
#include "engine/owed.h"

#include <string.h>

enum { PAUSE_SECONDS = 10 };

double upkeep_turn_end(void)
{
    return clock_monotonic() + 0.5;
}

void upkeep_note(struct refusal *refusal, bool ok, const struct error *error)
{
    refusal->at = ok ? 0 : clock_wall_ms() / 1000;
    if (!ok)
        refusal->cause = *error;
}

bool upkeep_is_due(const struct refusal *refusal)
{
    return refusal->at + PAUSE_SECONDS <= clock_wall_ms() / 1000;
}

bool upkeep_advance(struct sql_destination *db, struct upkeep_list list, bool at_once,
                    struct error *error)
{
    double until = upkeep_turn_end();
    char *items = list.items;

    for (size_t i = 0; i < *list.count && clock_monotonic() < until;) {
        char *item = items + i * list.size;
        const struct refusal *refusal = (const void *)(item + list.refusal_offset);
        bool done = false;

        if ((at_once || upkeep_is_due(refusal)) && !list.work(db, item, until, &done, error))
            return false;
        if (done)
            memmove(item, items + --*list.count * list.size, list.size);
        else
            i++;
    }
    return true;
}

void upkeep_add_owed(const struct sql_destination *db, const struct refusal *refusal,
                     const char *stream, const char *what, json_t *lines)
{
    int64_t paused_at = upkeep_is_due(refusal) ? clock_wall_ms() / 1000 : refusal->at;

    if (refusal->at)
        json_array_append_new(
            lines, owed_to_json(&(struct owed){.stream = stream,
                                               .account_id = db->request->owner.account_id,
                                               .what = what,
                                               .count = 1,
                                               .since = refusal->at,
                                               .retry_at = paused_at + PAUSE_SECONDS,
                                               .through = refusal->at,
                                               .error = &refusal->cause}));
}
