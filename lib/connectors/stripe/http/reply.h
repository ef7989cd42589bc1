/* Classifies and parses Stripe's responses. Slices borrow from the response's body. No I/O. */
#pragma once

#include "common/error.h"
#include "common/json_scan.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_TRANSIENT,    /* retried; a caller sees it only when the retry time is over */
    OUTCOME_THROTTLED,    /* the same, and the rate must come down */
    OUTCOME_BROKEN,       /* Stripe keeps failing on this request, though it answers others */
    OUTCOME_MALFORMED,    /* a 2xx that lacks the expected object or list */
    OUTCOME_GONE,         /* no such object */
    OUTCOME_BAD_CURSOR,   /* the object named by starting_after is gone */
    OUTCOME_DENIED,       /* the key lacks a permission, or the product is switched off */
    OUTCOME_REFUSED,      /* any other request that Stripe will not take */
    OUTCOME_NO_ACCOUNT,   /* the connected account has revoked access */
    OUTCOME_UNAUTHORIZED, /* the key is wrong, expired or revoked */
};

enum answer_kind { ANSWER_ANY, ANSWER_OBJECT, ANSWER_LIST };

/* A page of a list, in either version of the API. */
struct page {
    struct slice objects; /* for slice_next */
    bool has_more;
    struct slice cursor; /* if has_more, a string for path_continue */
};

struct reply {
    long status;
    struct slice body;      /* minified; empty if it is not a JSON object */
    const char *request_id; /* these two are headers, or NULL */
    const char *should_retry;

    enum outcome outcome;
    struct error error; /* unless it is OUTCOME_OK */
    struct page page;   /* if a list was expected and has come; else empty */
    int64_t stamp;      /* the last whole second before the request began, by Stripe's clock */
};

/* Sets `outcome` and `error` from the fields above them. */
void reply_classify(struct reply *reply);
/* Marks a success as malformed if it is not of the expected kind. The error names `path`. */
void reply_expect(struct reply *reply, enum answer_kind kind, const char *path);

/* For a request with a cursor: whether the cursor's object is gone. */
bool reply_blames_cursor(const struct reply *reply);
/* Whether Stripe's message means that the account does not use the product. */
bool reply_says_product_is_off(const struct reply *reply);
/* Whether Stripe's message blames the key's permissions, and not the object that was asked for. */
bool reply_says_key_lacks_permission(const struct reply *reply);

/* Whether the request had a parameter that the list does not take in this version of the API. */
bool reply_says_filter_is_unknown(const struct reply *reply);

/* False if `list` is not a list, or claims more pages but gives no cursor. */
bool page_read(struct slice list, struct page *page) MUST_CHECK;

/* A time as v1 (Unix seconds) or v2 (RFC 3339) writes it. */
int64_t stripe_time_or(struct slice value, int64_t otherwise);
/* The id in a field that may be expanded, or NULL. The caller frees it. */
char *stripe_reference(struct slice value);
