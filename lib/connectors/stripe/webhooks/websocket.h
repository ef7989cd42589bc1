/*
 * The feed of events that Stripe's CLI listens to, kept up by a thread of its own. Stripe does not
 * document it, and it cannot be resumed, so it only makes events come sooner: a poll is asked for
 * after each gap, and every failure is a warning.
 */
#pragma once

#include "engine/source.h"

struct websocket;

/* Pushes to the request's feed until it is stopped. NULL if it cannot start. */
struct websocket *websocket_start(const struct source_request *request);
/* Ends the thread and frees it. Takes NULL. */
void websocket_stop(struct websocket *websocket);
