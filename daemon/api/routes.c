#include "api/routes.h"

#include "common/json.h"
#include "common/text.h"

#include <string.h>

const struct route *const route_tables[] = {
    status_routes,    metrics_routes, openapi_routes,    dashboard_routes, pipeline_routes,
    edit_routes,      delete_routes,  run_routes,        relist_routes,    webhook_routes,
    stateless_routes, meta_routes,    credential_routes, job_routes,       NULL,
};

static bool path_matches(const char *pattern, const char *path, json_t *arguments)
{
    const char *hole = strchr(pattern, '{');

    if (!hole)
        return text_equal(pattern, path);
    if (strncmp(pattern, path, (size_t)(hole - pattern)) != 0)
        return false;

    const char *rest = path + (hole - pattern);
    AUTO_FREE char *name = xstrndup(hole + 1, strcspn(hole + 1, "}"));
    AUTO_FREE char *value = xstrndup(rest, strcspn(rest, text_equal(name, "file") ? "" : "/"));

    if (!*value || !text_equal(strchr(hole, '}') + 1, rest + strlen(value)))
        return false;
    json_object_set_new(arguments, name, json_lossy_string(value));
    return true;
}

static bool is_served(const struct route *route, enum listener listener)
{
    if (listener == LISTENER_WEBHOOKS)
        return route->signed_by_sender;
    return listener == LISTENER_REMOTE || !route->for_browsers;
}

bool routes_find(struct call *call, enum listener listener, const char *method, const char *path,
                 struct error *error)
{
    AUTO_BUFFER struct buffer allowed = {0};

    for (const struct route *const *table = route_tables; *table; table++)
        for (const struct route *route = *table; route->path; route++) {
            if (!is_served(route, listener) || !path_matches(route->path, path, call->arguments))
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

static void on_worked(void *context, json_t *result, const struct error *error)
{
    struct call *call = context;

    if (error)
        call_fail(call, error);
    else
        call_succeed(call, result, call->route->status);
}

void handle_plainly(struct call *call)
{
    call_submit(call, call->route->work, on_worked);
}
