/* Turns the `record` and `child_set` messages of any source into what a feed takes. */
#pragma once

#include "engine/wire.h"

#define AUTO_INTAKE __attribute__((cleanup(intake_release)))

/* Its last three members start as zero. */
struct intake {
    struct record_queue *queue;
    const struct catalog *catalog;
    const char *account_id;     /* for records that name none */
    bool refuses_other_streams; /* rather than dropping their rows */

    struct buffer scratch;
    json_t *just_deleted; /* the keys of records with no time that were deleted in `second` */
    int64_t second;
};

/* Whether it is a `record` or a `child_set`. */
bool message_is_row(const struct message *message);
/* Feeds one of those. */
bool intake_row(struct intake *intake, const struct message *message, struct error *error)
    MUST_CHECK;
void intake_release(struct intake *intake);
