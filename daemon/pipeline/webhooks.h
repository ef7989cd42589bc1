/* Takes webhooks into a pipeline's inbox, if its source says that they are authentic. */
#pragma once

#include "store/transaction.h"

enum webhook_verdict {
    WEBHOOK_KEPT,
    WEBHOOK_REFUSED, /* its signature is bad, or no such pipeline takes webhooks */
    WEBHOOK_NO_EVENT,
    WEBHOOK_INBOX_FULL,
};

struct webhook {
    const char *body; /* as it came, followed by a NUL */
    size_t size;
    const json_t *signatures; /* by the name of the header; NULL if it has none */

    enum webhook_verdict verdict;
    const struct error *error; /* unless it was kept; the transaction owns this */
};

struct webhook_intake {
    bool has_events; /* the inbox may have grown */
    bool woke_sync;  /* a job is now due */
};

/* Gives each webhook its verdict, and notes refusals in the pipeline's status. */
struct webhook_intake webhooks_receive(struct transaction *transaction, const char *pipeline_id,
                                       struct webhook *webhooks, size_t count);
