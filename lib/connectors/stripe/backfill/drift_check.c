#include "connectors/stripe/backfill/drift_check.h"

#include "common/json.h"
#include "connectors/stripe/http/path.h"

#include <inttypes.h>

enum {
    SUSPECT_LIMIT = 10000, /* for each stream */
    SPARE_PAGES = 20,      /* of events, beyond a tenth of the walk's own requests */
    PAGES_PER_SAVE = 10,
};

static bool is_checked(const struct listing *listing, const struct selected_stream *selected)
{
    const struct account *account = listing->account;

    return listing->walk.stored_through && !selected->blocked && !selected->via &&
           !listing->root->v2 && account->reader->polls &&
           listing->history.listed_at >= account->relist_before && !listing->history.lost_at &&
           account_events_cover(account, selected->resource);
}

static void add_suspects(struct listing *listing, const struct selected_stream *selected)
{
    struct reader *reader = listing->account->reader;
    AUTO_JSON json_t *ids = record_queue_mended(
        reader->queue,
        &(struct stale_query){.stream = reader_selection(reader, selected->resource)->stream,
                              .account_id = listing->account->id,
                              .walk = listing->walk.number,
                              .limit = SUSPECT_LIMIT});
    json_t *id;
    size_t i;

    json_array_foreach (ids, i, id) {
        json_t *counts = json_child(listing->drift.suspects, json_string_value(id) ?: "");

        json_set_nonzero(counts, selected->key, json_int_or(counts, selected->key, 0) + 1);
    }
}

/* Any mention counts, since a change is often announced on another object. */
static void excuse_mentioned(json_t *suspects, struct slice value)
{
    struct slice key, element;

    if (slice_is_array(value)) {
        for (struct slice rest = slice_inside(value); slice_next(&rest, &element);)
            excuse_mentioned(suspects, element);
    } else if (slice_is_object(value)) {
        for (struct slice rest = slice_inside(value); slice_next_member(&rest, &key, &element);)
            excuse_mentioned(suspects, element);
    } else {
        AUTO_FREE char *text = slice_text(value);

        if (text)
            json_object_del(suspects, text);
    }
}

static void page_done(void *owner, const struct reply *reply)
{
    struct listing *listing = owner;
    struct drift_check *check = &listing->drift;
    struct walk *walk = &listing->walk;

    for (struct slice rest = reply->page.objects, event; slice_next(&rest, &event);)
        excuse_mentioned(check->suspects, event);
    free(check->cursor);
    check->cursor = reply->page.has_more ? slice_text(reply->page.cursor) : NULL;
    /* The count is saved now and then, so that runs that are too short for the check give it up. */
    listing->changed |= ++walk->drift_pages % PAGES_PER_SAVE == 0;
    check->is_over = !check->cursor || walk->drift_pages >= SPARE_PAGES + walk->requests / 10;
    if (reply->outcome != OUTCOME_OK || (check->is_over && check->cursor))
        json_object_clear(check->suspects);
}

static bool ask_for_events(struct listing *listing)
{
    struct reader *reader = listing->account->reader;
    struct drift_check *check = &listing->drift;
    struct endpoint endpoint = account_endpoint(listing->account, "/v1/events", ANSWER_LIST);
    AUTO_BUFFER struct buffer path = {0};

    if (!client_admit(reader->client, &check->request, &endpoint))
        return false;
    buffer_add_text(&path, endpoint.path);
    path_add_number(&path, "limit", PAGE_SIZE);
    path_add_created(&path, false, "gte",
                     listing->walk.stored_through - reader->config.events_overlap);
    path_continue(&path, false, check->cursor);
    check->request.done = page_done;
    check->request.owner = listing;
    check->request.is_for_walk = true;
    client_send(reader->client, &check->request, &endpoint, path.data);
    return true;
}

static void conclude(struct listing *listing, struct selected_stream *selected)
{
    const char *id, *example = NULL;
    json_t *counts;

    selected->mended = 0;
    json_object_foreach (listing->drift.suspects, id, counts) {
        selected->mended += json_int_or(counts, selected->key, 0);
        example = !example && selected->mended ? id : example;
    }
    if (example)
        sink_log(listing->account->reader->request->sink, LOG_INFO,
                 "stream \"%s\" of %s: the re-list mended %" PRId64
                 " row%s that no event had announced, such as for %.100s",
                 selected->resource->name, listing->account->id, selected->mended,
                 selected->mended == 1 ? "" : "s", example);
}

enum drift_step listing_check_drift(struct listing *listing)
{
    struct drift_check *check = &listing->drift;

    if (listing->walk.kind != WALK_RELIST || listing->relist)
        return DRIFT_DONE;
    if (!check->suspects) {
        check->suspects = json_object();
        for (size_t i = 0; i < listing->stream_count; i++)
            if (is_checked(listing, &listing->streams[i]))
                add_suspects(listing, &listing->streams[i]);
    }
    if (json_object_size(check->suspects) && !check->is_over)
        return ask_for_events(listing) ? DRIFT_ASKED : DRIFT_WAITS;
    for (size_t i = 0; i < listing->stream_count; i++)
        conclude(listing, &listing->streams[i]);
    return DRIFT_DONE;
}
