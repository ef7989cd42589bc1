/* libevent's timers, in seconds. */
#pragma once

#include <event2/event.h>

/* Defines a callback for a timer or a signal, of which only `context` is of interest. */
#define EVENT_CALLBACK(name)                                                                       \
    static void name(evutil_socket_t source __attribute__((unused)),                               \
                     short what __attribute__((unused)), void *context)

static inline struct timeval timeval_of(double seconds)
{
    int64_t microseconds = seconds > 0 ? (int64_t)(seconds * 1e6) : 0;

    return (struct timeval){microseconds / 1000000, microseconds % 1000000};
}

/* Replaces the time of a timer that is pending. */
static inline void timer_start(struct event *timer, double seconds)
{
    struct timeval delay = timeval_of(seconds);

    event_add(timer, &delay);
}
