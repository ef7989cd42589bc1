#include "connectors/stripe/doctor/sample_page.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/core/object_paths.h"
#include "connectors/stripe/doctor/activity.h"
#include "connectors/stripe/doctor/permissions.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

enum { EMBEDDED_ROWS = 10, CROWD = 25 /* rows in one second */ };

size_t resource_depth(const struct resource *resource)
{
    return resource->parent ? 1 + resource_depth(resource->parent) : 0;
}

/* Keeps the ids with the lowest hashes, which is a fair choice that is the same on each run. */
static void keep_parent(struct sample *sample, const char *id)
{
    char *held = xstrdup(id);

    for (size_t i = 0; held && i < PARENTS_KEPT; i++) {
        char *other = sample->parents[i];

        if (!other || text_hash(0, held) % UINT16_MAX < text_hash(0, other) % UINT16_MAX) {
            sample->parents[i] = held;
            held = other;
        }
    }
    free(held);
}

static void note_references(const struct survey *survey, struct sample *sample, struct slice object)
{
    const struct rules *rules = &sample->resource->rules;

    for (size_t i = 0; i < rules->reference_count; i++) {
        const struct reference_rule *rule = &rules->references[i];

        if (!survey->selections[rule->target->index].stream ||
            !survey->selections[sample->resource->index].stream)
            continue;

        AUTO_JSON json_t *ids = json_object();
        json_t *counts = json_child(sample->references, rule->target->name), *value;
        const char *id;

        object_collect_ids(object, rule->paths, ids);
        json_object_foreach (ids, id, value)
            json_object_set_new(counts, id, json_integer(json_int_or(counts, id, 0) + 1));
    }
}

static void take_object(struct survey *survey, struct sample *sample, struct slice object);

static int64_t take_objects(struct survey *survey, struct sample *sample, struct slice objects)
{
    int64_t count = 0;

    for (struct slice object; slice_next(&objects, &object); count++)
        take_object(survey, sample, object);
    return count;
}

static void take_parent(struct survey *survey, struct sample *child, struct slice parent,
                        const char *id)
{
    const struct resource *resource = child->resource;
    struct slice list = slice_get(parent, resource->embedded ?: "");
    struct page page;

    child->parents_seen++;
    if ((resource->only_if && !slice_is_true(slice_get(parent, resource->only_if))) ||
        (resource->may_be_absent && !slice_is_object(list)))
        return;
    child->parents_eligible++;
    keep_parent(child, id);
    if (resource->needs_expand || selections_ask_each_parent(survey->selections, resource))
        return;
    child->access = ACCESS_READABLE;
    child->parents_read++;

    bool is_embedded = page_read(list, &page);

    if (!child->long_parent && (!is_embedded || page.has_more))
        child->long_parent = xstrdup(id);
    if (!is_embedded) {
        child->requests++;
        return;
    }
    take_objects(survey, child, page.objects);
    if (page.has_more)
        child->requests +=
            1 + (MIN(MAX(slice_int_or(slice_get(list, "total_count"), 1), 1), INT32_MAX) - 1) /
                    PAGE_SIZE;
}

static void take_object(struct survey *survey, struct sample *sample, struct slice object)
{
    AUTO_FREE char *id = slice_text(slice_get(object, "id"));

    sample->rows_seen++;
    if (!id)
        return;
    json_object_set_new(sample->ids, id, json_true());
    note_references(survey, sample, object);
    for (const struct resource *child = sample->resource->first_child; child;
         child = child->next_sibling)
        if (survey_sample(survey, child)->is_wanted)
            take_parent(survey, survey_sample(survey, child), object, id);
}

static void take_refusal(struct sample *sample, const struct reply *reply)
{
    sample->access = access_of_reply(reply);
    sample->outcome = reply->outcome;
    sample->status = reply->status;
    permission_named_in(reply->error.message, sample->permission, sizeof sample->permission);
}

static void time_page(const struct query *query)
{
    query->sample->pages++;
    query->sample->page_seconds += clock_monotonic() - query->sent_at;
}

static void note_trial(enum trial *trial, bool has_held)
{
    *trial = MAX(*trial, has_held ? TRIAL_HELD : TRIAL_BROKEN);
}

