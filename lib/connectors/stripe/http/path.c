#include "connectors/stripe/http/path.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static void add_escaped(struct buffer *path, const char *text)
{
    char *escaped = must_allocate(curl_easy_escape(NULL, text, 0));

    /* A proxy would resolve these as dot segments. */
    if (text_equal(text, ".") || text_equal(text, ".."))
        buffer_printf(path, "%.*s", 3 * (int)strlen(text), "%2E%2E");
    else
        buffer_add_text(path, escaped);
    curl_free(escaped);
}

void path_add_parameter(struct buffer *path, const char *name, const char *value)
{
    buffer_add_char(path, strchr(buffer_text(path), '?') ? '&' : '?');
    add_escaped(path, name);
    buffer_add_char(path, '=');
    add_escaped(path, value);
}

void path_add_number(struct buffer *path, const char *name, int64_t value)
{
    path_add_parameter(path, name, "");
    buffer_printf(path, "%" PRId64, value);
}

void path_add_created(struct buffer *path, bool v2, const char *bound, int64_t seconds)
{
    AUTO_FREE char *name = xasprintf("created[%s]", bound);

    if (v2)
        path_add_parameter(path, name, time_format(seconds).text);
    else
        path_add_number(path, name, seconds);
}

void path_add_expansions(struct buffer *path, const char *prefix, const json_t *fields)
{
    for (size_t i = 0; i < json_array_size(fields); i++) {
        path_add_parameter(path, "expand[]", prefix);
        add_escaped(path, json_string_value(json_array_get(fields, i)));
    }
}

static bool add_list_path(struct buffer *path, const struct resource *resource,
                          const char *parent_id)
{
    const char *gap = strstr(resource->path, "{id}");

    if (gap && !parent_id)
        return false;
    buffer_add(path, resource->path, gap ? (size_t)(gap - resource->path) : strlen(resource->path));
    if (gap) {
        add_escaped(path, parent_id);
        buffer_add_text(path, gap + strlen("{id}"));
    }
    return true;
}

enum answer_kind answer_of_list(const struct resource *resource)
{
    return resource->form == FORM_DAILY ? ANSWER_ANY : ANSWER_LIST;
}

void path_of_list(struct buffer *path, const struct resource *resource, const char *parent_id,
                  size_t pass, int64_t limit)
{
    const char *name;
    json_t *value;

    add_list_path(path, resource, parent_id);
    if (resource->parent_query)
        path_add_parameter(path, resource->parent_query, parent_id);
    json_object_foreach (json_array_get(resource->passes, pass), name, value)
        path_add_parameter(path, name, json_string_value(value));
    if (resource->paginated)
        path_add_number(path, "limit", MIN(limit, resource->v2 ? V2_PAGE_SIZE : PAGE_SIZE));
}

void path_continue(struct buffer *path, bool v2, const char *cursor)
{
    if (cursor && !v2) {
        path_add_parameter(path, "starting_after", cursor);
    } else if (path_is_v2(cursor)) {
        buffer_truncate(path, 0);
        buffer_add_text(path, cursor);
    }
}

bool path_of_object(struct buffer *path, const struct resource *resource, const char *parent_id,
                    const char *id)
{
    if (resource->form != FORM_LIST || !add_list_path(path, resource, parent_id))
        return false;
    buffer_add_char(path, '/');
    add_escaped(path, id);
    return true;
}

bool path_is_v2(const char *path)
{
    for (const char *at = path; at && *at; at++)
        if (!isgraph((unsigned char)*at))
            return false;
    return path && text_starts_with(path, "/v2/");
}
