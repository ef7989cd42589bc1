/* The stored notifications. To change them: load the outbox locked, change it, and save it. */
#pragma once

#include "store/transaction.h"
#include "workflows/notification.h"

/* The transaction owns what the outbox points to. The lock lasts until the transaction ends. */
struct outbox notifications_load(struct transaction *transaction, bool locks);
/* Writes what differs from `stored`, and deletes those that are over. */
void notifications_save(struct transaction *transaction, const struct outbox *outbox,
                        const struct outbox *stored);
