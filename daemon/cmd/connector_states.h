/*
 * Fits a built-in source's messages to an engine that has no state groups, such as Stripe's Sync
 * Engine. Such an engine
 *
 * - keeps one state for each stream of the catalog and a global one, so others travel inside those;
 * - writes a stream's records when that stream's state comes, in one statement, so a state parts
 *   two records with one id;
 * - keeps a global state at once, so the streams' states go before it, and it names them. A stream
 *   whose state the engine did not keep, or left out of a catalog, is loaded again, and gets the
 *   events that it missed;
 * - may stop after any state, even the first. So the first follows records, and holds a copy of the
 *   global state. A read that finds nothing prints a state at most once a minute, so that a series
 *   of such reads ends.
 */
#pragma once

#include "common/buffer.h"

#include <jansson.h>

struct connector_states;

/* `given` is the state that the engine has kept, or NULL. Both are only read. */
struct connector_states *connector_states_new(const json_t *catalog, const json_t *given);
void connector_states_free(struct connector_states *states);

/* The newest state as the source knows it: {"streams", "global"}. The caller owns it. */
json_t *connector_states_unpacked(const struct connector_states *states);
/* The event cursor to go back to, because a stream has missed events since; or 0. */
int64_t connector_states_rewind_to(const struct connector_states *states);

/* Takes lines that a read with state groups has printed, and adds the engine's to `out`. */
void connector_states_take_lines(struct connector_states *states, const char *lines,
                                 struct buffer *out);
/* Call this before a stream's last status is printed, after which the engine may leave it out. */
void connector_states_end_stream(struct connector_states *states, const char *stream,
                                 struct buffer *out);
/* Adds what was held back. With `must_save`, it does so even if the read has found nothing. */
void connector_states_end_read(struct connector_states *states, bool must_save, struct buffer *out);
