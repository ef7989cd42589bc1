/* The body of a notification. No I/O. */
#pragma once

#include "store/alerts.h"

/* A message lists at most this many pipelines, in at most this many bytes, and counts the rest. */
enum { MESSAGE_MOST_PIPELINES = 1000, MESSAGE_MOST_BYTES = 256 << 10 };

/* JSON text, which the arena owns. `alerts` is not empty, and `now` is in milliseconds. */
const char *message_write(enum notification_type type, const char *id, struct alerts alerts,
                          int64_t now, struct arena *arena);
