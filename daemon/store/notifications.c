#include "store/notifications.h"

#include "common/json.h"
#include "common/mapping.h"

static const struct mapping columns[] = {
    MAP_ENUM(notification, type, notification_type_names),
    MAP_ENUM(notification, state, notification_state_names),
    MAP(notification, created_at),
    MAP(notification, run_at),
    MAP(notification, body),
    MAP(notification, attempts),
    MAP(notification, claim),
    MAP(notification, last_error),
    {0},
};

struct outbox notifications_load(struct transaction *transaction, bool locks)
{
    struct outbox outbox = {.now = transaction->now};
    struct notification notification;

    if (locks)
        transaction_lock(transaction, "notifications");

    const json_t *rows = transaction_rows(transaction, "SELECT * FROM notifications", NULL);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        mapping_parse(columns, json_array_get(rows, i), &notification, &transaction->arena);
        if (notification.type < NOTIFICATION_TYPE_COUNT)
            outbox.by_type[notification.type] = notification;
    }
    return outbox;
}

void notifications_save(struct transaction *transaction, const struct outbox *outbox,
                        const struct outbox *stored)
{
    for (enum notification_type type = 0; type < NOTIFICATION_TYPE_COUNT; type++) {
        const struct notification *notification = &outbox->by_type[type];
        AUTO_JSON json_t *changes = mapping_render(columns, notification, &stored->by_type[type]);

        if (!json_object_size(changes))
            continue;
        transaction_ask(transaction, "DELETE FROM notifications WHERE type = $type",
                        json_pack("{ss}", "type", notification_type_names[type]));
        if (notification_is_open(notification))
            transaction_ask(transaction,
                            "INSERT INTO notifications VALUES ($type, $state, $created_at, $run_at,"
                            " $body, $attempts, $claim, $last_error)",
                            mapping_render(columns, notification, NULL));
    }
}
