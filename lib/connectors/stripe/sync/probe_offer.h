/* Decides whether probes can stand in for an account's next runs; see engine/probe.h. */
#pragma once

#include "connectors/stripe/sync/watermark.h"

/* The `probe` of a run's last report, or NULL if its next poll must be a run. */
json_t *probe_offer(const struct account_sync *sync, const struct watermark *watermark);
