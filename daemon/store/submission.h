/* Work that was given to the store, and how it is run and committed. Only store.c uses this. */
#pragma once

#include "store/store.h"

#include <sys/queue.h>

struct submission {
    STAILQ_ENTRY(submission) link;
    store_work *work;
    store_done *done;
    void *context;
    struct transaction transaction;
    bool is_one_statement; /* one statement, outside any transaction */
    bool found_unusable;   /* see store_unusable */
};

STAILQ_HEAD(submissions, submission);

/*
 * Runs each submission's work, and leaves any error in its transaction. On SQLite a group shares
 * one commit. In a shared database a group has one member, since several could deadlock.
 */
void submissions_run(struct submissions *group);
/* Leaves the list empty. */
void submissions_free(struct submissions *list);
