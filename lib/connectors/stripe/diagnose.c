#include "connectors/stripe/diagnose.h"

#include "common/clock.h"
#include "common/json.h"
#include "connectors/stripe/doctor/activity.h"
#include "connectors/stripe/doctor/assumptions.h"
#include "connectors/stripe/doctor/cost.h"
#include "connectors/stripe/doctor/named_accounts.h"
#include "connectors/stripe/doctor/sampling.h"
#include "connectors/stripe/doctor/stream_access.h"
#include "connectors/stripe/doctor/wording.h"
#include "connectors/stripe/identity.h"
#include "connectors/stripe/webhooks/signature.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    OWN_BUDGET = 300,
    CONNECTED_BUDGET = 120, /* for each */
    CONNECTED_TRIED = 3,
    CONCURRENCY = 8,
    RETRY_SECONDS = 10, /* an answer may take three times as long */
    HARMLESS_SKEW = 30,
};

/* An error's own message may quote the key, an id or an address, so it only picks a row here. */
static void report_key_failure(const struct sink *sink, const struct error *error)
{
    static const struct {
        const char *code, *phrase, *message, *advice;
    } causes[] = {
        {"stripe_unauthorized", " IP ", "Stripe refuses the key from this machine's address.",
         "Add the address to the key's IP allow list."},
        {"stripe_unauthorized", "Expired", "The key has expired, or was rolled.",
         "Make a new key in Stripe's Dashboard."},
        {"stripe_unauthorized", "", "Stripe does not accept the key.",
         "Check that it was copied whole, or make a new one in Stripe's Dashboard."},
        {"account_unknown", "",
         "The key may not read its own account, and Stripe does not name it.",
         "Give the key Read on \"Accounts\", or set account_id."},
        {"wrong_account", "", "The key is not for the account that account_id names.",
         "Use a key of that account, or correct account_id."},
        {"stripe_no_account", "", "The key has no access to the account.",
         "Use a key of that account, or correct account_id."},
        {"stripe_unreachable", "certificate", "The certificate of Stripe's address is not trusted.",
         "Check this machine's clock and CA certificates. Behind a proxy that opens TLS, set "
         "SSL_CERT_FILE."},
        {"stripe_unreachable", "proxy", "The proxy does not let requests through to Stripe.",
         "Check https_proxy and no_proxy."},
        {"stripe_unreachable", "CONNECT", "The proxy refuses to connect to Stripe.",
         "Check https_proxy and its password, and that the proxy allows Stripe's address."},
        {"stripe_unreachable", "resolve", "The name of Stripe's address cannot be resolved.",
         "Check this machine's DNS, and base_url if it is set."},
        {"stripe_unreachable", "", "Stripe cannot be reached.",
         "Check the network and any proxy, and base_url if it is set."},
        {"stripe_rate_limited", "", "Stripe is limiting the account's rate.",
         "Run this again when the account is less busy."},
        {"stripe_refused", "", "Stripe refuses the request for the key's account.",
         "Check api_version. To read Stripe's reason, run: syncd check"},
        {NULL, "", "Stripe gave no answer of use about the key's account.", TRY_AGAIN},
    };
    size_t i = 0;

    while (causes[i].code &&
           !(text_equal(causes[i].code, error->code) && strstr(error->message, causes[i].phrase)))
        i++;
    finding_send(sink,
                 (struct finding){"key", FINDING_PROBLEM, causes[i].advice,
                                  json_pack("{ss}", "code", error->code)},
                 "%s Nothing else was tried.", causes[i].message);
}

static void report_key(const struct sink *sink, const struct stripe_config *config)
{
    const char *mode = config->is_live ? "live" : "test";
    bool is_restricted = text_starts_with(config->api_key, "rk_");
    bool can_move_money = config->is_live && !is_restricted;

    finding_send(sink,
                 (struct finding){"key", can_move_money ? FINDING_WARNING : FINDING_OK,
                                  can_move_money ? "Use a restricted key that may only read. A "
                                                   "secret key can move money."
                                                 : NULL,
                                  json_pack("{ss sb}", "mode", mode, "restricted", is_restricted)},
                 "Stripe accepts the key, which is a %s key for %s mode.",
                 is_restricted ? "restricted" : "secret", mode);
    if (config->webhook_url || config->websocket)
        finding_send(sink,
                     (struct finding){"webhooks", FINDING_UNTRIED,
                                      .advice = "Once the pipeline runs, look for a warning in its "
                                                "status."},
                     "Webhooks and the WebSocket cannot be tried by reading alone.");
}

static void report_clock(const struct survey *survey)
{
    const struct sink *sink = survey->request->sink;
    /* A stamp is the last whole second that has passed at Stripe. */
    int64_t stamp = client_stamp(survey->client), skew = clock_wall_ms() / 1000 - (stamp + 1);
    bool is_off = llabs(skew) > HARMLESS_SKEW;

    if (!stamp) {
        finding_send(sink, (struct finding){"clock", FINDING_UNTRIED, .advice = TRY_AGAIN},
                     "No answer gave Stripe's time.");
        return;
    }

    struct finding finding = {"clock", is_off ? FINDING_WARNING : FINDING_OK,
                              is_off ? "Set the clock by NTP." : NULL,
                              json_pack("{sI}", "seconds_ahead", (json_int_t)skew)};

    if (!is_off)
        finding_send(sink, finding, "This machine's clock is within %lld s of Stripe's.",
                     llabs(skew) + 1);
    else
        finding_send(sink, finding,
                     "This machine's clock is %s %s Stripe's. Rows go by Stripe's clock, but "
                     "schedules go by this one, and webhooks are refused beyond %d minutes.",
                     duration_format((double)llabs(skew)).text, skew > 0 ? "ahead of" : "behind",
                     SIGNATURE_TOLERANCE_SECONDS / MINUTE);
}

