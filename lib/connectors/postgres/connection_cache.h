/*
 * The connection that this process last used, kept for a moment in case its next run goes to the
 * same place. A new session costs the server more than all the statements of a poll.
 */
#pragma once

#include "pg/connection.h"

/* Like link_open, but takes the spare if it was opened with the same config. */
bool spare_open(struct link *link, const json_t *config, struct error *error) MUST_CHECK;
/* Like link_close, but a sound connection becomes the spare. */
void spare_close(struct link *link, const json_t *config);
