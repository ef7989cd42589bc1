/* The TLS and proxy settings that every request to Stripe or Google shares. */
#pragma once

#include <curl/curl.h>

/*
 * Sets the handle's URL. The handle trusts the system's certificate authorities, or those that
 * SSL_CERT_FILE and SSL_CERT_DIR name, and uses the environment's proxy unless the URL is on
 * loopback.
 */
void outbound_set_url(CURL *easy, const char *url);
