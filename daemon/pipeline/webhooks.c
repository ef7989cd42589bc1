#include "pipeline/webhooks.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "engine/resolve.h"
#include "pipeline/config.h"
#include "store/credentials.h"
#include "store/inbox.h"
#include "store/states.h"
#include "workflows/commands.h"
#include "workflows/copy_status.h"

#include <string.h>

const struct lookup *const webhook_lookups[] = {STATE_LOOKUPS, &pipeline_credentials, &short_inbox,
                                                NULL};

static void reject(struct webhook *webhook, enum webhook_verdict verdict, const struct error *error,
                   struct arena *arena)
{
    webhook->verdict = verdict;
    webhook->error = arena_error(arena, error);
}

/* The event's id, which the caller frees, or NULL. */
static char *authenticate(const json_t *settings, const struct webhook *webhook,
                          struct error *error)
{
    const struct source *source = settings ? resolve_source(settings, error) : NULL;

    if (!source || !source->authenticate) {
        error_set(error, ERROR_BLOCKED, "no_webhooks",
                  settings ? "its source takes no webhooks" : "there is no such pipeline");
        return NULL;
    }
    return source->authenticate(pipeline_config(settings, SIDE_SOURCE),
                                json_text_or(webhook->signatures, source->signature_header, ""),
                                webhook->body, webhook->size, clock_wall_ms() / 1000, error);
}

void webhook_examine(struct webhook *webhook, const json_t *settings, struct arena *arena)
{
    struct error error;
    AUTO_FREE char *event_id = authenticate(settings, webhook, &error);

    if (!event_id && error.kind != ERROR_INVALID) {
        reject(webhook, WEBHOOK_REFUSED, &error, arena);
    } else if (!event_id || strlen(webhook->body) != webhook->size ||
               !utf8_is_valid(webhook->body, webhook->size)) {
        error_set(&error, ERROR_INVALID, "invalid_event",
                  "the body is not an event: a JSON object, in UTF-8, with an id");
        reject(webhook, WEBHOOK_NO_EVENT, &error, arena);
    } else {
        webhook->verdict = WEBHOOK_KEPT;
        webhook->error = NULL;
        webhook->event_id = json_string_value(arena_own(arena, json_lossy_string(event_id)));
    }
}

static void reject_for_room(struct pipeline_state *state, struct webhook *webhook)
{
    struct error error;

    error_set(&error, ERROR_TRANSIENT, "inbox_full", "the inbox of the pipeline \"%s\" is full",
              state->pipeline.id);
    error_hint(&error, "start the pipeline, fix its error, or give the store more disk space");
    reject(webhook, WEBHOOK_INBOX_FULL, &error, state->arena);
}

/* The pipeline has a warning from a rejection until a webhook is kept again. */
static void note_verdicts(struct pipeline_state *state, const struct webhook *webhooks,
                          size_t count)
{
    const struct error *cause = NULL;
    bool any_kept = false;

    for (const struct webhook *each = webhooks; each < webhooks + count; each++) {
        any_kept |= each->verdict == WEBHOOK_KEPT;
        /* A request with no signature at all is not from the source. */
        if (each->error && (each->verdict != WEBHOOK_REFUSED || each->signatures))
            cause = each->error;
    }
    if (cause) {
        struct error warning = *cause;

        error_prefix(&warning, "a webhook was refused");
        copy_status_note_webhook(state, &warning);
    } else if (any_kept) {
        copy_status_note_webhook(state, NULL);
    }
}

/* The pipeline with only its source, or NULL if it takes no webhooks. */
static json_t *settings_of(struct transaction *transaction, const struct pipeline_state *state)
{
    const json_t *filled = state && state->pipeline.phase != PHASE_TEARDOWN
                               ? pipeline_filled(transaction, &state->pipeline)
                               : NULL;
    const char *key = side_name(SIDE_SOURCE);

    return filled
               ? transaction_own(transaction, json_pack("{sO}", key, json_object_get(filled, key)))
               : NULL;
}

struct webhook_intake webhooks_receive(struct transaction *transaction, const char *pipeline_id,
                                       const json_t *settings, struct webhook *webhooks,
                                       size_t count)
{
    struct arena *arena = &transaction->arena;
    struct pipeline_state *state = states_load(transaction, pipeline_id);
    struct webhook_intake intake = {.settings = settings_of(transaction, state)};
    struct inbox_events events = {arena_allocate(arena, count, sizeof *events.items), 0};

    intake.is_outdated = (settings || intake.settings) && !json_equal(settings, intake.settings);
    if (intake.is_outdated || !settings)
        return intake;
    for (const struct webhook *each = webhooks; each < webhooks + count; each++)
        if (each->verdict == WEBHOOK_KEPT)
            events.items[events.count++] =
                (struct inbox_event){.id = each->event_id, .text = each->body, .size = each->size};
    inbox_add(transaction, &state->pipeline, events);
    for (size_t i = 0, event = 0; i < count; i++)
        if (webhooks[i].verdict == WEBHOOK_KEPT && !events.items[event++].is_kept)
            reject_for_room(state, &webhooks[i]);
    note_verdicts(state, webhooks, count);
    /* The reason for a refusal goes to the daemon's log, where the pipeline must be named. */
    for (size_t i = 0; i < count; i++)
        if (webhooks[i].verdict == WEBHOOK_REFUSED) {
            struct error reason = *webhooks[i].error;

            error_prefix(&reason, "pipeline \"%s\"", pipeline_id);
            reject(&webhooks[i], WEBHOOK_REFUSED, &reason, arena);
        }

    intake.has_events = events.count > 0;
    intake.woke_sync = events.count && workflow_wake(state);
    states_save(transaction, state);
    return intake;
}
