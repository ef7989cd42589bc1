#include "ctl/path.h"

#include <curl/curl.h>
#include <string.h>

static void add_escaped(struct buffer *path, const char *text)
{
    char *escaped = must_allocate(curl_easy_escape(NULL, text, 0));

    buffer_add_text(path, escaped);
    curl_free(escaped);
}

const char *path_set(struct buffer *path, const char *collection, const char *id, const char *rest)
{
    buffer_truncate(path, 0);
    buffer_printf(path, "/%s/", collection);
    add_escaped(path, id);
    buffer_add_text(path, rest);
    return path->data;
}

void path_add_query(struct buffer *path, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(path, "%c%s=", strchr(buffer_text(path), '?') ? '&' : '?', name);
    add_escaped(path, value);
}

void path_add_number(struct buffer *path, const char *name, double value)
{
    AUTO_FREE char *text = xasprintf("%.15g", value);

    path_add_query(path, name, text);
}
