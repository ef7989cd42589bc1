#include "connectors/stripe/events/poll_state.h"

#include "common/json.h"
#include "connectors/stripe/events/poll_chain.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

static const char *const cursor_keys[] = {"events_cursor", "v2_events_cursor"};
static const char *const poll_keys[] = {"poll", "v2_poll"};
static const char *const late_keys[] = {"late", "v2_late"};

static bool selects_v2(const struct reader *reader)
{
    for (size_t i = 0; i < reader->resources->count; i++)
        if (reader->selections[i].stream && reader->resources->all[i].v2)
            return true;
    return false;
}

static void restore_chain(struct poller *poller, const json_t *json)
{
    struct span span = span_from_json(json);
    struct event_chain *chain =
        poller_add_chain(poller, &(struct event_chain){
                                     .span = span,
                                     .order.unsure_second = span.cursor ? span.high : 0,
                                     .began = json_int_or(json, "began", 0),
                                     .holds = json_int_or(json, "holds", 0),
                                     .new_from = json_int_or(json, "new_from", 0),
                                     .apply_from = json_int_or(json, "apply_from", 0),
                                     .count_to = json_int_or(json, "count_to", 0),
                                     .lane = LANE_BACKLOG,
                                     .page_size = PAGE_SIZE,
                                 });

    retry_from_json(&chain->retry, json_object_get(json, "retry"), NULL);
    chain->is_active = poller->enabled && !chain->retry.since;
}

/* 0.1.0 saved one position within a poll. That poll starts again, from the cursor. */
void poller_init(struct poller *poller, struct events *events, bool v2, const json_t *state)
{
    struct account *account = events->account;
    bool needed = !v2 || selects_v2(account->reader);
    const json_t *poll = needed ? json_object_get(state, poll_keys[v2]) : NULL, *each;
    size_t i;

    *poller = (struct poller){
        .events = events,
        .v2 = v2,
        .needed = needed,
        .enabled = account->reader->polls && needed,
        .coverage = &account->coverage[v2],
        .head = {.poller = poller, .page_size = PAGE_SIZE},
        .reads_overlap = !account->reader->request->options->scheduled,
    };
    TAILQ_INIT(&poller->chains);
    poller_set_cursor(poller, needed ? json_time_or(state, cursor_keys[v2], 0) : 0);
    if (!poller->coverage->cursor)
        return;
    poller->polled_at = json_int_or(poll, "polled_at", poller->polled_at);
    poller->read_to = json_int_or(poll, "read_to", poller->read_to);
    poller->busy_until = json_int_or(poll, "busy_until", 0);
    poller->settled = json_int_or(poll, "settled", poller->settled);
    poller->coverage->denied = json_flag_or(poll, "denied", false);
    retry_from_json(&poller->head.retry, json_object_get(poll, "retry"), NULL);
    json_array_foreach (json_object_get(poll, "chains"), i, each)
        restore_chain(poller, each);
    if (json_object_get(state, late_keys[v2]))
        late_events_from_json(&poller->late, json_object_get(state, late_keys[v2]));
    poller_update_coverage(poller);
}

void poller_release(struct poller *poller)
{
    poller_drop_chains(poller);
    event_chain_release(&poller->head);
    late_events_release(&poller->late);
}

static json_t *chains_to_json(const struct poller *poller)
{
    json_t *list = poller->chain_count ? json_array() : NULL;
    const struct event_chain *chain;

    TAILQ_FOREACH (chain, &poller->chains, link) {
        json_t *json = json_pack("{sI so*}", "began", (json_int_t)chain->began, "retry",
                                 retry_to_json(&chain->retry, true));

        span_to_json(&chain->span, json);
        json_set_nonzero(json, "holds", chain->holds);
        json_set_nonzero(json, "new_from", chain->new_from);
        json_set_nonzero(json, "apply_from", chain->apply_from);
        json_set_nonzero(json, "count_to", chain->count_to);
        json_array_append_new(list, json);
    }
    return list;
}

void poller_save(const struct poller *poller, json_t *state)
{
    int64_t cursor = poller->coverage->cursor;
    int64_t usual = cursor - poller->events->account->reader->config.events_overlap;

    if (!cursor)
        return;

    AUTO_JSON json_t *poll =
        json_pack("{so* so* so*}", "denied", poller->coverage->denied ? json_true() : NULL, "retry",
                  retry_to_json(&poller->head.retry, true), "chains", chains_to_json(poller));

    json_set_nonzero(poll, "polled_at", poller->polled_at == cursor ? 0 : poller->polled_at);
    json_set_nonzero(poll, "read_to", poller->read_to == cursor ? 0 : poller->read_to);
    json_set_nonzero(poll, "busy_until",
                     poller->busy_until > poller->polled_at ? poller->busy_until : 0);
    json_set_nonzero(poll, "settled", poller->settled == usual ? 0 : poller->settled);
    json_object_set_new(state, cursor_keys[poller->v2], json_integer(cursor));
    json_object_set_new(state, late_keys[poller->v2], late_events_to_json(&poller->late));
    if (json_object_size(poll))
        json_object_set(state, poll_keys[poller->v2], poll);
}
