#include "connectors/stripe/connect/account_discovery.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/http/path.h"

#include <math.h>

enum { SEARCH_INTERVAL = 5 * MINUTE };

static void start_search(struct account_discovery *discovery, bool to_the_end)
{
    discovery->searching = true;
    /* An interrupted search may have left unseen accounts below the known ones. */
    discovery->to_the_end = to_the_end || discovery->began ||
                            llabs(clock_wall_ms() - discovery->found_all_ms) > DAY * 1000L;
}

/* New accounts are listed first, so a page with none ends the search, except once a day. */
static void take_page(struct account_discovery *discovery, const struct page *page)
{
    AUTO_JSON json_t *ids = json_array();

    for (struct slice rest = page->objects, object; slice_next(&rest, &object);) {
        AUTO_FREE char *id = slice_text(slice_get(object, "id"));

        if (stripe_is_account_id(id))
            json_array_append_new(ids, json_string(id));
    }
    bool has_news = account_states_note_found(discovery->states, ids, discovery->found_at);

    /* The search has not ended if an account could not be added. */
    if (account_index_is_damaged(discovery->states->index))
        return;
    if (page->has_more && (discovery->to_the_end || has_news)) {
        discovery->cursor = slice_text(page->cursor);
        return;
    }
    discovery->searching = false;
    discovery->found_at = discovery->began;
    discovery->began = 0;
    retry_clear(&discovery->retry);
    discovery->found_ms = clock_wall_ms();
    discovery->found_all_ms = page->has_more ? discovery->found_all_ms : discovery->found_ms;
}

static void page_done(void *owner, const struct reply *reply)
{
    struct account_discovery *discovery = owner;

    discovery->platform->changed = true;
    if (reply->outcome == OUTCOME_OK || reply_blames_cursor(reply) || discovery->retry.since) {
        free(discovery->cursor);
        discovery->cursor = NULL;
    }
    if (reply->outcome == OUTCOME_OK) {
        discovery->began = discovery->began ? discovery->began : reply->stamp;
        take_page(discovery, &reply->page);
    } else if (reply->outcome != OUTCOME_BAD_CURSOR) {
        if (!account_take_failure(discovery->platform, reply))
            retry_note(&discovery->retry, discovery->platform->reader, reply, SEARCH_INTERVAL);
        discovery->searching = discovery->retry.is_awaited && !discovery->platform->reader->failed;
    }
}

void discovery_init(struct account_discovery *discovery, struct account_states *states,
                    bool full_scan)
{
    const json_t *global = json_object_get(states->reader->checkpoint, GLOBAL_STATE_KEY);
    const json_t *saved = json_object_get(global, "roster");

    *discovery =
        (struct account_discovery){.states = states, .platform = &states->platform->account};
    discovery->enabled = discovery->platform->reader->config.discovers_accounts;
    discovery->found_ms = json_int_or(saved, "found_ms", 0);
    discovery->found_all_ms = json_int_or(saved, "found_all_ms", 0);
    discovery->cursor = xstrdup(json_text(saved, "cursor"));
    discovery->request = (struct request){.done = page_done, .owner = discovery};
    discovery->began = json_int_or(saved, "began", 0);
    discovery->found_at = json_int_or(saved, "found_at", 0);
    retry_from_json(&discovery->retry, json_object_get(saved, "retry"), NULL);
    discovery->relist_id = relist_id(discovery->platform->reader->relist);

    bool begins_relist =
        discovery->relist_id && !text_equal(discovery->relist_id, json_text(saved, "job"));

    full_scan |= begins_relist;
    if (discovery->platform->retries_now || begins_relist)
        discovery->retry.due = 0;
    if (discovery->enabled &&
        (full_scan || (discovery->cursor && !discovery->retry.since) || !discovery->found_at ||
         discovery_due_in(discovery) <= 0) &&
        retry_is_due(&discovery->retry, discovery->platform->reader))
        start_search(discovery, full_scan || discovery->cursor);
}

void discovery_forget(struct reader *reader)
{
    json_t *global = json_object_get(reader->checkpoint, GLOBAL_STATE_KEY);

    if (json_object_del(global, "roster") == 0)
        record_queue_state(reader->queue, GLOBAL_STATE_KEY, json_deep_copy(global), false);
}

void discovery_release(struct account_discovery *discovery)
{
    client_cancel(discovery->platform->reader->client, &discovery->request);
    retry_clear(&discovery->retry);
    free(discovery->cursor);
}

void discovery_save(const struct account_discovery *discovery, json_t *global)
{
    if (discovery->enabled)
        json_object_set_new(
            global, "roster",
            json_pack("{sI sI sI sI so* ss* ss*}", "found_ms", (json_int_t)discovery->found_ms,
                      "found_all_ms", (json_int_t)discovery->found_all_ms, "began",
                      (json_int_t)discovery->began, "found_at", (json_int_t)discovery->found_at,
                      "retry", retry_to_json(&discovery->retry, true), "cursor", discovery->cursor,
                      "job", discovery->searching ? NULL : discovery->relist_id));
}

bool discovery_pump(struct account_discovery *discovery)
{
    struct reader *reader = discovery->platform->reader;
    struct endpoint endpoint = account_endpoint(discovery->platform, "/v1/accounts", ANSWER_LIST);
    AUTO_BUFFER struct buffer path = {0};

    if (!discovery->searching && reader->keeps_running && discovery_due_in(discovery) <= 0)
        start_search(discovery, false);
    if (!discovery->searching || !retry_is_due(&discovery->retry, reader) ||
        !client_admit(reader->client, &discovery->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    path_add_number(&path, "limit", PAGE_SIZE);
    path_continue(&path, false, discovery->cursor);
    client_send(reader->client, &discovery->request, &endpoint, path.data);
    return true;
}

double discovery_due_in(const struct account_discovery *discovery)
{
    const struct stripe_config *config = &discovery->platform->reader->config;
    double interval = config->poll_interval > 0 ? config->poll_interval : SEARCH_INTERVAL;
    double elapsed = (double)(clock_wall_ms() - discovery->found_ms) / 1000;

    if (discovery->enabled && discovery->retry.since)
        return fmax((double)(discovery->retry.due - reader_now(discovery->platform->reader)), 0);
    return !discovery->enabled ? INFINITY : elapsed < 0 ? 0 : fmax(interval - elapsed, 0);
}
