/* Phrases that several findings share. */
#pragma once

#include "common/text.h"
#include "engine/finding.h"

#define TRY_AGAIN "Run this again. If it lasts, check the network and status.stripe.com."
#define REPORT_IT "Run this again. If it lasts, send this report to syncd's maintainers."

/* An estimate, to two significant digits. */
struct count_text rounded(double estimate);
/* Adds a string to an array, unless it is there. */
void names_add(json_t *names, const char *name);
/* "a, b and c" for an array of strings, which is cut after the first few. The caller frees it. */
char *names_in_words(const json_t *names);
/* "1 stream" or "2 streams" */
struct count_text stream_count(const json_t *names);
/* A finding's details that name streams. */
json_t *details_of_streams(json_t *names);
/* What to do about a request that got no answer of use, by its last HTTP status. */
const char *advice_for_failure(long status);
