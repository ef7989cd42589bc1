/*
 * The daemon's end of the prober (see worker/prober_main.h). The process is started on demand, and
 * retired when idle. If it dies or falls silent, its probes end with PROBE_LOST.
 *
 * Probes that hang must not use up the sockets of the others. So there are two lanes, each with its
 * own sockets, and a pipeline whose last probe hung takes the second. When a lane is full, its
 * oldest probes are cut short.
 */
#pragma once

#include "engine/probe.h"
#include "scheduler/pool.h"

#include <sys/queue.h>

struct prober;

enum probe_lane { PROBE_LANE_SOUND, PROBE_LANE_HANGING, PROBE_LANE_COUNT };

/* Embedded in whatever waits for the result. The caller sets `lane` and `owner`. */
struct flight {
    TAILQ_ENTRY(flight) link;
    enum probe_lane lane;
    void *owner;
    int64_t number;
    double sent_at; /* on the monotonic clock */
    bool is_cancelled;
};

/* Called once for each probe, from the loop, and never from within a function of the prober's. */
typedef void probe_landed(void *owner, const struct probe_result *result);

struct prober *prober_new(struct event_base *loop, struct pool *pool, probe_landed *landed);
/* Kills the process, and calls nothing. */
void prober_free(struct prober *prober);

/* How many of `wanted` probes the lane can take now. It starts to make room for the rest. */
size_t prober_make_room(struct prober *prober, enum probe_lane lane, size_t wanted);
/* `source` and `cursor` are JSON text. */
void prober_send(struct prober *prober, struct flight *flight, const char *source,
                 const char *cursor);
/* Unless its answer is on the way, the probe soon ends with PROBE_SILENT. */
void prober_cancel(struct prober *prober, struct flight *flight);

/* Ends the process. No probe may be sent afterwards. */
void prober_drain(struct prober *prober);
bool prober_is_gone(const struct prober *prober);
