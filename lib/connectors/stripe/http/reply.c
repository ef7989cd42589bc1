#include "connectors/stripe/http/reply.h"

#include "common/text.h"
#include "common/time_parse.h"
#include "connectors/stripe/http/path.h"

#include <string.h>

/* Stripe has no code for "this product is switched off". */
static bool says_switched_off(const char *message)
{
    static const char *const phrases[] = {
        "not set up to use",  "Unrecognized request URL", "onboarded to",
        "not authorized to",  "only available in",        "not enabled",
        "isn't available in",
    };

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strstr(message, phrases[i]))
            return true;
    return false;
}

static enum outcome outcome_of(const struct reply *reply, struct slice problem, const char *message)
{
    struct slice code = slice_get(problem, "code");
    long status = reply->status;

    if (status >= 200 && status < 300)
        return reply->body.size ? OUTCOME_OK : OUTCOME_TRANSIENT;
    if ((status == 429 && !slice_equals(code, "lock_timeout")) || slice_equals(code, "rate_limit"))
        return OUTCOME_THROTTLED;
    /*
     * A GET is safe to repeat, so "Stripe-Should-Retry: false" is ignored: obeying would lose rows.
     */
    if (!slice_is_object(problem) || text_equal(reply->should_retry, "true") || status >= 500 ||
        status == 408 || status == 409 || status == 424 || status == 429)
        return OUTCOME_TRANSIENT;
    if (slice_equals(code, "account_invalid") || strstr(message, "not have access to account"))
        return OUTCOME_NO_ACCOUNT;
    if (status == 401)
        return OUTCOME_UNAUTHORIZED;
    if (slice_equals(slice_get(problem, "param"), "starting_after"))
        return OUTCOME_BAD_CURSOR;
    if (status == 404 &&
        (slice_equals(code, "resource_missing") || slice_equals(code, "not_found")))
        return OUTCOME_GONE;
    if (status == 403 || says_switched_off(message))
        return OUTCOME_DENIED;
    /* A missing parent that is named in the query gives a 400. */
    return slice_equals(code, "resource_missing") ? OUTCOME_GONE : OUTCOME_REFUSED;
}

/* Stripe quotes the key in some messages, and masks only part of it. */
static void mask_keys(char *message)
{
    static const char *const prefixes[] = {"k_live_", "k_test_", "k_org_"};

    for (char *at = message; (at = strstr(at, "k_")); at += 2) {
        if (at == message || !strchr("sr", at[-1]))
            continue;
        for (size_t i = 0; i < COUNT_OF(prefixes); i++)
            if (text_starts_with(at, prefixes[i])) {
                char *secret = at + strlen(prefixes[i]);

                memset(secret, '*', strcspn(secret, " '\"),"));
            }
    }
}

void reply_classify(struct reply *reply)
{
    static const struct {
        enum error_kind kind;
        const char *code, *summary, *hint;
    } meanings[] = {
        [OUTCOME_TRANSIENT] = {ERROR_TRANSIENT, "stripe_unavailable", "Stripe failed",
                               "a running pipeline retries automatically; see status.stripe.com"},
        [OUTCOME_THROTTLED] = {ERROR_TRANSIENT, "stripe_rate_limited",
                               "Stripe is limiting the rate", "if this lasts, lower rate_limit"},
        [OUTCOME_GONE] = {ERROR_BLOCKED, "stripe_not_found", "Stripe found nothing", ""},
        [OUTCOME_BAD_CURSOR] = {ERROR_TRANSIENT, "stripe_bad_cursor", "Stripe refused a cursor",
                                ""},
        [OUTCOME_DENIED] = {ERROR_BLOCKED, "stripe_denied", "Stripe denied access",
                            "give the key permission to read it, or leave the stream out"},
        [OUTCOME_REFUSED] = {ERROR_BLOCKED, "stripe_refused", "Stripe refused the request",
                             "syncd retries automatically; if it lasts, check the stream's expand "
                             "and the api_version, or leave the stream out"},
        [OUTCOME_NO_ACCOUNT] = {ERROR_BLOCKED, "stripe_no_account",
                                "the key has no access to the account",
                                "use a key of the platform that it is connected to, or take it out "
                                "of connected_accounts"},
        [OUTCOME_UNAUTHORIZED] = {ERROR_BLOCKED, "stripe_unauthorized",
                                  "Stripe refused the API key",
                                  "it is wrong, expired or revoked: give the pipeline a new one"},
    };
    struct slice problem =
        reply->status >= 300 ? slice_get(reply->body, "error") : (struct slice){0};
    AUTO_FREE char *message = slice_text(slice_get(problem, "message"));

    reply->outcome = outcome_of(reply, problem, message ? message : "");
    if (reply->outcome == OUTCOME_OK)
        return;
    if (message)
        mask_keys(message);
    error_set(&reply->error, meanings[reply->outcome].kind, meanings[reply->outcome].code,
              "%s (%ld%s%.40s): %.400s", meanings[reply->outcome].summary, reply->status,
              reply->request_id ? ", " : "", reply->request_id ? reply->request_id : "",
              message ? message : "the answer is not Stripe's JSON");
    if (reply->status == 200)
        error_set(&reply->error, ERROR_TRANSIENT, reply->error.code,
                  "%s, or is nested more than %d deep", reply->error.message, SCAN_DEPTH_LIMIT);
    error_hint(&reply->error, "%s", meanings[reply->outcome].hint);
    if (reply_says_product_is_off(reply))
        error_hint(&reply->error, "the account does not use this product: leave the stream out");
    if (reply->outcome == OUTCOME_UNAUTHORIZED && message && strstr(message, " IP "))
        error_hint(&reply->error, "add this machine's address to the key's IP allow list");
}

