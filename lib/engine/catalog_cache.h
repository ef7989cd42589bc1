/*
 * A process-wide cache of texts that are slow for a connector to compute, such as a catalog derived
 * from an OpenAPI file. Entries must hold no secret, and a key must change whenever its text would.
 * Workers send new entries to the daemon, which seeds each new worker with them. Only the newest
 * mebibyte is kept. Thread-safe.
 */
#pragma once

#include <jansson.h>

/* A copy, which the caller frees; or NULL. */
char *catalog_cache_get(const char *key);
void catalog_cache_put(const char *key, const char *text);

/*
 * Both return an object of texts by key, which the caller owns, or NULL if it would be empty. The
 * news is the entries that were put since the last call.
 */
json_t *catalog_cache_all(void);
json_t *catalog_cache_take_news(void);
/* Adds another process's entries, without counting them as news. */
void catalog_cache_merge(json_t *texts);
