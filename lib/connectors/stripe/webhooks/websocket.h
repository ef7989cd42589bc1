/*
 * Receives events over the WebSocket that Stripe's CLI uses, on a thread of its own. The protocol
 * is undocumented and cannot resume, so it only makes events arrive sooner: each gap triggers a
 * poll, and every failure is just a warning.
 */
#pragma once

#include "engine/source.h"

struct websocket;

/* Pushes events to the request's queue until stopped. NULL if the thread cannot start. */
struct websocket *websocket_start(const struct source_request *request);
/* Ends the thread and frees it. Takes NULL. */
void websocket_stop(struct websocket *websocket);