/* Reads the times of the page's rows, and judges their order and bounds. Returns how many. */
static size_t read_times(const struct query *query, struct slice objects, int64_t *times)
{
    struct sample *sample = query->sample;
    size_t count = 0;

    for (struct slice object; count < PAGE_SIZE && slice_next(&objects, &object);) {
        int64_t time = stripe_time_or(slice_get(object, sample->resource->created_field), 0);

        if (!time)
            continue;
        if (sample_has_times(sample) && (time < query->gte || time >= query->lt))
            note_trial(&sample->filter, false);
        if (count && time != times[count - 1]) {
            note_trial(&sample->order, time < times[count - 1]);
            /* The second row has a row on each side to be left out, if the list has three. */
            if (!sample->witness) {
                sample->witness = slice_text(slice_get(object, "id"));
                sample->witness_created = time;
                sample->witness_pass = query->pass;
            }
        }
        times[count++] = time;
    }
    return count;
}

void sample_take_page(struct query *query, const struct reply *reply)
{
    struct survey *survey = query->survey;
    struct sample *sample = query->sample;
    struct pass_sample *pass = &sample->passes[query->pass];
    const struct resource *resource = sample->resource;
    int64_t times[PAGE_SIZE];

    /* A list that lacks a view's filter hides nothing behind it. */
    if (reply->outcome != OUTCOME_OK && !(resource->fills && reply_says_filter_is_unknown(reply))) {
        take_refusal(sample, reply);
        return;
    }
    if (sample->access == ACCESS_UNTRIED)
        sample->access = ACCESS_READABLE;
    time_page(query);
    pass->pages++;

    int64_t rows = take_objects(survey, sample, reply->page.objects);
    size_t count = resource->created_field && !resource->v2
                       ? read_times(query, reply->page.objects, times)
                       : 0;

    pass->rows += rows;
    sample->lacks_times |= sample->pages == 1 && (int64_t)count < rows;
    if (sample == survey_find(survey, "event") && sample->order != TRIAL_BROKEN)
        activity_take_page(survey, reply->page.objects);
    if (!sample_has_times(sample)) {
        free(pass->cursor);
        pass->cursor = reply->page.has_more ? slice_text(reply->page.cursor) : NULL;
        pass->has_ended = !pass->cursor;
        return;
    }

    /* Objects on a test clock can be from the future. */
    int64_t top = MIN(query->lt, MAX(survey->now, count ? times[0] + 1 : 0));
    size_t stretches = pass->count.count;

    sample->has_crowded_second |=
        reply->page.has_more && count >= CROWD && times[count - CROWD] == times[count - 1];
    pass->has_ended = pass->pages == 1 && !reply->page.has_more;
    row_count_add(&pass->count, query->gte, top, times, count, reply->page.has_more);
    /* A page with no times has counted nothing, and would be asked for again. */
    if (pass->count.count == stretches)
        sample->weight = 0;
}

/* A list that names its parent in the query must hold only that parent's rows. */
static void judge_parent_filter(const struct query *query, struct slice objects)
{
    const char *field = query->sample->resource->parent_query;

    for (struct slice object; field && slice_next(&objects, &object);) {
        struct slice value = slice_get(object, field);
        AUTO_FREE char *parent_id = stripe_reference(value);

        if (value.size)
            note_trial(&query->sample->filter, text_equal(parent_id, query->parent_id));
    }
}

void sample_take_children(struct query *query, const struct reply *reply)
{
    struct sample *sample = query->sample;
    enum access access = access_of_reply(reply);

    if (reply->outcome == OUTCOME_GONE ||
        (sample->resource->fills && reply_says_filter_is_unknown(reply)))
        return;
    if (access != ACCESS_READABLE) {
        sample->parents_refused++;
        /* A refusal in unknown words may be about that one parent. */
        if (access != ACCESS_REFUSED || sample->access == ACCESS_UNTRIED)
            take_refusal(sample, reply);
        return;
    }
    if (sample->access == ACCESS_UNTRIED || sample->access == ACCESS_REFUSED)
        sample->access = ACCESS_READABLE;
    time_page(query);
    judge_parent_filter(query, reply->page.objects);

    int64_t rows = take_objects(query->survey, sample, reply->page.objects);

    sample->parents_read++;
    sample->requests += reply->page.has_more +
                        (selections_ask_each_parent(query->survey->selections, sample->resource) ||
                         rows > EMBEDDED_ROWS);
}

/* The other parents' rows came embedded, so a refusal here leaves the stream partly read. */
void sample_take_long_list(struct query *query, const struct reply *reply)
{
    struct sample *sample = query->sample;
    enum access access = access_of_reply(reply);

    if (access == ACCESS_READABLE) {
        time_page(query);
    } else if (access == ACCESS_FAILED) {
        take_refusal(sample, reply);
    } else if (reply->outcome != OUTCOME_GONE) {
        sample->parents_refused++;
        sample->is_long_list_denied = access == ACCESS_DENIED;
        permission_named_in(reply->error.message, sample->permission, sizeof sample->permission);
    }
}
