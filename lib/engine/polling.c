#include "engine/polling.h"

#include "common/clock.h"
#include "common/json.h"

#include <math.h>
#include <poll.h>
#include <sys/eventfd.h>

enum { DEFAULT_POLL_INTERVAL = MINUTE };

double polling_interval(const struct source_request *request)
{
    const char *key = ((const struct source *)request->self)->poll_interval_key;

    return fmin(fmax(json_number_or(request->config, key, DEFAULT_POLL_INTERVAL), 0.1), DAY);
}

bool polling_await_input(const struct source_request *request, double longest)
{
    struct pollfd wake = {record_queue_descriptor(request->queue), POLLIN, 0};
    double seconds = fmin(longest, record_queue_time_left(request->queue));
    eventfd_t count;

    eventfd_read(wake.fd, &count);
    if (!record_queue_is_stopping(request->queue) && !record_queue_has_input(request->queue))
        poll(&wake, 1, (int)ceil(fmax(seconds, 0) * 1000));
    return !record_queue_is_stopping(request->queue);
}

bool polling_await(const struct source_request *request)
{
    return polling_await_input(request, polling_interval(request));
}
