#include "engine/catalog_cache.h"

#include "common/json.h"

#include <pthread.h>
#include <string.h>

enum { CACHE_BYTES = 1 << 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *entries, *new_entries; /* oldest first */

static size_t size_of(json_t *texts)
{
    size_t size = 0;
    const char *key;
    json_t *text;

    json_object_foreach (texts, key, text)
        size += strlen(key) + json_string_length(text);
    return size;
}

static void add(json_t **texts, const char *key, json_t *text)
{
    if (json_string_length(text) > CACHE_BYTES / 2)
        return;
    pthread_mutex_lock(&lock);
    if (!*texts)
        *texts = json_object();
    json_object_set(*texts, key, text);
    while (size_of(*texts) > CACHE_BYTES)
        json_object_del(*texts, json_object_iter_key(json_object_iter(*texts)));
    pthread_mutex_unlock(&lock);
}

char *catalog_cache_get(const char *key)
{
    pthread_mutex_lock(&lock);

    char *text = xstrdup(json_text(entries, key));

    pthread_mutex_unlock(&lock);
    return text;
}

void catalog_cache_put(const char *key, const char *text)
{
    AUTO_JSON json_t *value = json_string(text);

    add(&entries, key, value);
    add(&new_entries, key, value);
}

json_t *catalog_cache_all(void)
{
    pthread_mutex_lock(&lock);

    json_t *texts = json_copy(entries);

    pthread_mutex_unlock(&lock);
    return texts;
}

json_t *catalog_cache_take_news(void)
{
    pthread_mutex_lock(&lock);

    json_t *texts = new_entries;

    new_entries = NULL;
    pthread_mutex_unlock(&lock);
    return texts;
}

void catalog_cache_merge(json_t *texts)
{
    const char *key;
    json_t *text;

    json_object_foreach (texts, key, text)
        add(&entries, key, text);
}
