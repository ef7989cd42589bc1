/* Relative paths in a pipeline that someone wrote. The daemon has another working directory. */
#pragma once

#include "common/error.h"

enum anchoring {
    ANCHOR_ALWAYS,
    ANCHOR_NEVER, /* the daemon may be on another machine */
    /* For a folder that is applied unattended: swapping a link must not move a destination. */
    ANCHOR_UNLESS_LINKED,
};

/*
 * Makes them absolute, starting from `folder`. A path that is unchanged from `stored`, which may be
 * NULL, is left alone. Fails with ERROR_INVALID.
 */
bool anchor_paths(enum anchoring how, json_t *pipeline, const json_t *stored, const char *folder,
                  struct error *error) MUST_CHECK;
