/*
 * Tells a URL when pipelines fail, go stale, drift or recover. Every daemon that has the URL runs
 * one, and they share the work through the store; see workflows/notification.h.
 *
 * It looks for news on the store's reading session: after a commit that changed a pipeline's
 * health, and at intervals for what only time or another daemon changes.
 */
#pragma once

#include "store/store.h"

struct notifier;

/* The URL is copied. */
struct notifier *notifier_new(struct event_base *loop, struct store *store, const char *url);
/* The store must have been closed. */
void notifier_free(struct notifier *notifier);

/* Sends nothing more. A delivery that is under way gets a moment to end. */
void notifier_drain(struct notifier *notifier);
bool notifier_is_drained(const struct notifier *notifier);
