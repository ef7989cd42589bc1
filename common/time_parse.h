/* Times and durations, as people write them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Reads Unix seconds, or a date with the year first or the month by name, and an optional time and
 * offset (UTC if there is none). What could mean two things is refused.
 */
bool time_parse(const char *text, int64_t *seconds);
/* Why time_parse refuses this text, and what to write. The phrase follows a field's name. */
const char *time_problem(const char *text);
/* Reads seconds, or numbers with units: "250ms", "5 minutes", "1h30m". */
bool duration_parse(const char *text, double *seconds);
/* Why duration_parse refuses this text, and what to write. */
const char *duration_problem(const char *text);
