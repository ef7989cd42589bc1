/* Reading pipelines. */
#include "api/routes.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/label_selector.h"
#include "common/text.h"
#include "pipeline/config.h"
#include "pipeline/render.h"
#include "store/journal.h"
#include "store/labels.h"
#include "store/samples.h"

#include <string.h>

enum { ACCOUNTS_INDEXED_AT_ONCE = 200 };

static struct pipeline_filter filter_of(const json_t *query)
{
    static const char *const problems[] = {
        [PROBLEM_FAILING] = "failing", [PROBLEM_STALE] = "stale", [PROBLEM_WARNED] = "warned",
        [PROBLEM_DRIFTED] = "drifted", [PROBLEM_OWING] = "owing",
    };
    struct pipeline_filter filter = {
        .status = json_text(query, "status"),
        .credential_id = json_text(query, "credential"),
        .account_id = json_text(query, "account"),
        .search = json_text(query, "search"),
        .labels = json_object_get(query, "label"),
        .has_lag = json_object_get(query, "stale") != NULL,
        .lag = json_number_or(query, "stale", 0),
    };

    for (enum pipeline_problem each = PROBLEM_FAILING; each < COUNT_OF(problems); each++)
        if (text_equal(json_text(query, "problem"), problems[each]))
            filter.problem = each;
    return filter;
}

/* Gives JSON's null if the filter needs accounts that are not indexed yet. */
static json_t *list_pipelines(struct transaction *transaction, const struct call *call)
{
    struct pipeline_filter filter = filter_of(call->query);

    if ((filter.account_id || filter.search) &&
        pipelines_lacking_account(transaction, 1, false).count)
        return json_null();

    struct pipelines found = pipelines_list(transaction, &filter, page_of(call));
    json_t *data = json_array();

    for (size_t i = 0; i < found.count; i++)
        json_array_append_new(data, render_pipeline_briefly(transaction, &found.items[i]));

    json_t *answer = page_answer(call, data);
    bool is_whole =
        !json_flag_or(answer, "has_more", false) && !json_text(call->query, "starting_after");

    /* Only on request, or a client that reads every page would pay for a count with each. */
    if (json_flag_or(call->query, "total", false))
        json_object_set_new(
            answer, "total",
            json_integer(is_whole ? (int64_t)found.count : pipelines_count(transaction, &filter)));
    return answer;
}

/* Documents are sealed, so no migration could do this for the pipelines of an earlier release. */
static void index_accounts(struct transaction *transaction, void *context)
{
    struct pipelines some = pipelines_lacking_account(transaction, ACCOUNTS_INDEXED_AT_ONCE, true);

    (void)context;
    for (size_t i = 0; i < some.count; i++)
        config_index_account(transaction, &some.items[i]);
}

static void handle_list(struct call *call);

static void on_indexed(void *context, const struct error *error)
{
    if (error)
        call_fail(context, error);
    else
        handle_list(context);
}

static void on_listed(void *context, json_t *list, const struct error *error)
{
    if (error)
        call_fail(context, error);
    else if (json_is_null(list))
        handler_write(context, index_accounts, on_indexed, context);
    else
        handler_succeed(context, list, 0);
}

static void handle_list(struct call *call)
{
    handler_submit(call, list_pipelines, on_listed, call);
}

static json_t *list_labels(struct transaction *transaction, const struct call *call)
{
    json_t *data = json_array(), *rows = labels_commonest(transaction, page_of(call)), *row;
    size_t i;

    json_array_foreach (rows, i, row) {
        const char *label = json_text(row, "label"), *equals = strchr(label, '=');

        json_array_append_new(data, json_pack("{ss% ss sO}", "name", label,
                                              (size_t)(equals - label), "value", equals + 1,
                                              "count", json_object_get(row, "count")));
    }
    return page_answer(call, data);
}

static json_t *get_pipeline(struct transaction *transaction, const struct call *call)
{
    return render_pipeline(transaction, pipelines_require(transaction, call->id));
}

static json_t *get_status(struct transaction *transaction, const struct call *call)
{
    return render_status(transaction, pipelines_require(transaction, call->id));
}

/* Turns each row's `at` into ISO 8601. Returns a new reference to the rows. */
static json_t *with_times(json_t *rows)
{
    json_t *row;
    size_t i;

    json_array_foreach (rows, i, row)
        json_object_set_new(row, "at", json_string(time_format_ms(json_int_or(row, "at", 0)).text));
    return json_incref(rows);
}

