#include "connectors/stripe/doctor/cost.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/backfill/allowance.h"
#include "connectors/stripe/doctor/activity.h"
#include "connectors/stripe/doctor/walks.h"
#include "connectors/stripe/doctor/wording.h"
#include "connectors/stripe/http/path.h"

#include <math.h>

enum {
    MONTH = 30 * DAY,
    OPENING_REQUESTS = 3, /* the account, and the polls before and after the load */
    TRIES_OF_REFUSED = 3, /* a 400 in unknown words is tried again before its stream is skipped */
    CLOCK_SECONDS = 1,    /* a load starts once Stripe's clock has reached its next second */
    COSTLIEST_SHOWN = 3,
};

/* The work of one phase of a load. The rationed lists are read after all others. */
struct phase {
    double requests;
    double request_seconds; /* the sum of the times that they take */
    double longest_chain;   /* seconds, of requests that must follow each other */
    double ramp;            /* seconds, until the first pages have shown enough to ask for */
    json_t *by_endpoint;    /* requests */
};

struct cost {
    struct phase phases[2]; /* by whether it is rationed */
    json_t *by_stream;      /* requests */
    json_t *open;           /* streams whose lists were not counted to their ends */
    json_t *bursty;         /* streams whose rows come in bursts */
    double monthly;
    double own_rationed, own_held; /* the key's own parents to ask, and those that must wait */
};

static void add_to(json_t *sums, const char *key, double amount)
{
    json_object_set_new(sums, key, json_real(json_number_or(sums, key, 0) + amount));
}

static double page_seconds(const struct sample *sample)
{
    return sample->page_seconds / fmax((double)sample->pages, 1);
}

static void charge(struct cost *cost, bool is_rationed, const struct sample *sample,
                   double requests)
{
    const struct resource *list = sample->resource;
    struct phase *phase = &cost->phases[is_rationed];

    phase->requests += requests;
    phase->request_seconds += requests * page_seconds(sample);
    add_to(phase->by_endpoint, list->path, requests);
    add_to(cost->by_stream, (list->fills ?: list)->name, requests);
}

static double allowance_of(const struct survey *survey)
{
    const struct sample *charges = survey_find(survey, "charge");
    double payments = charges ? sample_rows(charges, survey->now - MONTH, NO_BOUND) : 0;

    return (double)allowance_for(survey->config, (int64_t)fmin(payments, 1e12));
}

static double root_rows(const struct survey *survey, const struct planned_walk *walk)
{
    const struct selection *selection = walk->selection;

    return selection->skips_backfill
               ? 0
               : fmin(sample_rows(survey_sample(survey, walk->root), selection->gte, selection->lt),
                      (double)selection->limit);
}

static double eligible_share(const struct sample *child)
{
    return (double)child->parents_eligible / fmax((double)child->parents_seen, 1);
}

/* The rows of a list, if its top-level list has `top` rows. */
static double rows_below(const struct survey *survey, const struct resource *list, double top)
{
    const struct sample *sample = survey_sample(survey, list);

    return !list->parent ? top
                         : rows_below(survey, list->parent, top) * eligible_share(sample) *
                               (double)sample->rows_seen / fmax((double)sample->parents_read, 1);
}

static double requests_for_each_parent(const struct survey *survey, const struct sample *child)
{
    if (child->parents_read)
        return eligible_share(child) * (double)child->requests / (double)child->parents_read;
    return child->access == ACCESS_UNTRIED &&
                   selections_ask_each_parent(survey->selections, child->resource)
               ? eligible_share(child)
               : 0;
}

