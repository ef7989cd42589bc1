/* A poller's form in the checkpoint. `state` is the account's global state. */
#pragma once

#include "connectors/stripe/events/events.h"

void poller_init(struct poller *poller, struct events *events, bool v2, const json_t *state);
void poller_release(struct poller *poller);
void poller_save(const struct poller *poller, json_t *state);