/* The ids of the connected accounts that are followed, as far as they are known, and how many. */
static json_t *followed_accounts(const struct survey *own, double *total)
{
    const struct sample *accounts = survey_find(own, "account");
    json_t *ids = own->config->connected_ids ? json_copy(own->config->connected_ids) : json_array();
    const char *id;
    json_t *value;

    *total = (double)json_array_size(ids);
    if (!own->config->discovers_accounts || !accounts)
        return ids;
    *total = sample_rows(accounts, 0, NO_BOUND);
    json_object_foreach (accounts->ids, id, value)
        if (stripe_is_account_id(id))
            json_array_append_new(ids, json_string(id));
    return ids;
}

static void report_unfollowed_accounts(const struct survey *own)
{
    const struct sink *sink = own->request->sink;
    const struct sample *accounts = survey_find(own, "account");
    struct finding finding = {.check = "connected_accounts", FINDING_NOTE};

    if (!accounts || accounts->access != ACCESS_READABLE) {
        finding.status = own->config->discovers_accounts ? FINDING_PROBLEM : FINDING_UNTRIED;
        finding.advice = "If this is a Connect platform, give the key Read on \"Accounts\".";
        finding_send(sink, finding, "The connected accounts cannot be listed.");
    } else if (accounts->rows_seen) {
        finding.advice = "To copy their data too, set connected_accounts to \"all\".";
        finding_send(sink, finding,
                     "The account has connected accounts (%s %s), which are not followed.",
                     sample_is_open(accounts) ? "at least" : "about",
                     rounded(sample_rows(accounts, 0, NO_BOUND)).text);
    } else {
        finding_send(sink, finding, "The account has no connected accounts.");
    }
}

static void examine_connected_and_cost(struct survey *own)
{
    double total;
    AUTO_JSON json_t *ids = followed_accounts(own, &total);
    size_t known = json_array_size(ids), count = MIN(known, CONNECTED_TRIED);
    struct survey connected[CONNECTED_TRIED];
    bool some_are_gone = named_accounts_try(own);

    for (size_t i = 0; i < count; i++) {
        connected[i] = *own;
        connected[i].connected_id =
            json_string_value(json_array_get(ids, (2 * i + 1) * known / (2 * count)));
        survey_init(&connected[i], CONNECTED_BUDGET);
        sampling_run(&connected[i], 0);
    }
    if (count)
        stream_access_report_connected(own, connected, count, total, some_are_gone);
    else
        report_unfollowed_accounts(own);
    activity_report_connected(own, connected, count);
    cost_report(own, connected, count, total);
    for (size_t i = 0; i < count; i++)
        survey_release(&connected[i]);
}

static void examine(const struct source_request *request, const struct stripe_config *config,
                    const struct resources *resources, struct client *client)
{
    struct selection *selections = selections_new(config, request->catalog, resources);
    struct survey own = {request, config, resources, selections, .client = client};

    survey_init(&own, OWN_BUDGET - client_counts(client).requests);
    report_key(request->sink, config);
    sampling_run(&own, ASSUMPTION_REQUESTS);
    report_clock(&own);
    if (stream_access_report(&own)) {
        activity_report(&own);
        assumptions_try(&own);
        examine_connected_and_cost(&own);
    }
    survey_release(&own);
    selections_free(selections, resources->count);
}

bool stripe_diagnose(const struct source_request *request, struct error *error)
{
    struct stripe_config given = stripe_config_parse(request->config), gentle = given;
    AUTO_RESOURCES const struct resources *resources = resources_open(&given, error);

    if (!resources)
        return false;
    gentle.backfill_concurrency = MIN(given.backfill_concurrency, CONCURRENCY);

    struct client *client = client_new(&gentle, request->limiter, RETRY_SECONDS);
    struct error failure;
    AUTO_JSON json_t *pinned = identity_pin_with(request, client, &failure);
    struct stripe_config config = stripe_config_parse(pinned);
    int64_t budget = OWN_BUDGET + (given.has_connected_accounts
                                       ? CONNECTED_TRIED * CONNECTED_BUDGET + NAMED_ACCOUNT_REQUESTS
                                       : 0);

    if (pinned)
        examine(request, &config, resources, client);
    else
        report_key_failure(request->sink, &failure);

    json_int_t made = client_counts(client).requests;

    finding_send(request->sink,
                 (struct finding){
                     "requests", FINDING_NOTE,
                     .details = json_pack("{sI sI}", "made", made, "budget", (json_int_t)budget)},
                 "This took %s of at most %s requests, and changed nothing.",
                 count_format(made).text, count_format(budget).text);
    client_free(client);
    return true;
}
