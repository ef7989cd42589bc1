/* Cron expressions: five fields, in UTC. No I/O. */
#pragma once

#include "common/error.h"

#include <stdint.h>

enum cron_field { CRON_MINUTE, CRON_HOUR, CRON_DAY, CRON_MONTH, CRON_WEEKDAY, CRON_FIELD_COUNT };

struct cron {
    uint64_t allowed[CRON_FIELD_COUNT]; /* a bit for each value; Sunday is 0 */
    bool takes_either_day;              /* a day need match only one of the two fields for days */
};

/* Fails with ERROR_INVALID about the key `field`, also for an expression that never fires. */
bool cron_parse(struct cron *cron, const char *text, const char *field, struct error *error)
    MUST_CHECK;
/* The first time that it fires after `after`, both in Unix seconds. */
int64_t cron_next(const struct cron *cron, int64_t after);
