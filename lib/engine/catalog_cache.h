/*
 * Texts that took a connector long to work out, and hold no secret. Workers hand theirs to the
 * daemon, and it to each new worker, so they outlive an idle worker. A key must change when its
 * text would. Only the newest mebibyte is kept. Any thread may call these.
 */
#pragma once

#include <jansson.h>

/* A copy, which the caller frees; or NULL. */
char *catalog_cache_get(const char *key);
void catalog_cache_put(const char *key, const char *text);

/* Objects of texts by key, which the caller owns; NULL for none. News is what was put since. */
json_t *catalog_cache_all(void);
json_t *catalog_cache_take_news(void);
/* Adds another process's texts. They are no news. */
void catalog_cache_merge(json_t *texts);
