/* An access key, and the two forms in which AWS hands out a temporary one. No I/O. */
#pragma once

#include "aws/signing.h"

/* Owns its strings. A zeroed one is empty. */
struct aws_key {
    char *id, *secret;
    char *session_token; /* or NULL */
    int64_t expires_at;  /* Unix seconds; 0 if that is not known */
};

#define AUTO_AWS_KEY __attribute__((cleanup(aws_key_release)))

void aws_key_release(struct aws_key *key);
struct aws_key aws_key_copy(const struct aws_key *key);
/* Borrows from all three. */
struct aws_signer aws_key_signer(const struct aws_key *key, const char *region,
                                 const char *service);

/* Reads STS's XML, or the JSON of a container's or an instance's agent. False if it has no key. */
bool aws_key_parse(const char *answer, struct aws_key *key) MUST_CHECK;

/* Whether the text is not empty, and can be sent in a header as it is. */
bool aws_fits_header(const char *text);
