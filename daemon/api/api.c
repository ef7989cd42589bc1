#include "api/api.h"

#include "api/routes.h"
#include "common/clock.h"

static const struct route *const route_tables[] = {
    status_routes,    metrics_routes, openapi_routes,    dashboard_routes, pipeline_routes,
    edit_routes,      delete_routes,  run_routes,        relist_routes,    webhook_routes,
    stateless_routes, meta_routes,    credential_routes, job_routes,       refresh_routes,
    erase_routes,     NULL,
};

struct api *api_new(struct event_base *loop, struct store *store, struct scheduler *scheduler,
                    const struct daemon_entry *self, const struct access *access,
                    size_t most_clients)
{
    struct api *api = xmalloc(sizeof *api);

    *api = (struct api){
        .server = {loop, route_tables, api, access, most_clients},
        .store = store,
        .scheduler = scheduler,
        .self = self,
        .started = clock_monotonic(),
    };
    api->refresh_waiters = refresh_waiters_new(api);
    return api;
}

void api_free(struct api *api)
{
    if (!api)
        return;
    folder_watch_free(api->folder_watch);
    server_release(&api->server);
    webhook_routes_release(api);
    refresh_waiters_free(api->refresh_waiters);
    json_decref(api->schemas);
    free(api);
}

void api_serve(struct api *api, enum listener listener, int socket)
{
    server_listen(&api->server, listener, socket);
}

bool api_watch_folder(struct api *api, const char *folder, struct error *error)
{
    api->folder_watch = folder_watch_new(&api->server, folder, error);
    return api->folder_watch != NULL;
}

void api_reload_folder(struct api *api)
{
    folder_watch_reload(api->folder_watch);
}

void api_drain(struct api *api)
{
    api->server.is_draining = true;
    folder_watch_drain(api->folder_watch);
}

bool api_is_drained(const struct api *api)
{
    return api->server.open_calls == 0 && refresh_waiters_are_idle(api->refresh_waiters) &&
           folder_watch_is_drained(api->folder_watch);
}
