#include "connectors/stripe/core/fetch_state.h"

#include "common/json.h"
#include "connectors/stripe/core/account.h"

static json_t *fetch_to_json(const struct pending_fetch *fetch)
{
    const struct pending_fetch *before = TAILQ_PREV(fetch, fetch_list, link);
    json_t *json =
        json_pack("{ss ss* ss* ss* ss* so* so*}", "stream", fetch->resource->name, "id", fetch->id,
                  "parent", fetch->parent_id, "path", fetch->path, "cursor", fetch->cursor,
                  "after_that_time", fetch->after_that_time ? json_true() : NULL, "retry",
                  retry_to_json(&fetch->retry, !before || before->resource != fetch->resource));

    json_set_nonzero(json, "event_at", fetch->event_at);
    json_set_nonzero(json, "through", fetch->through);
    json_set_nonzero(json, "second", fetch->second);
    json_set_nonzero(json, "pass", (int64_t)fetch->pass);
    json_set_nonzero(json, "set_stamp", fetch->set_stamp);
    return json;
}

json_t *fetches_to_json(const struct fetch_queue *fetches)
{
    json_t *list = fetches->pending_count || fetches->refused_count ? json_array() : NULL;
    const struct pending_fetch *fetch;

    TAILQ_FOREACH (fetch, &fetches->pending, link)
        json_array_append_new(list, fetch_to_json(fetch));
    TAILQ_FOREACH (fetch, &fetches->refused, link)
        json_array_append_new(list, fetch_to_json(fetch));
    return list;
}

void fetches_from_json(struct fetch_queue *fetches, const json_t *json)
{
    json_t *each, *last_cause = NULL;
    size_t i;

    json_array_foreach (json, i, each) {
        struct fetch_spec spec = {
            .resource =
                resources_find(fetches->account->reader->resources, json_text(each, "stream")),
            .id = json_text(each, "id"),
            .parent_id = json_text(each, "parent"),
            .path = json_text(each, "path"),
            .event_at = json_int_or(each, "event_at", 0),
            .through = json_int_or(each, "through", 0),
            .second = json_int_or(each, "second", 0),
            .pass = (size_t)json_int_or(each, "pass", 0),
            .after_that_time = json_flag_or(each, "after_that_time", false),
        };

        if (!spec.resource || !(spec.id || spec.parent_id || spec.second))
            continue;

        struct pending_fetch *fetch = fetch_new(fetches, &spec);

        fetch->cursor = xstrdup(json_text(each, "cursor"));
        fetch->set_stamp = json_int_or(each, "set_stamp", 0);
        fetch_unlink(fetch);
        retry_from_json(&fetch->retry, json_object_get(each, "retry"), &last_cause);
        fetch_link(fetch, false);
    }
}
