/* A prefix in an S3 bucket as an export's target. */
#pragma once

#include "export/target.h"

/*
 * "s3://bucket/prefix" with no slash at its end, or NULL if `address` is no such thing or has a
 * part that a server could resolve, such as "..". The caller frees it.
 */
char *s3_normal_address(const char *address);

/* `address` is borrowed. No I/O. */
struct target *s3_open(const char *address, struct stop_check stop, struct error *error) MUST_CHECK;
