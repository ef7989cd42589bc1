/*
 * Takes webhooks into a pipeline's inbox, if its source says that they are authentic. Signatures
 * are checked away from the store's thread, against a copy of the source's settings. A verdict
 * counts only once the store has found that copy current, so none outlives a rotated secret.
 */
#pragma once

#include "store/lookup.h"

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
    const char *event_id;      /* if it is authentic */
    const struct error *error; /* unless it is kept */
};

/* Gives the webhook a verdict, which `arena` owns. `settings` is from an intake, or NULL. No I/O.
 */
void webhook_examine(struct webhook *webhook, const json_t *settings, struct arena *arena);

struct webhook_intake {
    /* Nothing was done, because the webhooks must be examined again, with `settings`. */
    bool is_outdated;
    json_t *settings; /* the transaction owns these; NULL if there is no such pipeline */
    bool has_events;  /* the inbox may have grown */
    bool woke_sync;   /* a job is now due */
};

extern const struct lookup *const webhook_lookups[];

/*
 * Stores the authentic ones of the webhooks, which were examined with `settings`, and notes
 * refusals in the pipeline's status. If it changes a verdict, the transaction owns the error.
 */
struct webhook_intake webhooks_receive(struct transaction *transaction, const char *pipeline_id,
                                       const json_t *settings, struct webhook *webhooks,
                                       size_t count);
