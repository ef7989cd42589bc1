/* Relative paths in a pipeline that someone wrote. The daemon has another working directory. */
#pragma once

#include "common/error.h"

/*
 * Makes them absolute, starting from `folder`. A path that is unchanged from `stored`, which may be
 * NULL, is left alone. Fails with ERROR_INVALID, as it does for any if the daemon `is_remote`.
 */
bool anchor_paths(bool is_remote, json_t *pipeline, const json_t *stored, const char *folder,
                  struct error *error) MUST_CHECK;
