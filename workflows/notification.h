/*
 * A notification: the job of telling `--notify-url` one type of news about any number of pipelines.
 * No I/O.
 *
 * There is at most one of each type. Its message is written only when its turn comes, from how the
 * pipelines are then, and the next is not written until it has been delivered. So messages arrive
 * in order, and no backlog grows while the receiver is down.
 */
#pragma once

#include "common/error.h"
#include "workflows/workflow.h"

#include <stdint.h>

enum notification_type {
    NOTIFY_FAILING,
    NOTIFY_STALE,
    NOTIFY_DRIFT,
    NOTIFY_RECOVERED,
    NOTIFICATION_TYPE_COUNT,
};

enum notification_state {
    NOTIFICATION_NEW,       /* there is none of this type */
    NOTIFICATION_GATHERING, /* other pipelines may yet have the same news */
    NOTIFICATION_QUEUED,    /* it has its message */
    NOTIFICATION_SENDING,   /* under a lease, which ends at `run_at` */
    NOTIFICATION_DONE,
    NOTIFICATION_FAILED,
};

enum notification_event {
    NOTIFICATION_ON_NEWS,
    NOTIFICATION_ON_WRITE,
    NOTIFICATION_ON_NO_NEWS, /* it was over before its turn came */
    NOTIFICATION_ON_CLAIM,
    NOTIFICATION_ON_DELIVERY,
    NOTIFICATION_ON_FAILURE,
    NOTIFICATION_ON_REJECTION,
};

/* Seconds for which a receiver may take to answer. */
enum { NOTIFICATION_TIME_LIMIT = 10 };

/* Times are the store's, in milliseconds. */
struct notification {
    enum notification_type type;
    enum notification_state state;
    int64_t created_at, run_at;
    const char *body; /* its message, as JSON text */
    int64_t attempts;
    const char *claim; /* names the attempt that is under way */
    const struct error *last_error;
};

/* How an attempt ended. */
enum delivery_result {
    DELIVERY_ACCEPTED,
    DELIVERY_FAILED,
    DELIVERY_REJECTED, /* the receiver finds fault with this message, and may take others */
};

struct outbox {
    struct notification by_type[NOTIFICATION_TYPE_COUNT];
    int64_t now;
};

extern const struct workflow notification_workflow;
extern const char *const notification_type_names[], *const notification_state_names[];

bool notification_is_open(const struct notification *notification);

/* Opens a notification for each type in the set `news` that has none. Says whether it did. */
bool outbox_gather(struct outbox *outbox, unsigned news);
/* The notification whose turn it is, or NULL. Nothing can be done with it before its `run_at`. */
struct notification *outbox_head(struct outbox *outbox);
/* Makes a failed message due now. With `alone`, no other daemon can be sending one. */
void outbox_resume(struct outbox *outbox, bool alone);

/* For a head that is due and gathering. `body` is NULL if no pipeline has that news any more. */
void notification_write(struct notification *notification, const char *body);
/* For a head that is due and has its message. */
void notification_claim(struct notification *notification, const char *claim, int64_t now);
/* `error` is NULL if it was accepted, and `chance` is random, from 0 to 1. */
void notification_finish(struct notification *notification, enum delivery_result result,
                         const struct error *error, int64_t now, double chance);
