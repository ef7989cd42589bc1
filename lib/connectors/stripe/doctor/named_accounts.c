#include "connectors/stripe/doctor/named_accounts.h"

#include "common/json.h"
#include "connectors/stripe/doctor/wording.h"
#include "connectors/stripe/http/path.h"

#include <sys/param.h>

static void take_answer(struct query *query, const struct reply *reply)
{
    *(enum access *)query->context = access_of_reply(reply);
}

static struct sample *first_readable_list(const struct survey *own)
{
    FOR_EACH_SAMPLE (sample, own)
        if (sample->access == ACCESS_READABLE && !sample->resource->parent &&
            !sample->resource->fills && own->selections[sample->resource->index].stream)
            return sample;
    return survey_find(own, "charge");
}

/* The report holds no ids, so it names an account by its place in the setting. */
static void report_gone(const struct sink *sink, json_t *positions)
{
    AUTO_JSON json_t *numbers = json_array();

    for (size_t i = 0; i < json_array_size(positions); i++)
        json_array_append_new(
            numbers, json_sprintf("%lld", json_integer_value(json_array_get(positions, i))));

    AUTO_FREE char *words = names_in_words(numbers);

    finding_send(
        sink,
        (struct finding){"connected_accounts", FINDING_PROBLEM,
                         "Take them out of connected_accounts, or connect them again.",
                         json_pack("{sO}", "positions", positions)},
        "The key has no access to some of connected_accounts. Counted from 1, they are at: %s.",
        words);
}

bool named_accounts_try(struct survey *own)
{
    const json_t *ids = own->config->connected_ids;
    struct sample *list = first_readable_list(own);
    size_t count = list ? MIN(json_array_size(ids), NAMED_ACCOUNT_REQUESTS) : 0;
    size_t untried = json_array_size(ids) - count;
    enum access answers[NAMED_ACCOUNT_REQUESTS];
    AUTO_JSON json_t *gone = json_array();

    own->last_request = client_counts(own->client).requests + NAMED_ACCOUNT_REQUESTS;
    for (size_t i = 0; i < count; i++) {
        struct query query = {list, .take = take_answer, .context = &answers[i],
                              .connected_id = json_string_value(json_array_get(ids, i))};

        answers[i] = ACCESS_UNTRIED;
        path_of_list(&query.path, list->resource, NULL, 0, 1);
        survey_add(own, query);
    }
    survey_run(own);
    for (size_t i = 0; i < count; i++) {
        untried += answers[i] == ACCESS_UNTRIED || answers[i] == ACCESS_FAILED;
        if (answers[i] == ACCESS_NO_ACCOUNT)
            json_array_append_new(gone, json_integer((json_int_t)i + 1));
    }
    if (json_array_size(gone))
        report_gone(own->request->sink, gone);
    if (untried)
        finding_send(own->request->sink,
                     (struct finding){
                         "connected_accounts", FINDING_UNTRIED,
                         .advice = "Nothing now. A sync names any account that Stripe refuses."},
                     "Access could not be tried for %zu of connected_accounts.", untried);
    return json_array_size(gone) > 0;
}
