/*
 * The keys that encrypt stored documents. A key file has one key of 64 hex digits on each line. The
 * first key encrypts (seals), and any key may decrypt (open).
 *
 * Sealed text is "1:" and, in base64, a random nonce, the AES-256-GCM ciphertext and its tag. The
 * row's name is authenticated too, so the text cannot be moved to another row.
 */
#pragma once

#include "common/error.h"

struct keyring;

/* Writes a file of mode 0600 with one new key, unless the file exists. */
bool keyring_generate(const char *path, struct error *error) MUST_CHECK;
struct keyring *keyring_load(const char *path, struct error *error) MUST_CHECK;
void keyring_free(struct keyring *keyring);

/* Loads a keyring in order to change it, and locks out other changes until it is freed. */
struct keyring *keyring_load_locked(const char *path, struct error *error) MUST_CHECK;
/* Both replace the file in one step, keeping its owner and mode. The new key comes first. */
bool keyring_add_key(struct keyring *keyring, struct error *error) MUST_CHECK;
bool keyring_drop_old_keys(struct keyring *keyring, struct error *error) MUST_CHECK;

/* Whether another process has changed the file since it was read. */
bool keyring_is_stale(const struct keyring *keyring);
/*
 * Reloads the keys, but only if they open `sealed`, so that a wrong file never encrypts anything.
 */
void keyring_refresh(struct keyring *keyring, const char *row, const char *sealed);

/* The caller frees the results. Opening gives NULL if the text is damaged or no key fits. */
char *keyring_seal(const struct keyring *keyring, const char *row, const char *plain);
char *keyring_open(const struct keyring *keyring, const char *row, const char *sealed);
