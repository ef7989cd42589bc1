/*
 * Takes the place of the worker in a copy of syncd, so that the `steps` benchmark measures the
 * daemon alone. Each run ends at once, and each sync reverses what the last one said of its load.
 * So a pipeline goes back and forth between `backfill` and `ready`, with a transition in every
 * step.
 */
#include "common/json.h"
#include "common/text.h"
#include "engine/wire.h"
#include "worker/worker.h"

#include <stdio.h>

int instant_worker_main(void) __asm__("__wrap_worker_main");

static json_t *eof_of(const json_t *request)
{
    bool loaded = !json_is_true(json_at(request, "state.source.global.loaded"));

    return json_pack("{ss s{s{s{sb}}} s{s{sb si}}}", "status", "succeeded", "ending_state",
                     "source", "global", "loaded", loaded, "run_progress", "source", "loaded",
                     loaded, "next_run_in", 0);
}

int instant_worker_main(void)
{
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;

    while (getline(&line, &capacity, stdin) > 0) {
        AUTO_JSON json_t *message = json_loads(line, 0, NULL);
        const json_t *request = json_object_get(message, "run");

        if (request) {
            AUTO_BUFFER struct buffer answer = {0};

            wire_add_message(&answer, "eof", eof_of(request));
            dprintf(WORKER_SOCKET, "%s", answer.data);
        }
    }
    return 0;
}
