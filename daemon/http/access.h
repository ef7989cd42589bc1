/* What guards the TCP listener: its tokens, its TLS certificate and its allow list. */
#pragma once

#include "http/tokens.h"

#include <openssl/types.h>

struct access {
    const char *token_file, *certificate_file, *key_file; /* borrowed; each may be NULL */
    json_t *allowed; /* an array of the addresses that its callers may name */

    struct tokens tokens;
    SSL_CTX *tls; /* NULL without a certificate */
};

/* These read their files, at the start or again. On failure, what was read before stays in use. */
bool access_load_tokens(struct access *access, struct error *error) MUST_CHECK;
bool access_load_certificate(struct access *access, struct error *error) MUST_CHECK;
void access_release(struct access *access);
