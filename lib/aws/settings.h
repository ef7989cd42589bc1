/* AWS's environment variables, as a JSON object. They hold secrets. No file of profiles is read. */
#pragma once

#include "common/error.h"

/* The caller owns the object. */
json_t *aws_settings(void);

/*
 * For a worker, whose environment lacks the variables so that no connector's program inherits them:
 * from now on, aws_settings gives a copy of these. Safe from any thread.
 */
void aws_settings_adopt(const json_t *settings);

/* Fails if the access key, its secret or its token could not be sent in a header. */
bool aws_check_key(const json_t *settings, struct error *error) MUST_CHECK;

/* "amazonaws.com", or that of China. */
const char *aws_domain(const char *region);
