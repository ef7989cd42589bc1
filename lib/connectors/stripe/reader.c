#include "connectors/stripe/reader.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>
#include <stdio.h>

/* The daemon has a backoff of its own, and shows meanwhile that the pipeline is failing. */
enum { SCHEDULED_PATIENCE = 30, UNSCHEDULED_PATIENCE = 300 };

static json_t *expansions_of(const struct resource *resource, const json_t *entry)
{
    json_t *fields = resource->expand ? json_deep_copy(resource->expand) : json_array(), *each;
    size_t i;

    json_array_foreach (json_object_get(entry, "expand"), i, each) {
        const char *field = json_string_value(each);

        /* As it would be written for the list. */
        if (text_starts_with(field, "data."))
            field += sizeof "data";
        if (!json_contains_text(fields, field))
            json_array_append_new(fields, json_string(field));
    }
    return fields;
}

static uint64_t hash_of_fields(uint64_t seed, const json_t *entry)
{
    AUTO_FREE char *fields = json_compact(json_object_get(entry, "fields"));
    const json_t *excluded = json_object_get(entry, "exclude_fields");
    AUTO_FREE char *exclusions = json_compact(json_array_size(excluded) ? excluded : NULL);

    return text_hash(text_hash(seed, fields), exclusions);
}

static void set_shape(const struct reader *reader, const struct resource *resource)
{
    struct choice *choice = &reader->choices[resource->index];
    AUTO_FREE char *expand = json_compact(choice->expand);
    AUTO_FREE char *rest = xasprintf("%s %" PRId64 " %" PRId64 " %" PRId64 " %d %s", expand,
                                     choice->gte, choice->lt, choice->limit, choice->skips_backfill,
                                     json_text_or(reader->config, "api_version", ""));
    uint64_t shape = hash_of_fields(text_hash(0, rest), choice->stream->entry);

    /* A child's fields also narrow the copies of it that its parent embeds. */
    for (const struct resource *child = resource->first_child; child; child = child->next_sibling) {
        const struct stream *stream = reader->choices[child->index].stream;

        if (stream && child->embedded &&
            hash_of_fields(0, stream->entry) != hash_of_fields(0, NULL))
            shape = hash_of_fields(shape, stream->entry);
    }
    shape ^= choice->stream->copies_digest;
    snprintf(choice->shape, sizeof choice->shape, "%016" PRIx64, shape);
}

static struct choice choose(const struct reader *reader, const struct resource *resource)
{
    const struct stream *stream = catalog_find(reader->request->catalog, resource->name);
    const json_t *entry = stream ? stream->entry : NULL;
    const json_t *range = json_object_get(entry, "time_range");
    const json_t *revalidated = json_object_get(reader->config, "revalidate_objects");
    json_t *expand = stream ? expansions_of(resource, entry) : NULL;

    return (struct choice){
        .stream = stream,
        .gte = json_time_or(range, "gte", 0),
        .lt = json_time_or(range, "lt", NO_BOUND),
        .limit = json_int_or(entry, "backfill_limit",
                             json_int_or(reader->config, "backfill_limit", NO_BOUND)),
        .skips_backfill = json_flag_or(entry, "skip_backfill", false),
        .full_refresh = text_equal(json_text(entry, "sync_mode"), "full_refresh"),
        .always_fetches = json_array_size(expand) || json_is_true(revalidated) ||
                          json_contains_text(revalidated, resource->name) ||
                          json_contains_text(revalidated, resource->object),
        .expand = expand,
    };
}

void reader_init(struct reader *reader, const struct source_request *request,
                 const struct resources *resources)
{
    bool scheduled = request->options->scheduled;
    bool pushes = request->options->inputs;
    bool replays = request->options->replays;

    *reader = (struct reader){
        .request = request,
        .config = request->config,
        .queue = request->queue,
        .client = client_new(request->config, request->limiter,
                             scheduled ? SCHEDULED_PATIENCE : UNSCHEDULED_PATIENCE),
        .resources = resources,
        .choices = xcalloc(resources->count, sizeof *reader->choices),
        .price = resources_find(resources, "price"),
        .polls = replays || (!pushes && json_flag_or(request->config, "poll_events", true)),
        .only_events = replays || pushes,
        .serials = json_object(),
    };
    for (size_t i = 0; i < resources->count; i++)
        reader->choices[i] = choose(reader, &resources->all[i]);
    for (size_t i = 0; i < resources->count; i++)
        if (reader->choices[i].stream)
            set_shape(reader, &resources->all[i]);
}

void reader_release(struct reader *reader)
{
    for (size_t i = 0; i < reader->resources->count; i++)
        json_decref(reader->choices[i].expand);
    free(reader->choices);
    json_decref(reader->serials);
    client_free(reader->client);
}

const struct choice *reader_choice(const struct reader *reader, const struct resource *resource)
{
    static const struct choice unwanted;

    return resource ? &reader->choices[resource->index] : &unwanted;
}

const char *relist_id(const struct relist_request *relist)
{
    return relist ? relist->id : NULL;
}

int64_t reader_now(const struct reader *reader)
{
    int64_t now = client_stamp(reader->client);

    return now ? now : clock_wall_ms() / 1000 + reader->skew;
}

void reader_fail(struct reader *reader, const struct error *error, bool fatal)
{
    if (!reader->failed || (fatal && !reader->fatal))
        reader->error = *error;
    reader->failed = true;
    reader->fatal |= fatal;
}
