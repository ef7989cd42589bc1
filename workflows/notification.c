#include "workflows/notification.h"

#include "common/clock.h"
#include "driver/backoff.h"

#include <sys/param.h>

enum {
    GATHER_MS = 3000,
    LEASE_MS = (NOTIFICATION_TIME_LIMIT + 5) * 1000,
    /* A rejected message holds up all later ones, so it is dropped after this many tries. */
    MOST_REJECTIONS = 20,
};

static const struct transition transitions[] = {
    {IN(NOTIFICATION_NEW), NOTIFICATION_ON_NEWS, NOTIFICATION_GATHERING},
    {IN(NOTIFICATION_GATHERING), NOTIFICATION_ON_WRITE, NOTIFICATION_QUEUED},
    {IN(NOTIFICATION_GATHERING), NOTIFICATION_ON_NO_NEWS, NOTIFICATION_DONE},
    {IN(NOTIFICATION_QUEUED) | IN(NOTIFICATION_SENDING), NOTIFICATION_ON_CLAIM,
     NOTIFICATION_SENDING},
    {IN(NOTIFICATION_SENDING), NOTIFICATION_ON_DELIVERY, NOTIFICATION_DONE},
    {IN(NOTIFICATION_SENDING), NOTIFICATION_ON_FAILURE, NOTIFICATION_QUEUED},
    {IN(NOTIFICATION_SENDING), NOTIFICATION_ON_REJECTION, NOTIFICATION_FAILED},
};

const char *const notification_type_names[] = {
    [NOTIFY_FAILING] = "pipeline.failing",
    [NOTIFY_STALE] = "pipeline.stale",
    [NOTIFY_DRIFT] = "pipeline.drift",
    [NOTIFY_RECOVERED] = "pipeline.recovered",
    NULL,
};

const char *const notification_state_names[] = {
    [NOTIFICATION_NEW] = "new",
    [NOTIFICATION_GATHERING] = "gathering",
    [NOTIFICATION_QUEUED] = "queued",
    [NOTIFICATION_SENDING] = "sending",
    [NOTIFICATION_DONE] = "done",
    [NOTIFICATION_FAILED] = "failed",
    NULL,
};

static const char *const event_names[] = {
    [NOTIFICATION_ON_NEWS] = "news",          [NOTIFICATION_ON_WRITE] = "written",
    [NOTIFICATION_ON_NO_NEWS] = "no_news",    [NOTIFICATION_ON_CLAIM] = "claimed",
    [NOTIFICATION_ON_DELIVERY] = "delivered", [NOTIFICATION_ON_FAILURE] = "undelivered",
    [NOTIFICATION_ON_REJECTION] = "rejected", NULL,
};

const struct workflow notification_workflow = {notification_state_names, event_names, transitions,
                                               COUNT_OF(transitions)};

static void move(struct notification *notification, enum notification_event event)
{
    notification->state = workflow_next(&notification_workflow, notification->state, event);
}

bool notification_is_open(const struct notification *notification)
{
    return IN(notification->state) &
           (IN(NOTIFICATION_GATHERING) | IN(NOTIFICATION_QUEUED) | IN(NOTIFICATION_SENDING));
}

bool outbox_gather(struct outbox *outbox, unsigned news)
{
    bool has_opened = false;

    for (enum notification_type type = 0; type < NOTIFICATION_TYPE_COUNT; type++) {
        struct notification *notification = &outbox->by_type[type];

        if (!(news & IN(type)) || notification_is_open(notification))
            continue;
        *notification = (struct notification){
            .type = type, .created_at = outbox->now, .run_at = outbox->now + GATHER_MS};
        move(notification, NOTIFICATION_ON_NEWS);
        has_opened = true;
    }
    return has_opened;
}

struct notification *outbox_head(struct outbox *outbox)
{
    struct notification *head = NULL;

    for (enum notification_type type = 0; type < NOTIFICATION_TYPE_COUNT; type++) {
        struct notification *each = &outbox->by_type[type];

        if (notification_is_open(each) &&
            (!head || each->body || (!head->body && each->run_at < head->run_at)))
            head = each;
    }
    /* No wait is this long, so the clock has been set back. */
    if (head && head->run_at >
                    outbox->now +
                        (head->state == NOTIFICATION_QUEUED ? 10L * MINUTE * 1000 : 2L * LEASE_MS))
        head->run_at = outbox->now;
    return head;
}

void outbox_resume(struct outbox *outbox, bool alone)
{
    struct notification *head = outbox_head(outbox);

    if (head && head->body && (alone || head->state == NOTIFICATION_QUEUED))
        head->run_at = MIN(head->run_at, outbox->now);
}

void notification_write(struct notification *notification, const char *body)
{
    move(notification, body ? NOTIFICATION_ON_WRITE : NOTIFICATION_ON_NO_NEWS);
    notification->body = body;
}

void notification_claim(struct notification *notification, const char *claim, int64_t now)
{
    move(notification, NOTIFICATION_ON_CLAIM);
    notification->claim = claim;
    notification->run_at = now + LEASE_MS;
    notification->attempts++;
}

void notification_finish(struct notification *notification, enum delivery_result result,
                         const struct error *error, int64_t now, double chance)
{
    notification->claim = NULL;
    notification->last_error = error;
    if (result == DELIVERY_ACCEPTED) {
        move(notification, NOTIFICATION_ON_DELIVERY);
    } else if (result == DELIVERY_REJECTED && notification->attempts >= MOST_REJECTIONS) {
        move(notification, NOTIFICATION_ON_REJECTION);
    } else {
        move(notification, NOTIFICATION_ON_FAILURE);
        notification->run_at =
            now + (int64_t)(1000 * backoff_after_transient(notification->attempts, chance));
    }
}