bool reply_blames_cursor(const struct reply *reply)
{
    return reply->outcome == OUTCOME_BAD_CURSOR || reply->outcome == OUTCOME_GONE;
}

bool reply_says_filter_is_unknown(const struct reply *reply)
{
    return reply->outcome == OUTCOME_REFUSED &&
           slice_equals(slice_get(slice_get(reply->body, "error"), "code"), "parameter_unknown");
}

bool reply_says_product_is_off(const struct reply *reply)
{
    return reply->outcome == OUTCOME_DENIED && reply->status != 403;
}

bool reply_says_key_lacks_permission(const struct reply *reply)
{
    return reply->outcome == OUTCOME_DENIED && strstr(reply->error.message, "The provided key");
}

static bool is_string(struct slice value)
{
    return value.size && value.data[0] == '"';
}

static struct slice last_id(struct slice objects)
{
    struct slice last = {0};

    while (slice_next(&objects, &last))
        continue;
    return slice_get(last, "id");
}

bool page_read(struct slice list, struct page *page)
{
    static const char *const keys[] = {"data", "has_more", "next_page_url"};
    struct slice values[COUNT_OF(keys)];

    slice_pick(list, keys, values, COUNT_OF(keys));

    AUTO_FREE char *next_path = slice_text(values[2]);

    if (!slice_is_array(values[0]) || (next_path && !path_is_v2(next_path)))
        return false;
    *page = (struct page){.objects = slice_inside(values[0]),
                          .has_more = next_path || slice_is_true(values[1])};
    if (page->has_more)
        page->cursor = next_path ? values[2] : last_id(page->objects);
    return !page->has_more || is_string(page->cursor);
}

void reply_expect(struct reply *reply, enum answer_kind kind, const char *path)
{
    if (reply->outcome != OUTCOME_OK || kind == ANSWER_ANY ||
        (kind == ANSWER_LIST ? page_read(reply->body, &reply->page)
                             : is_string(slice_get(reply->body, "id"))))
        return;
    reply->outcome = OUTCOME_MALFORMED;
    reply->page = (struct page){0};
    error_set(&reply->error, ERROR_TRANSIENT, "stripe_bad_answer",
              "Stripe's answer to %s is malformed", path);
}

int64_t stripe_time_or(struct slice value, int64_t otherwise)
{
    AUTO_FREE char *text = slice_text(value);
    int64_t seconds = slice_int_or(value, otherwise);

    if (text && !time_parse(text, &seconds))
        return otherwise;
    /* Reject times that could not be formatted, or would overflow in arithmetic. */
    return seconds < 0 || seconds > 100000000000 ? otherwise : seconds;
}

char *stripe_reference(struct slice value)
{
    return slice_text(slice_is_object(value) ? slice_get(value, "id") : value);
}
