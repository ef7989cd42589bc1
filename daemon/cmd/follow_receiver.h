/*
 * The webhook listener of `syncd sync --follow`, on a thread of its own. It has no inbox, so an
 * event is answered with 200 only once the run has committed it, and otherwise with 503, which
 * makes the sender try again. These may be called from any thread, and do nothing with NULL.
 */
#pragma once

#include "engine/run.h"
#include "engine/source.h"

struct receiver;

/* `address` is HOST:PORT. `source` must be able to authenticate. */
struct receiver *receiver_new(const char *address, const struct source *source, struct error *error)
    MUST_CHECK;
void receiver_free(struct receiver *receiver);

/* Hands events to this run, if `config` says that they are authentic. Both are borrowed. */
void receiver_attach(struct receiver *receiver, struct run *run, const json_t *config);
/* The run has ended. What it has not acknowledged is refused. */
void receiver_detach(struct receiver *receiver);
void receiver_acknowledge(struct receiver *receiver, int64_t sequence);
/* Whether a signed webhook has been refused since the last one that was taken, and if so why. */
bool receiver_has_refused(struct receiver *receiver, struct error *error);