/* Earlier pipelines with the id are shown only on request, and may have been another tenant's. */
static json_t *get_history(struct transaction *transaction, const struct call *call)
{
    bool wants_deleted = json_flag_or(call->query, "deleted", false);
    struct id_holder holder;

    if (!transaction_require(transaction,
                             pipelines_find_holder(transaction, call->id, false, &holder),
                             "pipeline", call->id))
        return NULL;
    if (!holder.is_deleted && !wants_deleted)
        return page_answer(call, with_times(journal_history(transaction, call->id, page_of(call))));

    int64_t since = holder.is_deleted ? holder.created_at : INT64_MAX;

    return page_answer(call, with_times(journal_deleted_history(
                                 transaction, call->id, wants_deleted && !call->scope ? 0 : since,
                                 page_of(call))));
}

static json_t *get_logs(struct transaction *transaction, const struct call *call)
{
    enum log_level lowest = LOG_DEBUG;
    int64_t after = json_int_or(call->query, "after", -1);

    log_level_parse(json_text(call->query, "level"), &lowest);
    pipelines_require(transaction, call->id);
    return page_answer(
        call, with_times(journal_logs(transaction, call->id, lowest, after, page_of(call))));
}

static json_t *get_samples(struct transaction *transaction, const struct call *call)
{
    pipelines_require(transaction, call->id);
    return json_pack("{so si ss}", "data", with_times(samples_list(transaction, call->id)),
                     "interval_seconds", SAMPLE_SECONDS, "now",
                     time_format_ms(transaction->now).text);
}

static const struct parameter first_page[] = {LIMIT, {0}};

static const struct parameter history_filters[] = {
    LIMIT,
    AFTER_NUMBER,
    {"deleted", PARAMETER_FLAG, .summary = "Show the history of deleted pipelines with this id"},
    {0},
};

static const struct parameter pipeline_filters[] = {
    LIMIT,
    AFTER_NAME,
    {"status", PARAMETER_TEXT, "Only those with this status",
     .choices = "setup, backfill, ready, paused, teardown, error"},
    {"label", PARAMETER_LIST, "Only those that match: NAME=VALUE, NAME!=VALUE or NAME",
     .highest = MOST_SELECTOR_TERMS},
    {"credential", PARAMETER_TEXT, .summary = "Only those that use this credential"},
    {"account", PARAMETER_TEXT, .summary = "Only those whose source has this account"},
    {"stale", PARAMETER_SECONDS, .summary = "Only those that are further behind than this"},
    {"problem", PARAMETER_TEXT, "Only those that /status counts so",
     .choices = "failing, stale, warned, drifted, owing"},
    {"search", PARAMETER_TEXT,
     .summary = "Only those with each word in their id, account or a label. Case, accents and "
                "a plural's final s are ignored"},
    {"total", PARAMETER_FLAG, .summary = "Also count all that match, on any page"},
    {0},
};

static const struct parameter log_filters[] = {
    LIMIT,
    AFTER_NUMBER,
    {"after", PARAMETER_INTEGER, "Oldest first, from after this id", .highest = INT64_MAX},
    {"level", PARAMETER_TEXT, "The lowest level", .choices = "debug, info, warn, error"},
    {0},
};

const struct route pipeline_routes[] = {
    {"GET", "/pipelines", "List pipelines", handle_list, NULL, pipeline_filters, ROLE_READ,
     .answer = "PipelineList", .scoping = SCOPING_FILTERED},
    {"GET", "/pipelines/{id}", "Get a pipeline", handle_transaction,
     ACTION(.work = get_pipeline, .lookups = render_pipeline_lookups), .role = ROLE_READ,
     .answer = "Pipeline", .versioned = true, .scoping = SCOPING_PIPELINE},
    {"GET", "/pipelines/{id}/status", "Get its progress and errors", handle_transaction,
     ACTION(.work = get_status, .lookups = render_status_lookups), .role = ROLE_READ,
     .admits_refresh = true, .answer = "PipelineStatus", .scoping = SCOPING_PIPELINE},
    {"GET", "/pipelines/{id}/history", "List its changes of status", TRANSACT(get_history),
     history_filters, ROLE_READ, .answer = "History", .scoping = SCOPING_PIPELINE},
    {"GET", "/pipelines/{id}/logs", "Get its log", TRANSACT(get_logs), log_filters, ROLE_READ,
     .answer = "Log", .scoping = SCOPING_PIPELINE},
    {"GET", "/pipelines/{id}/samples", "Get six hours of lag and throughput", TRANSACT(get_samples),
     .role = ROLE_READ, .answer = "Samples", .scoping = SCOPING_PIPELINE},
    {"GET", "/labels", "List the commonest labels", TRANSACT(list_labels), first_page, ROLE_READ,
     .answer = "LabelList", .scoping = SCOPING_FILTERED},
    {0},
};
