/* `serve --pipelines`: a thread that applies a folder's files at the start and when they change. */
#pragma once

#include "http/server.h"

struct folder_watch;

/* Starts the thread, which calls the server's routes. The folder need not exist yet. */
struct folder_watch *folder_watch_new(struct server *server, const char *folder,
                                      struct error *error) MUST_CHECK;

/* The rest are for the loop, and take NULL. */

/* Applies every file again, changed or not. */
void folder_watch_reload(struct folder_watch *watch);
void folder_watch_drain(struct folder_watch *watch);
bool folder_watch_is_drained(struct folder_watch *watch);
/* It must be drained. */
void folder_watch_free(struct folder_watch *watch);

/* How many files are not applied. The folder itself counts, if it cannot be read. */
size_t folder_watch_count_problems(struct folder_watch *watch);
/* Appends the first few of them, in the form of health_list. */
void folder_watch_list_problems(struct folder_watch *watch, json_t *list);
