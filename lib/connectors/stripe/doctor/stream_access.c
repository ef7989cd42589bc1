#include "connectors/stripe/doctor/stream_access.h"

#include "common/json.h"
#include "connectors/stripe/doctor/permissions.h"
#include "connectors/stripe/doctor/walks.h"
#include "connectors/stripe/doctor/wording.h"

/* Streams that fare alike. */
struct group {
    json_t *streams, *permissions;
    long status; /* of one of their refusals */
};

/* Of the list and those above it, the one that keeps it from being read; else the list itself. */
static const struct sample *weakest_above(const struct survey *survey, const struct resource *list)
{
    const struct sample *own = survey_sample(survey, list);
    const struct sample *above = list->parent ? weakest_above(survey, list->parent) : NULL;

    /* What comes inside its parent's page needs no request of its own. */
    bool goes_with_parent = own->access == ACCESS_UNTRIED && resource_is_embedded(list);

    return above && (above->access != ACCESS_READABLE || goes_with_parent) ? above : own;
}

/* The sample that decides how the stream fares. A sync does without the views of test clocks. */
static const struct sample *weakest_of(const struct survey *survey, const struct resource *stream)
{
    const struct sample *weakest = NULL;

    FOR_EACH_SAMPLE (list, survey) {
        if (!stream_reads_list(survey, stream, list->resource) || list->resource->test_mode_only)
            continue;

        const struct sample *each = weakest_above(survey, list->resource);

        if (!weakest || each->access > weakest->access)
            weakest = each;
    }
    return weakest;
}

static void group_add(struct group *group, const struct resource *stream,
                      const struct sample *cause)
{
    AUTO_FREE char *label = permission_label(cause->resource, cause->permission);

    group->streams = group->streams ?: json_array();
    group->permissions = group->permissions ?: json_array();
    group->status = group->status ?: cause->status;
    names_add(group->streams, stream->name);
    if (cause->access == ACCESS_DENIED)
        names_add(group->permissions, label);
}

static void group_release(struct group *group)
{
    json_decref(group->streams);
    json_decref(group->permissions);
}

static json_t *details_of(const struct group *group)
{
    return json_pack("{sO sO*}", "streams", group->streams, "permissions",
                     json_array_size(group->permissions) ? group->permissions : NULL);
}

/* Every permission is listed, since the reader has to tick each. */
static char *advice_to_grant(const struct group *group, const char *where)
{
    struct buffer advice = {0};

    buffer_printf(&advice,
                  "In Stripe's Dashboard, under Developers > API keys, give the key Read%s on",
                  where);
    for (size_t i = 0; i < json_array_size(group->permissions); i++)
        buffer_printf(&advice, "%s %s", i ? "," : "",
                      json_string_value(json_array_get(group->permissions, i)));
    buffer_add_text(&advice, ". Or leave out the streams that you do not need.");
    return buffer_take(&advice);
}

static void report_group(const struct sink *sink, const struct group *group, enum access access,
                         bool is_named)
{
    static const struct {
        const char *check, *says, *advice;
        enum finding_status by_default, if_named;
    } meanings[] = {
        [ACCESS_READABLE] = {"streams", "The key may read", NULL, FINDING_OK, FINDING_OK},
        [ACCESS_UNTRIED] = {"streams", "No parent row, or no request, was left with which to try",
                            "Nothing now. A sync names any stream that Stripe refuses.",
                            FINDING_UNTRIED, FINDING_UNTRIED},
        [ACCESS_PRODUCT_OFF] = {"products", "The account does not use the products of",
                                "Leave these streams out, or turn the products on.", FINDING_NOTE,
                                FINDING_PROBLEM},
        [ACCESS_REFUSED] = {"refusals", "For a reason that syncd does not know, Stripe refuses",
                            "If the account uses these products, read Stripe's reason with: syncd "
                            "check --streams NAME",
                            FINDING_WARNING, FINDING_PROBLEM},
        [ACCESS_DENIED] = {"permissions", "The key may not read", NULL, FINDING_WARNING,
                           FINDING_PROBLEM},
        [ACCESS_NO_ACCOUNT] = {"streams", "The key has no access to the account, for",
                               "Use a key of this account.", FINDING_PROBLEM, FINDING_PROBLEM},
        [ACCESS_FAILED] = {"streams", "Stripe gave no answer of use for", NULL, FINDING_PROBLEM,
                           FINDING_PROBLEM},
    };
    enum finding_status status = is_named ? meanings[access].if_named : meanings[access].by_default;
    AUTO_FREE char *names = names_in_words(group->streams);
    AUTO_FREE char *grant = access == ACCESS_DENIED ? advice_to_grant(group, "") : NULL;
    const char *advice = status == FINDING_NOTE ? NULL : access == ACCESS_FAILED ? advice_for_failure(group->status) : grant ?: meanings[access].advice;

    finding_send(sink, (struct finding){meanings[access].check, status, advice, details_of(group)},
                 "%s %s: %s.%s", meanings[access].says, stream_count(group->streams).text, names,
                 access <= ACCESS_UNTRIED || access >= ACCESS_NO_ACCOUNT ? ""
                 : is_named ? " A sync fails if a stream that it names is refused."
                            : " A first sync skips such streams.");
}

