#include "http/route.h"

#include "common/buffer.h"
#include "common/text.h"
#include "http/call.h"

#include <string.h>

static bool path_matches(const char *pattern, const char *path, struct call *call)
{
    const char *variable = strchr(pattern, '{');

    if (!variable)
        return text_equal(pattern, path);
    if (strncmp(pattern, path, (size_t)(variable - pattern)) != 0)
        return false;

    const char *rest = path + (variable - pattern);
    AUTO_FREE char *value =
        xstrndup(rest, strcspn(rest, text_starts_with(variable, "{file}") ? "" : "/"));

    if (!*value || !text_equal(strchr(variable, '}') + 1, rest + strlen(value)))
        return false;
    call->id = call_keep_text(call, value);
    return true;
}

static bool is_served(const struct route *route, enum listener listener)
{
    if (listener == LISTENER_WEBHOOKS)
        return route->signed_by_sender;
    if (listener == LISTENER_PROBES)
        return route->for_probes;
    return listener == LISTENER_REMOTE || !route->for_browsers;
}

bool route_find(const struct route *const *tables, struct call *call, enum listener listener,
                const char *method, const char *path, struct error *error)
{
    AUTO_BUFFER struct buffer allowed = {0};

    for (; *tables; tables++)
        for (const struct route *route = *tables; route->path; route++) {
            if (!is_served(route, listener) || !path_matches(route->path, path, call))
                continue;
            if (text_equal(route->method, method)) {
                call->route = route;
                return true;
            }
            buffer_printf(&allowed, "%s%s", allowed.size ? ", " : "", route->method);
        }
    if (!allowed.size)
        return error_set(error, ERROR_NOT_FOUND, "no_such_route", "there is no route %.200s", path);
    call_add_header(call, "Allow", allowed.data);
    return error_set(error, ERROR_INVALID, "method_not_allowed", "%.200s takes %s, not %s", path,
                     allowed.data, method);
}
