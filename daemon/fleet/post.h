/* One POST of JSON, on a thread of its own. The URL is a secret, so no error quotes any of it. */
#pragma once

#include "workflows/notification.h"

#include <event2/event.h>

struct post;

/* Fails unless it is an http or https URL. The error names `source`, which gave it. */
bool post_check_url(const char *url, const char *source, struct error *error) MUST_CHECK;

/* Activates `done` at its end, also if it cannot start. `url` is borrowed, and `body` copied. */
struct post *post_start(const char *url, const char *body, struct event *done);
/* Makes it fail within about a second, unless it has ended by then. */
void post_abort(struct post *post);
/* Waits for its end, and frees it. Fills `error` unless it was accepted. */
enum delivery_result post_finish(struct post *post, struct error *error);
