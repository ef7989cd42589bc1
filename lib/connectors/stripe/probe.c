#include "connectors/stripe/probe.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/events/probe_cursor.h"
#include "connectors/stripe/http/path.h"

#include <math.h>

struct probe {
    struct stripe_config config;
    struct client *client;
    struct request request;
    struct probe_cursor cursor;
    size_t list;                /* the one that is being read */
    enum probe_verdict verdict; /* so far */
    struct error error;
    char *cursor_text;
};

static enum probe_verdict judge(struct probe *probe, const struct reply *reply)
{
    struct probe_cursor *cursor = &probe->cursor;

    if (reply->outcome == OUTCOME_TRANSIENT || reply->outcome == OUTCOME_BROKEN)
        return PROBE_TROUBLE;
    return reply->outcome == OUTCOME_OK && cursor->list_count && reply->stamp < cursor->until &&
                   probed_list_take_page(&cursor->lists[probe->list], &reply->page, reply->stamp,
                                         probe->config.events_overlap)
               ? PROBE_QUIET
               : PROBE_NEWS;
}

static void page_done(void *owner, const struct reply *reply)
{
    struct probe *probe = owner;

    probe->verdict = judge(probe, reply);
    probe->error = reply->error;
    probe->list++;
}

static void *open_probe(const json_t *config, const json_t *cursor, struct rate_limiter *limiter)
{
    struct probe *probe = xcalloc(1, sizeof *probe);

    probe->config = stripe_config_parse(config);
    probe->client = client_new_driven(&probe->config, limiter);
    probe->request = (struct request){.done = page_done, .owner = probe};
    probe_cursor_parse(&probe->cursor, cursor);
    probe->cursor.polled_ms = clock_wall_ms();
    return probe;
}

/* False if the rate limit leaves no room. */
static bool send_page(struct probe *probe)
{
    struct endpoint endpoint = {probe->config.account_id, false, event_list_paths[probe->list],
                                ANSWER_LIST};
    AUTO_BUFFER struct buffer path = {0};

    if (!client_admit(probe->client, &probe->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    /* A page that has more than the known events is news, so a longer one would tell no more. */
    path_add_number(&path, "limit", probe->cursor.list_count ? OVERLAP_LIMIT + 1 : 1);
    if (probe->cursor.list_count)
        path_add_created(&path, probe->list, "gte", probe->cursor.lists[probe->list].from);
    client_send(probe->client, &probe->request, &endpoint, path.data);
    return true;
}

static void report_quiet(struct probe *probe, struct probe_result *result)
{
    struct probe_cursor *cursor = &probe->cursor;
    double fixed = probe->config.poll_interval;

    cursor->interval = events_interval_after_quiet(cursor->interval);
    result->through = probe_cursor_through(cursor);
    result->next_in = fixed > 0 ? fixed : cursor->interval;
    result->is_last = !probe_cursor_covers(cursor, result->through, result->next_in);
    if (cursor->wake_by)
        result->next_in = fmin(result->next_in, (double)(cursor->wake_by - result->through));

    AUTO_JSON json_t *json = probe_cursor_render(cursor);

    result->cursor = probe->cursor_text = json_compact(json);
}

static CURL *step(void *handle, CURLcode ended, struct probe_result *result)
{
    struct probe *probe = handle;

    if (probe->request.transfer)
        client_finish(probe->client, &probe->request, ended);
    /* A write fails if the page is too large for a probe. */
    if (ended != CURLE_OK)
        probe->verdict = ended == CURLE_WRITE_ERROR ? PROBE_NEWS : PROBE_SILENT;
    if (probe->verdict == PROBE_QUIET && (!probe->list || probe->list < probe->cursor.list_count)) {
        if (send_page(probe))
            return client_transfer_of(&probe->request);
        *result = (struct probe_result){.verdict = PROBE_DEFERRED,
                                        .requests = client_counts(probe->client).requests,
                                        .next_in = client_take_wait(probe->client)};
        return NULL;
    }
    *result = (struct probe_result){
        .verdict = probe->verdict,
        .requests = client_counts(probe->client).requests,
        .error = probe->error.code[0] && probe->verdict == PROBE_SILENT ? &probe->error : NULL};
    if (probe->verdict == PROBE_QUIET)
        report_quiet(probe, result);
    return NULL;
}

static void close_probe(void *handle)
{
    struct probe *probe = handle;

    client_free(probe->client);
    free(probe->cursor_text);
    free(probe);
}

const struct probe_calls stripe_probe = {open_probe, step, close_probe};
