/* What the files that handle errands share. */
#pragma once

#include "connectors/stripe/errand.h"

struct errand {
    TAILQ_ENTRY(errand) link; /* in its scope's `refused` if it has a retry, else in `errands` */
    struct scope *scope;
    const struct resource *resource;
    char *id, *parent_id, *path; /* these and the next five are as in the order */
    int64_t event_at, through, second;
    size_t pass;
    bool after_that_time;

    char *cursor;
    int64_t set_stamp; /* from the first page of children */
    int64_t page_size;
    int restarts;
    struct retry retry;
    bool given_up; /* for this run */
    struct request request;
};

/* errand.c */

struct errand *errand_new(struct scope *scope, const struct errand_order *order);
void errand_free(struct errand *errand);
/* These two take it off its scope's list and put it back, around a change of scope or retry. */
void errand_unlink(struct errand *errand);
void errand_link(struct errand *errand, bool at_head);
/* An errand of the scope that does the same, and has not begun; or NULL. */
struct errand *errands_find(const struct scope *scope, const struct errand_order *order);
/* Has the errand do the order's work too. */
void errand_join(struct errand *errand, const struct errand_order *order);

/* errand_owed.c */

/* Keeps a refused errand for a later try. Past a bound, it is freed and a re-list is owed. */
void errand_refuse(struct errand *errand, const struct reply *reply);
