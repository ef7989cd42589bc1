/* Work that was given to the store, and how it is run and committed. */
#pragma once

#include "store/store.h"

#include <sys/queue.h>

enum submission_kind {
    SUBMISSION_WRITE,
    SUBMISSION_STEP,      /* see store_submit_step */
    SUBMISSION_TICK,      /* goes first, and seldom fails */
    SUBMISSION_STATEMENT, /* one statement, outside any transaction */
    SUBMISSION_READ,
};

struct submission {
    STAILQ_ENTRY(submission) link;
    enum submission_kind kind;
    store_work *work;
    store_done *done;
    void *context;
    char *pipeline_id;                   /* of a step, or of a read that has lookups */
    const struct lookup *const *lookups; /* or NULL */
    struct transaction transaction;
    bool runs_alone;     /* see store_submit_alone */
    bool found_unusable; /* see store_unusable */
};

STAILQ_HEAD(submissions, submission);

/* Moves the first submission to `group`, with those that can share its commit. */
void submissions_take_group(struct submissions *waiting, struct submissions *group);
/* Runs each submission's work, and leaves any error in its transaction. They fail one by one. */
void submissions_run(struct submissions *group);
/* Leaves the list empty. */
void submissions_free(struct submissions *list);
