#include "connectors/stripe/finder.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/path.h"

#include <math.h>

enum { SEARCH_INTERVAL = 5 * MINUTE };

static void start_search(struct finder *finder, bool to_the_end)
{
    finder->searching = true;
    /* A search that broke off may have left accounts unseen below those that are known. */
    finder->to_the_end =
        to_the_end || finder->began || llabs(clock_wall_ms() - finder->found_all_ms) > DAY * 1000L;
}

/* New accounts come first, so a page with none ends the search, but for a whole one each day. */
static void take_page(struct finder *finder, const struct page *page)
{
    bool has_news = false;

    for (struct slice rest = page->objects, object; slice_next(&rest, &object);) {
        AUTO_FREE char *id = slice_text(slice_get(object, "id"));

        has_news |= id && finder->found(finder->owner, id);
    }
    if (page->has_more && (finder->to_the_end || has_news)) {
        finder->cursor = slice_text(page->cursor);
        return;
    }
    finder->searching = false;
    finder->found_at = finder->began;
    finder->began = 0;
    retry_clear(&finder->retry);
    finder->found_ms = clock_wall_ms();
    finder->found_all_ms = page->has_more ? finder->found_all_ms : finder->found_ms;
}

static void page_done(void *owner, const struct reply *reply)
{
    struct finder *finder = owner;

    finder->platform->changed = true;
    if (reply->outcome == OUTCOME_OK || reply_blames_cursor(reply) || finder->retry.since) {
        free(finder->cursor);
        finder->cursor = NULL;
    }
    if (reply->outcome == OUTCOME_OK) {
        finder->began = finder->began ? finder->began : reply->stamp;
        take_page(finder, &reply->page);
    } else if (reply->outcome != OUTCOME_BAD_CURSOR) {
        if (!account_take_failure(finder->platform, reply))
            retry_note(&finder->retry, finder->platform->reader, reply, SEARCH_INTERVAL);
        finder->searching = finder->retry.is_awaited && !finder->platform->reader->failed;
    }
}

void finder_init(struct finder *finder, const json_t *global, bool looks)
{
    const json_t *saved = json_object_get(global, "roster");

    finder->enabled = json_text(finder->platform->reader->config, "connected_accounts") != NULL;
    finder->found_ms = json_int_or(saved, "found_ms", 0);
    finder->found_all_ms = json_int_or(saved, "found_all_ms", 0);
    finder->cursor = xstrdup(json_text(saved, "cursor"));
    finder->request = (struct request){.done = page_done, .owner = finder};
    finder->began = json_int_or(saved, "began", 0);
    finder->found_at = json_int_or(saved, "found_at", 0);
    retry_from_json(&finder->retry, json_object_get(saved, "retry"), NULL);
    if (finder->platform->retries_now)
        finder->retry.due = 0;
    if (finder->enabled &&
        (looks || (finder->cursor && !finder->retry.since) || !finder->found_at ||
         finder_due_in(finder) <= 0) &&
        retry_is_due(&finder->retry, finder->platform->reader))
        start_search(finder, looks || finder->cursor);
}

void finder_release(struct finder *finder)
{
    client_cancel(finder->platform->reader->client, &finder->request);
    retry_clear(&finder->retry);
    free(finder->cursor);
}

void finder_save(const struct finder *finder, json_t *global)
{
    if (finder->enabled)
        json_object_set_new(
            global, "roster",
            json_pack("{sI sI sI sI so* ss*}", "found_ms", (json_int_t)finder->found_ms,
                      "found_all_ms", (json_int_t)finder->found_all_ms, "began",
                      (json_int_t)finder->began, "found_at", (json_int_t)finder->found_at, "retry",
                      retry_to_json(&finder->retry, true), "cursor", finder->cursor));
}

bool finder_pump(struct finder *finder)
{
    struct reader *reader = finder->platform->reader;
    struct endpoint endpoint = account_endpoint(finder->platform, "/v1/accounts", ANSWER_LIST);
    AUTO_BUFFER struct buffer path = {0};

    if (!finder->searching && reader->goes_on && finder_due_in(finder) <= 0)
        start_search(finder, false);
    if (!finder->searching || !retry_is_due(&finder->retry, reader) ||
        !client_admit(reader->client, &finder->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    path_add_number(&path, "limit", PAGE_SIZE);
    path_continue(&path, false, finder->cursor);
    client_send(reader->client, &finder->request, &endpoint, path.data);
    return true;
}

double finder_due_in(const struct finder *finder)
{
    const json_t *config = finder->platform->reader->config;
    double interval = json_number_or(config, "poll_interval", SEARCH_INTERVAL);
    double elapsed = (double)(clock_wall_ms() - finder->found_ms) / 1000;

    if (finder->enabled && finder->retry.since)
        return fmax((double)(finder->retry.due - reader_now(finder->platform->reader)), 0);
    return !finder->enabled ? INFINITY : elapsed < 0 ? 0 : fmax(interval - elapsed, 0);
}
