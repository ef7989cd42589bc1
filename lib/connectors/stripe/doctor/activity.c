#include "connectors/stripe/doctor/activity.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/stripe/doctor/wording.h"
#include "connectors/stripe/events/poller.h"
#include "connectors/stripe/http/path.h"

#include <math.h>
#include <string.h>

enum { MONTH = 30 * DAY, SPELL = 5 * MINUTE, VERSION_LIMIT = 32 };

/* A version is printed, so it must look like one: a date, and perhaps a release's name. */
static bool is_version(const char *text)
{
    size_t date = text ? strspn(text, "0123456789-") : 0;

    return date == strlen("2026-12-16") && strlen(text) < VERSION_LIMIT &&
           (!text[date] ||
            (text[date] == '.' &&
             !text[date + 1 + strspn(text + date + 1, "abcdefghijklmnopqrstuvwxyz")]));
}

static void note_version(struct activity *activity, struct slice event)
{
    AUTO_FREE char *version = slice_text(slice_get(event, "api_version"));
    const char *name = is_version(version) ? version : "unknown";

    if (!activity->newest_version[0])
        text_copy(activity->newest_version, sizeof activity->newest_version, name);
    json_object_set_new(activity->versions, name,
                        json_integer(json_int_or(activity->versions, name, 0) + 1));
}

/* The selected stream whose object would be fetched for this event, or NULL. */
static const struct resource *stream_to_fetch(const struct survey *survey, struct slice event)
{
    AUTO_FREE char *type = slice_text(slice_get(event, "type"));
    bool is_trusted =
        slice_equals(slice_get(event, "api_version"), resources_api_version(survey->config));

    FOR_EACH_SAMPLE (sample, survey)
        if (type && sample->is_wanted && json_contains_text(sample->resource->events, type) &&
            (!is_trusted || survey->selections[sample->resource->index].always_fetches))
            return sample->resource;
    return NULL;
}

static double longest_interval(const struct survey *survey)
{
    return survey->config->poll_interval > 0 ? survey->config->poll_interval
                                             : events_interval_after_quiet(INFINITY);
}

/* Replays the page against the poller's pace. One poll's changes to a stream share a request. */
void activity_take_page(struct survey *survey, struct slice events)
{
    struct activity *activity = &survey->activity;
    struct slice page[PAGE_SIZE];
    size_t count = 0;

    while (count < PAGE_SIZE && slice_next(&events, &page[count]))
        note_version(activity, page[count++]);

    AUTO_JSON json_t *fetched = json_object();
    double longest = longest_interval(survey), interval = longest, polled_at = 0;
    int64_t spell = 0;

    activity->events += (double)count;
    while (count--) {
        int64_t created = stripe_time_or(slice_get(page[count], "created"), 0);
        const struct resource *stream = stream_to_fetch(survey, page[count]);

        if ((double)created > polled_at) {
            while (interval < longest && polled_at < (double)created) {
                polled_at += interval;
                activity->extra_polls += 1 - interval / longest;
                interval = events_interval_after_quiet(interval);
            }
            if (polled_at < (double)created)
                polled_at = (double)created + longest / 2;
            interval = survey->config->poll_interval > 0 ? longest : events_shortest_interval();
            json_object_clear(fetched);
        }
        if (stream && !json_object_get(fetched, stream->name)) {
            json_object_set_new(fetched, stream->name, json_true());
            activity->fetches++;
        }
        activity->busy_spells += created / SPELL != spell;
        spell = created / SPELL;
    }
}

static double monthly_events(const struct survey *survey)
{
    const struct sample *events = survey_find(survey, "event");

    return events ? sample_rows(events, survey->now - MONTH, NO_BOUND) : 0;
}

/* Scales a figure of the sampled events to the month's. */
static double monthly(const struct survey *survey, double sampled)
{
    return sampled * monthly_events(survey) / fmax(survey->activity.events, 1);
}

double activity_busy_spells(const struct survey *survey)
{
    return fmin(monthly(survey, survey->activity.busy_spells), (double)MONTH / SPELL);
}

double activity_monthly_reads(const struct survey *survey)
{
    double idle = MONTH / longest_interval(survey);
    double busiest = fmax(idle, MONTH / events_shortest_interval());

    if (!survey->config->poll_events)
        return 0;
    /* Each event is read three times, so that late ones are found. */
    return fmin(idle + monthly(survey, survey->activity.extra_polls), busiest) +
           monthly(survey, survey->activity.fetches) + 3 * monthly_events(survey) / PAGE_SIZE;
}

