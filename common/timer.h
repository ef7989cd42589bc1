/* libevent's timers, in seconds. */
#pragma once

#include <event2/event.h>

/* Defines a libevent callback for a timer or a signal, which uses only its `context`. */
#define EVENT_CALLBACK(name)                                                                       \
    static void name(evutil_socket_t source __attribute__((unused)),                               \
                     short what __attribute__((unused)), void *context)

static inline struct timeval timeval_of(double seconds)
{
    int64_t microseconds = seconds > 0 ? (int64_t)(seconds * 1e6) : 0;

    return (struct timeval){microseconds / 1000000, microseconds % 1000000};
}

/* Starts the timer, or reschedules it if it is pending. */
static inline void timer_start(struct event *timer, double seconds)
{
    struct timeval delay = timeval_of(seconds);

    event_add(timer, &delay);
}
