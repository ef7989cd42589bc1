#include "connectors/stripe/doctor/survey.h"

#include "common/clock.h"
#include "connectors/stripe/http/path.h"

void survey_init(struct survey *survey, int64_t budget)
{
    survey->now = client_stamp(survey->client) + 2;
    survey->last_request = client_counts(survey->client).requests + budget;
    survey->samples = xcalloc(survey->resources->count, sizeof *survey->samples);
    survey->activity = (struct activity){.versions = json_object()};
    TAILQ_INIT(&survey->queries);
    for (size_t i = 0; i < survey->resources->count; i++) {
        const struct resource *resource = &survey->resources->all[i];

        survey->samples[i] = (struct sample){
            .resource = resource,
            .gte = NO_BOUND,
            .access = ACCESS_UNTRIED,
            .ids = json_object(),
            .references = json_object(),
            .passes = xcalloc(resource_pass_count(resource), sizeof(struct pass_sample)),
        };
    }
}

void survey_release(struct survey *survey)
{
    FOR_EACH_SAMPLE (sample, survey) {
        for (size_t i = 0; i < resource_pass_count(sample->resource); i++)
            free(sample->passes[i].cursor);
        for (size_t i = 0; i < PARENTS_KEPT; i++)
            free(sample->parents[i]);
        json_decref(sample->ids);
        json_decref(sample->references);
        free(sample->passes);
        free(sample->witness);
        free(sample->long_parent);
    }
    free(survey->samples);
    json_decref(survey->activity.versions);
}

struct sample *survey_sample(const struct survey *survey, const struct resource *resource)
{
    return resource ? &survey->samples[resource->index] : NULL;
}

struct sample *survey_find(const struct survey *survey, const char *name)
{
    return survey_sample(survey, resources_find(survey->resources, name));
}

static void query_done(void *owner, const struct reply *reply)
{
    struct query *query = owner;

    /* A sync would come back to these too. */
    bool may_pass = (reply->outcome == OUTCOME_REFUSED && query->confirms_refusal) ||
                    (reply->outcome == OUTCOME_BROKEN && reply->status);

    if (may_pass && !query->is_repeated) {
        query->is_repeated = true;
        query->request.not_before = clock_monotonic() + 1.5;
        return;
    }
    query->is_done = true;
    query->take(query, reply);
}

void survey_add(struct survey *survey, struct query query)
{
    struct query *queued = xmalloc(sizeof *queued);

    *queued = query;
    queued->survey = survey;
    queued->request = (struct request){.done = query_done, .owner = queued};
    TAILQ_INSERT_TAIL(&survey->queries, queued, link);
}

static void offer(struct survey *survey, struct query *query)
{
    const struct resource *resource = query->sample->resource;
    const char *connected_id = query->connected_id ?: survey->connected_id;
    struct endpoint endpoint = {connected_id ?: survey->config->account_id, connected_id != NULL,
                                resource->path, answer_of_list(resource)};
    bool is_spent = client_counts(survey->client).requests >= survey->last_request;

    if (query->is_done || query->request.transfer)
        return;
    if (client_outage(survey->client) || (is_spent && query->sent_at != 0)) {
        query_done(query, &(struct reply){.outcome = OUTCOME_TRANSIENT});
    } else if (is_spent) {
        query->is_done = true;
    } else if (client_admit(survey->client, &query->request, &endpoint)) {
        query->sent_at = clock_monotonic();
        client_send(survey->client, &query->request, &endpoint, query->path.data);
    }
}

void survey_run(struct survey *survey)
{
    while (!TAILQ_EMPTY(&survey->queries)) {
        for (struct query *query = TAILQ_FIRST(&survey->queries), *next; query; query = next) {
            /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that TAILQ_REMOVE unlinks */
            offer(survey, query);
            next = TAILQ_NEXT(query, link);
            if (query->is_done) {
                TAILQ_REMOVE(&survey->queries, query, link);
                buffer_free(&query->path);
                free(query);
            }
        }
        if (!TAILQ_EMPTY(&survey->queries))
            client_wait(survey->client, NULL);
    }
}

int64_t survey_requests_left(const struct survey *survey)
{
    int64_t left = survey->last_request - client_counts(survey->client).requests;
    const struct query *query;

    TAILQ_FOREACH (query, &survey->queries, link)
        left--;
    return left;
}

enum access access_of_reply(const struct reply *reply)
{
    switch (reply->outcome) {
    case OUTCOME_OK:
        return ACCESS_READABLE;
    case OUTCOME_DENIED:
        return reply_says_product_is_off(reply)         ? ACCESS_PRODUCT_OFF
               : reply_says_key_lacks_permission(reply) ? ACCESS_DENIED
                                                        : ACCESS_REFUSED;
    case OUTCOME_REFUSED:
    case OUTCOME_GONE:
        return ACCESS_REFUSED;
    case OUTCOME_NO_ACCOUNT:
        return ACCESS_NO_ACCOUNT;
    default:
        return ACCESS_FAILED;
    }
}

bool sample_has_times(const struct sample *sample)
{
    const struct resource *resource = sample->resource;

    return !resource->parent && resource->created_filter && resource->created_field &&
           !resource->v2 && !sample->lacks_times;
}

static bool is_counted_by_time(const struct sample *sample)
{
    return sample_has_times(sample) && sample->order != TRIAL_BROKEN &&
           sample->filter != TRIAL_BROKEN;
}

bool sample_is_complete(const struct sample *sample)
{
    for (size_t i = 0; i < resource_pass_count(sample->resource); i++)
        if (!sample->passes[i].has_ended && !row_count_is_exact(&sample->passes[i].count))
            return false;
    return true;
}

bool sample_is_open(const struct sample *sample)
{
    for (size_t i = 0; i < resource_pass_count(sample->resource); i++)
        if (!sample->passes[i].has_ended &&
            (!is_counted_by_time(sample) || row_count_is_open(&sample->passes[i].count)))
            return true;
    return false;
}

double sample_pass_rows(const struct sample *sample, size_t pass, int64_t gte, int64_t lt)
{
    return is_counted_by_time(sample) ? row_count_between(&sample->passes[pass].count, gte, lt)
                                      : (double)sample->passes[pass].rows;
}

double sample_rows(const struct sample *sample, int64_t gte, int64_t lt)
{
    double rows = 0;

    for (size_t i = 0; i < resource_pass_count(sample->resource); i++)
        rows += sample_pass_rows(sample, i, gte, lt);
    return rows;
}
