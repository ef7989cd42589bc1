/* Live events on the standard input of a built-in source's `read`, one a line. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* A zeroed struct is ready. Free `partial` afterwards. */
struct event_input {
    struct buffer partial; /* a line that has no end yet */
    bool has_ended;
};

/*
 * The lines that have come, as an array of texts. Waits `seconds` for the first byte, or for ever
 * if that is negative. The array is empty if none came, or the input has ended or is a terminal.
 */
json_t *event_input_take(struct event_input *input, double seconds, struct error *error) MUST_CHECK;
/* Exactly `count` lines. It reads through stdio, so that the run can go on reading after them. */
json_t *event_input_take_counted(int64_t count, struct error *error) MUST_CHECK;