static void report_odd_streams(const struct survey *survey, const struct sample *sample)
{
    const struct sink *sink = survey->request->sink;
    const struct resource *resource = sample->resource;
    AUTO_FREE char *label = permission_label(resource, sample->permission);
    AUTO_FREE char *grant = xasprintf("Give the key Read on %s, or leave the stream out.", label);
    struct error error;

    if (!resource_check_version(resource, survey->config, &error))
        finding_send(sink, (struct finding){"streams", FINDING_PROBLEM, .advice = error.hint},
                     "The copy's API version has no stream %s.", resource->name);
    else if (sample->access == ACCESS_READABLE && sample->parents_refused)
        finding_send(
            sink,
            (struct finding){"refusals", FINDING_PROBLEM,
                             .advice = sample->is_long_list_denied
                                           ? grant
                                           : "Leave the stream out, or ask Stripe for access."},
            "Stripe refuses the %s rows of some parents, so a sync would keep owing them.",
            resource->name);
}

bool stream_access_report(const struct survey *survey)
{
    struct group groups[ACCESS_FAILED + 1][2] = {0};

    FOR_EACH_SAMPLE (sample, survey) {
        const struct stream *stream = survey->selections[sample->resource->index].stream;
        const struct sample *cause = stream ? weakest_of(survey, sample->resource) : NULL;

        if (!cause)
            continue;

        bool name_matters = cause->access > ACCESS_UNTRIED && cause->access < ACCESS_NO_ACCOUNT;

        group_add(&groups[cause->access][stream->named && name_matters], sample->resource, cause);
        report_odd_streams(survey, sample);
    }

    bool has_streams = groups[ACCESS_READABLE][0].streams || groups[ACCESS_UNTRIED][0].streams;

    for (enum access access = 0; access <= ACCESS_FAILED; access++)
        for (size_t named = 0; named < 2; named++) {
            if (groups[access][named].streams)
                report_group(survey->request->sink, &groups[access][named], access, named);
            group_release(&groups[access][named]);
        }
    if (!has_streams)
        finding_send(
            survey->request->sink,
            (struct finding){"streams", FINDING_PROBLEM, .advice = "Mend what is reported above."},
            "None of the selected streams can be read.");
    return has_streams;
}

/* Gathers the streams that a sync would owe for a connected account. Returns whether any reads. */
static bool judge_connected(const struct survey *own, const struct survey *connected,
                            struct group *denied, struct group *refused, struct group *untried)
{
    bool reads = false;

    FOR_EACH_SAMPLE (sample, own) {
        const struct stream *stream = own->selections[sample->resource->index].stream;
        const struct sample *cause = stream ? weakest_of(connected, sample->resource) : NULL;

        if (!cause || weakest_of(own, sample->resource)->access > ACCESS_UNTRIED)
            continue;
        reads |= cause->access == ACCESS_READABLE;
        if (cause->access == ACCESS_DENIED)
            group_add(denied, sample->resource, cause);
        else if (cause->access == ACCESS_UNTRIED && !cause->resource->parent)
            group_add(untried, sample->resource, cause);
        else if (cause->access >= ACCESS_NO_ACCOUNT ||
                 (cause->access == ACCESS_REFUSED && stream->named))
            group_add(refused, sample->resource, cause);
    }
    return reads;
}

void stream_access_report_connected(const struct survey *own, const struct survey *connected,
                                    size_t count, double total, bool others_are_refused)
{
    const struct sink *sink = own->request->sink;
    struct group denied = {0}, refused = {0}, untried = {0};
    size_t readable = 0;

    for (size_t i = 0; i < count; i++)
        readable += judge_connected(own, &connected[i], &denied, &refused, &untried);

    const struct group *worst = denied.streams ? &denied : refused.streams ? &refused : &untried;
    AUTO_FREE char *names = names_in_words(worst->streams);
    AUTO_FREE char *grant = advice_to_grant(&denied, ", in its Connect column,");
    struct finding finding = {"connected_accounts", FINDING_PROBLEM,
                              .details = worst->streams ? details_of(worst) : NULL};

    if (denied.streams) {
        finding.advice = grant;
        finding_send(sink, finding, "For connected accounts, the key may not read %s: %s.",
                     stream_count(denied.streams).text, names);
    } else if (refused.streams || (readable < count && !untried.streams)) {
        finding.advice = "Check that each account in connected_accounts is still connected, and "
                         "that the key has Connect permissions.";
        finding_send(sink, finding, "Of %zu connected accounts that were tried, some refuse %s.",
                     count, refused.streams ? names : "every stream");
    } else if (untried.streams) {
        finding.status = FINDING_UNTRIED;
        finding.advice = "Run this again with fewer --streams.";
        finding_send(sink, finding, "For connected accounts, no request was left to try %s.",
                     names);
    } else if (!others_are_refused) {
        finding.status = FINDING_OK;
        finding_send(
            sink, finding,
            "The key may read the connected accounts whose streams were tried: %zu of about %s.",
            count, rounded(total).text);
    }
    group_release(&denied);
    group_release(&refused);
    group_release(&untried);
}
