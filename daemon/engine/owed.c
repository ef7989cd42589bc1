#include "engine/owed.h"

#include "common/clock.h"
#include "common/json.h"

#include <sys/param.h>

/* Clocks are read in whole seconds, so a pause of two lasts at least one. */
enum { SHORTEST_PAUSE = 2 };

int64_t owed_pause(int64_t age, int64_t longest)
{
    return MIN(MAX(age, SHORTEST_PAUSE), longest);
}

json_t *owed_to_json(const struct owed *owed)
{
    return json_pack("{ss? so so sI ss ss ss? so}", "stream", owed->stream, "account_id",
                     json_lossy_string(owed->account_id), "what", json_lossy_string(owed->what),
                     "count", (json_int_t)owed->count, "since", time_format(owed->since).text,
                     "retry_at", time_format(owed->retry_at).text, "synced_through",
                     owed->through ? time_format(owed->through).text : NULL, "error",
                     error_show(owed->error));
}
