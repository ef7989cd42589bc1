/* The REST API: the tables of routes, served over HTTP. */
#pragma once

#include "fleet/fleet.h"
#include "http/server.h"

struct api;

/*
 * `self` and `access` are borrowed, and `access` may be reloaded between callbacks. `most_clients`
 * is per listener.
 */
struct api *api_new(struct event_base *loop, struct store *store, struct scheduler *scheduler,
                    const struct daemon_entry *self, const struct access *access,
                    size_t most_clients);
void api_free(struct api *api);

/* Serves on a socket that is listening, and takes the socket over. */
void api_serve(struct api *api, enum listener listener, int socket);

/* Applies the folder's files from now on. The API must then be drained before it is freed. */
bool api_watch_folder(struct api *api, const char *folder, struct error *error) MUST_CHECK;
/* Applies all of them again, if there is such a folder. */
void api_reload_folder(struct api *api);

/* Answers every new request with 503. */
void api_drain(struct api *api);
/* Whether every request has had its answer. */
bool api_is_drained(const struct api *api);
