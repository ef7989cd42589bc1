/* Builds the source's progress report for the engine, and tracks use of the read allowance. */
#pragma once

#include "connectors/stripe/connect/connected_accounts.h"

/* Reads by day, for the last 30 days. */
struct usage {
    int64_t day; /* of the last entry, since 1970 */
    int64_t reads[30];
    /* The current rate: reads caused by changes, and the time they took. Both decay. */
    double recent_reads, recent_seconds;
    int64_t updated_at;
    int64_t counted, changes_counted; /* requests of this run that are already added */
};

void usage_from_json(struct usage *usage, const json_t *json);
/* Counts reads that were made outside this run, as today's. */
void usage_add_reads(struct usage *usage, int64_t reads);
/* These two first add the requests that the client has made since the last call. */
json_t *usage_to_json(struct usage *usage, const struct reader *reader);
json_t *report_make(const struct account_sync *sync, const struct connected_summary *connected,
                    const struct watermark *watermark, struct usage *usage);