/* Returns the requests for the top-level list. A long one is split into windows, at some cost. */
static double page_root(struct cost *cost, const struct survey *survey,
                        const struct planned_walk *walk, double rows)
{
    const struct sample *root = survey_sample(survey, walk->root);
    double passes = (double)resource_pass_count(walk->root), seconds = page_seconds(root);
    double pages = fmax(ceil(rows / (walk->root->v2 ? V2_PAGE_SIZE : PAGE_SIZE)), 1) + passes - 1;
    double windows = 1;
    struct phase *phase = &cost->phases[walk->is_rationed];

    if (root->access != ACCESS_READABLE)
        return root->access == ACCESS_REFUSED ? TRIES_OF_REFUSED : 1;
    if (sample_has_times(root) && !walk->per_parent && walk->selection->limit == NO_BOUND)
        windows = fmax(fmin(fmin(survey->config->endpoint_rate_limit * seconds, pages / 2),
                            (double)survey->config->max_segments_per_stream),
                       1);
    phase->longest_chain = fmax(phase->longest_chain, (pages / windows + log2(windows)) * seconds);
    phase->ramp = fmax(phase->ramp, (1 + log2(windows)) * seconds);
    return pages + fmin(2 * (windows - 1), pages / 2);
}

/* Follows listing_idle_reads, and adds the sweeps that activity brings forward. */
static double monthly_upkeep(const struct survey *survey, const struct planned_walk *walk,
                             double requests)
{
    const struct resource *root = walk->root;
    const struct sample *sample = survey_sample(survey, root);
    double relists = (double)MONTH / (double)survey->config->reconcile_interval, sweeps = 0;

    if (walk->is_rationed)
        return 0;
    if (sample->access != ACCESS_READABLE)
        return (double)MONTH / (2 * DAY);
    if (!walk->is_view && (!resource_has_events(root) || root->partial_events))
        sweeps = fmax(30, root->follows_activity ? activity_busy_spells(survey) : 0);
    if (!walk->is_view && root->silent_edits)
        sweeps +=
            30 * fmax(ceil(sample_rows(sample, survey->now - MONTH, NO_BOUND) / PAGE_SIZE), 1);
    return requests * relists + sweeps;
}

static void add_walk(struct cost *cost, const struct survey *survey,
                     const struct planned_walk *walk, double scale)
{
    const struct sample *root = survey_sample(survey, walk->root);
    double rows = root_rows(survey, walk);

    if (walk->is_rationed && !survey->connected_id) {
        double share = (double)allowance_share((int64_t)allowance_of(survey), false);

        cost->own_rationed += rows;
        cost->own_held += fmax(rows - share, 0);
    }

    double requests = walk->selection->skips_backfill ? 0 : page_root(cost, survey, walk, rows);

    charge(cost, walk->is_rationed, root, requests * scale);
    FOR_EACH_SAMPLE (child, survey)
        if (child->resource->parent && walk->reaches[child->resource->index]) {
            double more = rows_below(survey, child->resource->parent, rows) *
                          requests_for_each_parent(survey, child);

            charge(cost, walk->is_rationed, child, more * scale);
            requests += more;
        }
    cost->monthly += monthly_upkeep(survey, walk, requests) * scale;
    if (root->access <= ACCESS_UNTRIED && sample_is_open(root) && requests > 0 &&
        rows < (double)walk->selection->limit)
        names_add(cost->open, walk->root->name);
    else if (requests > 0 &&
             (root->has_crowded_second || row_count_is_bursty(&root->passes[0].count)))
        names_add(cost->bursty, walk->root->name);
}

/*
 * Rows that no list shows, such as inline prices, are fetched one by one. An id that only one of
 * the sampled rows refers to stands for as many more as there are rows for each sampled one.
 */
static void add_unlisted(struct cost *cost, const struct survey *survey,
                         const struct sample *target, double scale)
{
    AUTO_JSON json_t *weights = json_object();
    const char *id;
    json_t *value;
    double fetches = 0;

    if (target->access != ACCESS_READABLE || target->resource->parent ||
        !sample_is_complete(target))
        return;
    FOR_EACH_SAMPLE (source, survey) {
        const struct selection *selection = &survey->selections[source->resource->index];
        struct planned_walk walk = {.root = resource_root(source->resource),
                                    .selection = selection};

        json_object_foreach (json_object_get(source->references, target->resource->name), id,
                             value) {
            double rows = rows_below(survey, source->resource, root_rows(survey, &walk));
            double weight = rows / (double)source->rows_seen;

            if (!json_object_get(target->ids, id))
                json_object_set_new(
                    weights, id,
                    json_real(json_integer_value(value) > 1 ? fmin(weight, 1) : weight));
        }
    }
    json_object_foreach (weights, id, value)
        fetches += json_real_value(value);
    charge(cost, false, target, fetches * scale);
}

