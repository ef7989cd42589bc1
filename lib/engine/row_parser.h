/* Turns the `record` and `child_set` messages of any source into what a feed takes. */
#pragma once

#include "engine/wire.h"

#define AUTO_ROW_PARSER __attribute__((cleanup(row_parser_release)))

/* Its last three members start as zero. */
struct row_parser {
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
bool row_parser_add(struct row_parser *parser, const struct message *message, struct error *error)
    MUST_CHECK;
void row_parser_release(struct row_parser *parser);
