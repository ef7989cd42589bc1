#include "connectors/stripe/doctor/assumptions.h"

#include "common/json.h"
#include "connectors/stripe/doctor/sampling.h"
#include "connectors/stripe/doctor/walks.h"
#include "connectors/stripe/doctor/wording.h"
#include "connectors/stripe/http/path.h"

#include <string.h>
#include <sys/param.h>

/* Rows that a plain list may hide, and the parameter that asks for them alone. */
static const struct hidden_kind {
    const char *stream, *field, *value;
} hidden_kinds[] = {
    {"subscription", "status", "canceled"},
    {"price", "active", "false"},
    {"plan", "active", "false"},
    {"product", "active", "false"},
    {"tax_rate", "active", "false"},
    {"promotion_code", "active", "false"},
    {"shipping_rate", "active", "false"},
    {"payment_link", "active", "false"},
};

/* One such row is asked for, and then looked for in the lists that a load reads. */
struct hidden_trial {
    const struct hidden_kind *kind;
    char *id;
    int open_questions; /* lists that have not shown for sure that they lack the row */
    bool is_found, is_misfiltered;
};

static bool page_has(const struct reply *reply, const char *id)
{
    for (struct slice rest = reply->page.objects, object; slice_next(&rest, &object);)
        if (slice_equals(slice_get(object, "id"), id))
            return true;
    return false;
}

static void take_one_second(struct query *query, const struct reply *reply)
{
    struct sample *sample = query->sample;
    bool holds = reply->page.has_more || page_has(reply, sample->witness);

    if (reply->outcome != OUTCOME_OK && reply->outcome != OUTCOME_REFUSED)
        return;
    for (struct slice rest = reply->page.objects, object; slice_next(&rest, &object);)
        holds &= stripe_time_or(slice_get(object, sample->resource->created_field), 0) ==
                 sample->witness_created;
    sample->filter = MAX(sample->filter, holds ? TRIAL_HELD : TRIAL_BROKEN);
}

/* The second of a known row must hold that row, and no row of another second. */
static void try_created_filter(struct survey *survey, struct sample *sample)
{
    int64_t second = sample->witness_created;

    if (sample_has_times(sample) && sample->witness)
        survey_add(survey, (struct query){sample,
                                          path_between(sample->resource, sample->witness_pass,
                                                       second, second + 1),
                                          .take = take_one_second, .confirms_refusal = true});
}

static void take_search(struct query *query, const struct reply *reply)
{
    struct hidden_trial *trial = query->context;

    trial->is_found |= page_has(reply, trial->id);
    trial->open_questions -= (reply->outcome == OUTCOME_OK && !reply->page.has_more) ||
                             reply_says_filter_is_unknown(reply);
}

static void search_list(struct survey *survey, struct sample *list, struct hidden_trial *trial,
                        int64_t created)
{
    for (size_t pass = 0; pass < resource_pass_count(list->resource); pass++) {
        trial->open_questions++;
        survey_add(survey, (struct query){list,
                                          path_between(list->resource, pass, created,
                                                       created ? created + 1 : NO_BOUND),
                                          take_search, .context = trial});
    }
}

static bool has_value(struct slice object, const struct hidden_kind *kind)
{
    struct slice value = slice_get(object, kind->field);

    return slice_equals(value, kind->value) ||
           (value.size == strlen(kind->value) && !memcmp(value.data, kind->value, value.size));
}

static void take_hidden_row(struct query *query, const struct reply *reply)
{
    struct hidden_trial *trial = query->context;
    struct survey *survey = query->survey;
    struct slice rest = reply->page.objects, row;

    if (!slice_next(&rest, &row))
        return;
    trial->id = slice_text(slice_get(row, "id"));
    trial->is_misfiltered = !trial->id || !has_value(row, trial->kind);
    if (trial->is_misfiltered)
        return;
    FOR_EACH_SAMPLE (list, survey)
        trial->is_found |=
            (list == query->sample || list->resource->fills == query->sample->resource) &&
            json_object_get(list->ids, trial->id);
    FOR_EACH_SAMPLE (list, survey)
        if (!trial->is_found && !list->resource->parent &&
            (list == query->sample || list->resource->fills == query->sample->resource))
            search_list(survey, list, trial, stripe_time_or(slice_get(row, "created"), 0));
}

static void try_hidden_kind(struct survey *survey, struct hidden_trial *trial,
                            const struct hidden_kind *kind)
{
    struct sample *sample = survey_find(survey, kind->stream);
    struct query query = {sample, .take = take_hidden_row, .context = trial};

    if (!sample || !sample->is_wanted)
        return;
    trial->kind = kind;
    if (sample->access != ACCESS_READABLE)
        return;
    buffer_add_text(&query.path, sample->resource->path);
    path_add_parameter(&query.path, kind->field, kind->value);
    path_add_number(&query.path, "limit", 1);
    survey_add(survey, query);
}