static void add_account(struct cost *cost, const struct survey *survey, double scale)
{
    struct walks walks = walks_plan(survey);

    cost->phases[false].requests += OPENING_REQUESTS * scale;
    cost->monthly += activity_monthly_reads(survey) * scale;
    for (size_t i = 0; i < walks.count; i++)
        add_walk(cost, survey, &walks.all[i], scale);
    walks_free(&walks);
    FOR_EACH_SAMPLE (target, survey)
        add_unlisted(cost, survey, target, scale);
}

/*
 * A phase takes as long as its tightest limit allows. A limit on requests binds only after the
 * ramp, and the last answer comes a page's time after it.
 */
static double phase_seconds(const struct phase *phase, const struct stripe_config *config)
{
    double seconds = fmax(phase->requests / config->rate_limit,
                          phase->request_seconds / (double)config->backfill_concurrency);
    const char *path;
    json_t *requests;

    json_object_foreach (phase->by_endpoint, path, requests)
        seconds = fmax(seconds, json_real_value(requests) / config->endpoint_rate_limit);
    return fmax(seconds + phase->ramp + phase->request_seconds / fmax(phase->requests, 1),
                phase->longest_chain);
}

/* The opening requests follow each other, and nothing else goes on meanwhile. */
static double opening_seconds(const struct survey *own)
{
    double quickest = INFINITY;

    FOR_EACH_SAMPLE (sample, own)
        if (sample->pages)
            quickest = fmin(quickest, page_seconds(sample));
    return CLOCK_SECONDS + (isinf(quickest) ? 0 : OPENING_REQUESTS * quickest);
}

/* The streams that take most requests, with the estimate for each. */
static json_t *costliest(const struct cost *cost)
{
    AUTO_JSON json_t *left = json_copy(cost->by_stream);
    json_t *words = json_array(), *requests;

    while (json_array_size(words) < COSTLIEST_SHOWN && json_object_size(left)) {
        const char *name, *top = NULL;

        json_object_foreach (left, name, requests)
            if (!top || json_real_value(requests) > json_number_or(left, top, 0))
                top = name;
        json_array_append_new(
            words, json_sprintf("%s (%s)", top, rounded(json_number_or(left, top, 0)).text));
        json_object_del(left, top);
    }
    return words;
}

static json_t *whole_numbers(json_t *sums)
{
    json_t *numbers = json_object(), *value;
    const char *key;

    json_object_foreach (sums, key, value)
        json_set_nonzero(numbers, key, llround(json_real_value(value)));
    return numbers;
}

