/* Background work on stored rows, which takes turns with the source's changes. */
#pragma once

#include "sql/private.h"

/* When a turn that starts now must let the source's changes go on, on the monotonic clock. */
double upkeep_turn_end(void);
/* The unfinished work of one kind: an array of `*count` items, each of `size` bytes. */
struct upkeep_list {
    void *items;
    size_t *count, size;
    size_t refusal_offset; /* of an item's struct refusal */
    /* Works on the item until it is done or refused, or the time has come. */
    bool (*work)(struct sql_destination *db, void *item, double until, bool *done,
                 struct error *error);
};

#define UPKEEP_LIST(items, count, work)                                                            \
    ((struct upkeep_list){(items), &(count), sizeof *(items),                                      \
                          offsetof(__typeof__(*(items)), refusal), (work)})

/* One turn over the items that are due, or over all if `at_once`. Removes those that are done. */
bool upkeep_advance(struct sql_destination *db, struct upkeep_list list, bool at_once,
                    struct error *error);
/* Notes how a turn has ended. */
void upkeep_note(struct refusal *refusal, bool ok, const struct error *error);
bool upkeep_is_due(const struct refusal *refusal);
/* Adds an owed_to_json line, if the last turn was refused. `stream` may be NULL. */
void upkeep_add_owed(const struct sql_destination *db, const struct refusal *refusal,
                     const char *stream, const char *what, json_t *lines);