/* The streams of one assumption, by how it has fared. */
struct outcomes {
    json_t *streams[TRIAL_BROKEN + 1];
};

static void outcomes_add(struct outcomes *outcomes, enum trial trial, const struct resource *list)
{
    const char *name = (list->fills ?: list)->name;

    outcomes->streams[trial] = outcomes->streams[trial] ?: json_array();
    names_add(outcomes->streams[trial], name);
}

/* `says` has the start of a sentence for each result. Releases the outcomes. */
static void report(const struct survey *survey, const char *check, struct outcomes *outcomes,
                   const char *const says[TRIAL_BROKEN + 1])
{
    static const enum trial order[] = {TRIAL_BROKEN, TRIAL_HELD, TRIAL_NONE};
    static const struct finding findings[] = {
        [TRIAL_NONE] = {.status = FINDING_UNTRIED,
                        .advice = "Nothing now. Run this again if these streams get such rows."},
        [TRIAL_HELD] = {.status = FINDING_OK},
        [TRIAL_BROKEN] = {.status = FINDING_PROBLEM, .advice = REPORT_IT},
    };

    for (size_t i = 0; i < COUNT_OF(order); i++) {
        AUTO_JSON json_t *streams = outcomes->streams[order[i]];
        AUTO_FREE char *names = names_in_words(streams);
        struct finding finding = findings[order[i]];

        if (!streams)
            continue;
        finding.check = check;
        finding.details = details_of_streams(streams);
        if (json_array_size(streams) > 8 && order[i] != TRIAL_BROKEN)
            finding_send(survey->request->sink, finding, "%s %s.", says[order[i]],
                         stream_count(streams).text);
        else
            finding_send(survey->request->sink, finding, "%s %s.", says[order[i]], names);
    }
}

static void report_lists(const struct survey *survey)
{
    struct outcomes order = {0}, filter = {0}, clocks = {0};

    FOR_EACH_SAMPLE (sample, survey) {
        const struct resource *list = sample->resource;

        if (sample->is_wanted && list->test_mode_only && list->parent_query)
            outcomes_add(&clocks, sample->filter, list);
        if (sample->access != ACCESS_READABLE || list->parent || !list->created_field ||
            (list->fills && sample->order != TRIAL_BROKEN && sample->filter != TRIAL_BROKEN))
            continue;
        outcomes_add(&order, sample->order, list);
        if (list->created_filter)
            outcomes_add(&filter, sample->filter, list);
    }
    report(
        survey, "order", &order,
        (const char *const[]){"The order of rows could not be tried, mostly for lack of rows, in",
                              "Rows come newest first in",
                              "syncd could miss rows, since they do not come newest first in"});
    report(survey, "created_filter", &filter,
           (const char *const[]){
               "The \"created\" filter could not be tried, mostly for lack of rows, in",
               "The \"created\" filter works in",
               "syncd could miss rows, since the \"created\" filter does not work in"});
    report(survey, "test_clocks", &clocks,
           (const char *const[]){"No row on a test clock could be read in",
                                 "Rows on test clocks are found in",
                                 "Asking for the rows of one test clock gives other rows in"});
}

static enum trial result_of(const struct hidden_trial *trial)
{
    if (trial->is_found)
        return TRIAL_HELD;
    return trial->is_misfiltered || (trial->id && !trial->open_questions) ? TRIAL_BROKEN
                                                                          : TRIAL_NONE;
}

void assumptions_try(struct survey *survey)
{
    struct hidden_trial trials[COUNT_OF(hidden_kinds)] = {0};
    struct outcomes hidden = {0};

    for (size_t i = 0; i < COUNT_OF(trials); i++)
        try_hidden_kind(survey, &trials[i], &hidden_kinds[i]);
    survey_run(survey);
    FOR_EACH_SAMPLE (sample, survey)
        try_created_filter(survey, sample);
    survey_run(survey);
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        if (trials[i].kind)
            outcomes_add(&hidden, result_of(&trials[i]),
                         resources_find(survey->resources, trials[i].kind->stream));
        free(trials[i].id);
    }
    report_lists(survey);
    report(survey, "hidden_rows", &hidden,
           (const char *const[]){"No canceled or archived row could be tried in",
                                 "Canceled and archived rows are found in",
                                 "syncd's requests do not find the canceled or archived rows of"});
}