static void report_load(const struct survey *own, const struct cost *cost, bool is_extrapolated)
{
    double requests = cost->phases[false].requests + cost->phases[true].requests;
    double seconds = opening_seconds(own) + phase_seconds(&cost->phases[false], own->config) +
                     phase_seconds(&cost->phases[true], own->config);
    AUTO_JSON json_t *top = costliest(cost);
    AUTO_FREE char *top_names = names_in_words(top);
    AUTO_FREE char *bursty_names = names_in_words(cost->bursty);
    AUTO_FREE char *open_names = names_in_words(cost->open);
    AUTO_BUFFER struct buffer words = {0};
    bool is_floor = json_array_size(cost->open) > 0;

    buffer_printf(&words, "A first load takes %s %s requests and ", is_floor ? "at least" : "about",
                  rounded(requests).text);
    if (seconds < MINUTE)
        buffer_add_text(&words, is_floor ? "some seconds" : "under a minute");
    else
        buffer_printf(&words, "%s minute%s", rounded(seconds / MINUTE).text,
                      seconds < 1.5 * MINUTE ? "" : "s");
    buffer_printf(&words, ", if the destination keeps up. Most go to %s.", top_names);
    if (is_floor)
        buffer_printf(&words, " The rows of %s could not be counted to the end.", open_names);
    if (json_array_size(cost->bursty))
        buffer_printf(&words,
                      " The rows of %s come in bursts, so their estimate may be off by a factor of "
                      "two or more.",
                      bursty_names);
    if (is_extrapolated)
        buffer_add_text(&words, " This takes the connected accounts that were tried as typical, so "
                                "a few large ones would make it far too low.");
    finding_send(own->request->sink,
                 (struct finding){
                     "first_load", FINDING_NOTE,
                     seconds < 30 * MINUTE ? NULL
                                           : "For a quicker start, name fewer --streams, or set "
                                             "--backfill-limit.",
                     json_pack("{sI sI sb so}", "requests", (json_int_t)llround(requests),
                               "seconds", (json_int_t)ceil(seconds), "is_lower_bound", is_floor,
                               "by_stream", whole_numbers(cost->by_stream))},
                 "%s", words.data);
}

static void report_ration(const struct survey *own, const struct cost *cost)
{
    const struct stream *stream = catalog_find(own->request->catalog, "payment_method");

    if (cost->own_held > 0)
        finding_send(own->request->sink,
                     (struct finding){"read_allowance",
                                      stream && stream->named ? FINDING_PROBLEM : FINDING_WARNING,
                                      .advice = "Raise read_allowance to load them all at once, or "
                                                "leave payment_method out."},
                     "Payment methods take a request for each of about %s customers. The load "
                     "would pause with about %s left, to spare the account's read allowance.",
                     rounded(cost->own_rationed).text, rounded(cost->own_held).text);
}

/* Connected accounts have an allowance of their own, and test mode has no real payments. */
static void report_month(const struct survey *own, double own_reads, double all_reads)
{
    double allowance = allowance_of(own);
    bool is_over = own->config->is_live && own_reads > allowance;
    AUTO_BUFFER struct buffer words = {0};

    buffer_printf(&words, "Following changes takes roughly %s requests a month",
                  rounded(own_reads).text);
    if (all_reads > own_reads)
        buffer_printf(&words, ", and %s more for connected accounts",
                      rounded(all_reads - own_reads).text);
    if (own->config->is_live)
        buffer_printf(&words,
                      ". Going by the charges that the key may read, Stripe allows about "
                      "%s, which your own code shares",
                      rounded(allowance).text);
    finding_send(
        own->request->sink,
        (struct finding){"following", is_over ? FINDING_WARNING : FINDING_NOTE,
                         is_over ? "Set a longer poll_interval or reconcile_interval, or "
                                   "name fewer streams."
                                 : NULL,
                         json_pack("{sI sI}", "monthly_requests", (json_int_t)llround(all_reads),
                                   "allowance", (json_int_t)allowance)},
        "%s.", words.data);
}

void cost_report(const struct survey *own, const struct survey *connected, size_t count,
                 double total)
{
    AUTO_JSON json_t *first = json_object();
    AUTO_JSON json_t *rationed = json_object();
    AUTO_JSON json_t *by_stream = json_object();
    AUTO_JSON json_t *open = json_array();
    AUTO_JSON json_t *bursty = json_array();
    struct cost cost = {{{.by_endpoint = first}, {.by_endpoint = rationed}},
                        .by_stream = by_stream,
                        .open = open,
                        .bursty = bursty};

    add_account(&cost, own, 1);

    double own_reads = cost.monthly;

    for (size_t i = 0; i < count; i++)
        add_account(&cost, &connected[i], total / (double)count);
    report_load(own, &cost, total > (double)count);
    report_ration(own, &cost);
    report_month(own, own_reads, cost.monthly);
}
