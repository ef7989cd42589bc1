/* Signature Version 4, and the little XML that AWS's older APIs answer in. No I/O. */
#pragma once

#include "common/buffer.h"

#include <curl/curl.h>
#include <stdint.h>

#define AWS_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* The strings are borrowed. */
struct aws_signer {
    const char *key_id, *secret;
    const char *session_token; /* or NULL */
    const char *region, *service;
};

/* Makes libcurl sign the handle's request. Returns `headers` with what that needs added. */
struct curl_slist *aws_sign_request(CURL *easy, const struct aws_signer *signer,
                                    struct curl_slist *headers) MUST_CHECK;

/*
 * "host/?query&..." for a GET that anyone may send for `seconds` from `now`. `query` is encoded,
 * and its names are in order and sort before "X-Amz". The caller frees the result.
 */
char *aws_presign(const struct aws_signer *signer, const char *host, const char *query, int64_t now,
                  int seconds);

/* Appends `text` as a signature encodes it. The characters in `kept` stay as they are. */
void aws_add_encoded(struct buffer *url, const char *text, const char *kept);
/* Appends the SHA-256 of the bytes, in hex. */
void aws_add_digest(struct buffer *text, const char *bytes, size_t size);

/* The text of the next such element from `*rest` on, which moves past it; or NULL. Free it. */
char *aws_next_element(const char **rest, const char *name);
/* The code in an error's body, or "". The rest can quote a secret. Free it. */
char *aws_error_code(const char *body);
