#include "http/access.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

bool access_load_tokens(struct access *access, struct error *error)
{
    return !access->token_file || tokens_load(&access->tokens, access->token_file, error);
}

static bool refuse_file(const char *what, const char *path, struct error *error)
{
    unsigned long code = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    error_set(error, ERROR_INVALID, "invalid_tls", "cannot use the TLS %s in %s: %s", what, path,
              reason ? reason : "it is unreadable");
    return error_hint(error, "give a PEM certificate, followed by its chain, as --tls-cert, and "
                             "its own key, with no passphrase, as --tls-key");
}

static bool load_into(SSL_CTX *tls, const struct access *access, struct error *error)
{
    static char no_passphrase[] = "";

    SSL_CTX_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_CTX_set_options(tls, SSL_OP_NO_RENEGOTIATION);
    /* Otherwise an encrypted key would make the daemon prompt on its terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(tls, no_passphrase);
    if (SSL_CTX_use_certificate_chain_file(tls, access->certificate_file) != 1)
        return refuse_file("certificate", access->certificate_file, error);
    if (SSL_CTX_use_PrivateKey_file(tls, access->key_file, SSL_FILETYPE_PEM) != 1 ||
        SSL_CTX_check_private_key(tls) != 1)
        return refuse_file("key", access->key_file, error);
    return true;
}

bool access_load_certificate(struct access *access, struct error *error)
{
    if (!access->certificate_file)
        return true;

    SSL_CTX *tls = must_allocate(SSL_CTX_new(TLS_server_method()));

    /* A connection that has failed may have left its own reason behind. */
    ERR_clear_error();
    if (!load_into(tls, access, error)) {
        SSL_CTX_free(tls);
        return false;
    }
    SSL_CTX_free(access->tls);
    access->tls = tls;
    return true;
}

void access_release(struct access *access)
{
    json_decref(access->allowed);
    tokens_release(&access->tokens);
    SSL_CTX_free(access->tls);
}
