/* What an answer from Stripe means. No I/O. */
#pragma once

#include "common/error.h"
#include "engine/scan.h"

enum outcome {
    OUTCOME_OK,
    OUTCOME_TRANSIENT,    /* worth trying again; a caller sees it only once patience has run out */
    OUTCOME_THROTTLED,    /* the same, and the rate must come down */
    OUTCOME_BROKEN,       /* Stripe keeps failing on this request, though it answers others */
    OUTCOME_MALFORMED,    /* a success that does not hold what was asked for */
    OUTCOME_GONE,         /* no such object */
    OUTCOME_BAD_CURSOR,   /* the object after which a page was to start has vanished */
    OUTCOME_DENIED,       /* the key lacks a permission, or the product is switched off */
    OUTCOME_REFUSED,      /* any other request that Stripe will not take */
    OUTCOME_NO_ACCOUNT,   /* the connected account has revoked access */
    OUTCOME_UNAUTHORIZED, /* the key is no good */
};

enum answer_kind { ANSWER_ANY, ANSWER_OBJECT, ANSWER_LIST };

/* A page of a list, in either version of the API. */
struct page {
    struct slice objects; /* to walk with slice_next */
    bool has_more;
    struct slice cursor; /* if so, a string for path_continue */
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
/* Then fails a success that is not an object with an id, or not a page. The error names `path`. */
void reply_expect(struct reply *reply, enum answer_kind kind, const char *path);

/* Of a request for a later page: whether the object after which it was to start has vanished. */
bool reply_blames_cursor(const struct reply *reply);
/* Whether Stripe's words are known to mean that the account does not use the product. */
bool reply_says_product_is_off(const struct reply *reply);

/* False if `list` is no list, or claims more with no way to get at it. */
bool page_read(struct slice list, struct page *page) MUST_CHECK;

/* A time as v1 (Unix seconds) or v2 (RFC 3339) writes it. */
int64_t stripe_time_or(struct slice value, int64_t otherwise);
/* The id in a field that may be expanded, or NULL. The caller frees it. */
char *stripe_reference(struct slice value);