static void report_version(const struct survey *survey)
{
    const struct sink *sink = survey->request->sink;
    const struct activity *activity = &survey->activity;
    const char *pinned = resources_api_version(survey->config);
    double fetches = monthly(survey, activity->fetches);
    struct finding finding = {"event_version", FINDING_OK,
                              .details = json_pack("{ss sO sI}", "pinned", pinned, "sampled",
                                                   activity->versions, "monthly_fetches",
                                                   (json_int_t)fetches)};

    if (activity->events == 0) {
        finding.status = FINDING_UNTRIED;
        finding.advice = "Run this again after a change in the account.";
        finding_send(sink, finding,
                     "The events' API version is unknown, since the account has had "
                     "no event in 30 days.");
    } else if (text_equal(activity->newest_version, pinned)) {
        finding_send(sink, finding, "The newest event is in the API version of the copy, %s.",
                     pinned);
    } else {
        finding.status = FINDING_NOTE;
        finding.advice = "Nothing, unless you need those requests. Making the copy's version the "
                         "account's default saves most of them, but also changes what Stripe sends "
                         "to your own code.";
        finding_send(sink, finding,
                     "Events come in the API version %s, and the copy is kept in %s. So syncd "
                     "fetches changed objects from Stripe. Requests a month for that: about %s.",
                     activity->newest_version, pinned, rounded(fetches).text);
    }
}

/* A sync does without events that the key may not read, but fails on any other refusal. */
static void report_refusal(const struct sink *sink, const struct sample *events, bool is_connected)
{
    const char *whose = is_connected ? "a connected account's events" : "events";

    if (events->access == ACCESS_FAILED || events->access == ACCESS_UNTRIED)
        finding_send(sink,
                     (struct finding){"events", FINDING_PROBLEM,
                                      .advice = advice_for_failure(events->status)},
                     "Stripe gave no answer of use for the list of %s.", whose);
    else if (events->outcome != OUTCOME_DENIED)
        finding_send(
            sink,
            (struct finding){"events", FINDING_PROBLEM,
                             .advice = "Check api_version. A sync's error gives Stripe's reason."},
            "For a reason that syncd does not know, Stripe refuses the list of %s (HTTP %ld).",
            whose, events->status);
    else
        finding_send(sink,
                     (struct finding){
                         "events", FINDING_WARNING,
                         .advice = is_connected
                                       ? "Give the key Read, in its Connect column, on \"Events\"."
                                       : "Give the key Read on \"Events\"."},
                     "The key may not read %s, so their API version is "
                     "unknown. syncd would find changes only by listing whole streams again, which "
                     "is slow and takes many more requests than are estimated here.",
                     whose);
}

void activity_report_connected(const struct survey *own, const struct survey *connected,
                               size_t count)
{
    const struct sample *own_events = survey_find(own, "event"), *worst = NULL;

    if (!own->config->poll_events || !own_events || own_events->access != ACCESS_READABLE)
        return;
    for (size_t i = 0; i < count; i++) {
        const struct sample *events = survey_find(&connected[i], "event");

        /* The finding about the streams covers an account that is gone, and a spent budget. */
        if (events->access > ACCESS_UNTRIED && events->access != ACCESS_NO_ACCOUNT &&
            (!worst || events->outcome != OUTCOME_DENIED))
            worst = events;
    }
    if (worst)
        report_refusal(own->request->sink, worst, true);
}

void activity_report(const struct survey *survey)
{
    const struct sink *sink = survey->request->sink;
    const struct sample *events = survey_find(survey, "event");

    if (!survey->config->poll_events || !events) {
        finding_send(sink, (struct finding){.check = "events", FINDING_UNTRIED},
                     "Events were not tried, since the pipeline does not poll them.");
    } else if (events->access == ACCESS_READABLE) {
        finding_send(sink, (struct finding){.check = "events", FINDING_OK},
                     "The key may read Events. Events in the last 30 days: about %s.",
                     rounded(monthly_events(survey)).text);
        report_version(survey);
    } else {
        report_refusal(sink, events, false);
    }
}
