#include "common/cli/apply.h"

#include "common/text.h"

static const char *const sides[] = {"source", "destination"};

void apply_init(struct apply *apply, const struct manifest *manifest,
                const struct apply_hooks *hooks, void *context)
{
    *apply = (struct apply){
        .manifest = manifest,
        .hooks = hooks,
        .context = context,
        .stages = xcalloc(manifest->count + 1, sizeof *apply->stages),
        .plans = xcalloc(manifest->count + 1, sizeof(json_t *)),
    };
}

void apply_release(struct apply *apply)
{
    for (size_t i = 0; i < apply->manifest->count; i++)
        json_decref(apply->plans[i]);
    free(apply->plans);
    free(apply->stages);
}

static size_t index_of(const struct apply *apply, const struct declaration *declaration)
{
    return (size_t)(declaration - apply->manifest->items);
}

static bool would_change(const struct apply *apply, size_t index)
{
    return apply->stages[index] == APPLY_PLANNED &&
           !text_equal(json_text(apply->plans[index], "action"), "unchanged");
}

/* The declaration of the credential that a side names; or NULL. */
static const struct declaration *credential_of(const struct apply *apply,
                                               const struct declaration *pipeline, const char *side)
{
    return manifest_find(apply->manifest, DECLARED_CREDENTIAL,
                         json_text(typed_config(json_at(pipeline->value, side)), "credential_id"));
}

/* Holds a pipeline whose credential is held, since it may count on the credential's new value. */
static bool hold_for_credential(struct apply *apply, size_t index)
{
    const struct declaration *pipeline = &apply->manifest->items[index];
    struct error error;

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const struct declaration *credential = credential_of(apply, pipeline, sides[i]);

        if (!credential || apply->stages[index_of(apply, credential)] != APPLY_HELD)
            continue;
        error_set(&error, ERROR_BLOCKED, "credential_failed",
                  "pipeline \"%s\" is left as it is, since its credential \"%s\" was refused",
                  pipeline->id, credential->id);
        apply->stages[index] = APPLY_HELD;
        apply->hooks->on_refused(apply->context, pipeline, &error);
        return true;
    }
    return false;
}

/* A dry run has stored none of the credentials, so it is sent those that are about to change. */
static json_t *with_credentials(const struct apply *apply, const struct declaration *pipeline)
{
    json_t *body = json_copy(pipeline->value), *assumed = json_array();

    for (size_t i = 0; i < COUNT_OF(sides); i++) {
        const struct declaration *credential = credential_of(apply, pipeline, sides[i]);

        if (credential && would_change(apply, index_of(apply, credential)))
            json_array_append(assumed, credential->value);
    }
    if (json_array_size(assumed))
        json_object_set(body, "assume_credentials", assumed);
    json_decref(assumed);
    return body;
}

static void note_applied(struct apply *apply, size_t index, const json_t *change)
{
    apply->stages[index] = APPLY_DONE;
    apply->hooks->on_applied(apply->context, &apply->manifest->items[index], change);
}

void apply_answer(const struct apply_round *round, size_t number, const json_t *answer,
                  const struct error *error)
{
    struct apply *apply = round->apply;
    const struct declaration *declaration = round->puts[number].declaration;
    size_t index = index_of(apply, declaration);

    if (error) {
        struct error blamed = *error;

        manifest_blame(declaration, &blamed);
        apply->stages[index] = APPLY_HELD;
        apply->hooks->on_refused(apply->context, declaration, &blamed);
    } else if (round->is_dry_run) {
        apply->stages[index] = APPLY_PLANNED;
        apply->plans[index] = json_incref(json_at(answer, "change"));
    } else {
        note_applied(apply, index, json_at(answer, "change"));
    }
}

/* Takes the declarations of one kind that are at the stage `from` to the next. */
static void advance(struct apply *apply, enum declared_kind kind, enum apply_stage from,
                    bool pretends)
{
    const struct manifest *manifest = apply->manifest;
    AUTO_FREE struct apply_put *puts = xcalloc(manifest->count + 1, sizeof *puts);
    struct apply_round round = {apply, from == APPLY_PENDING, puts, 0};

    for (size_t i = 0; i < manifest->count && !apply->is_cut_off; i++) {
        const struct declaration *each = &manifest->items[i];

        if (each->kind != kind || apply->stages[i] != from || hold_for_credential(apply, i))
            continue;
        if (round.is_dry_run)
            puts[round.count++] = (struct apply_put){each, with_credentials(apply, each)};
        else if (!pretends && would_change(apply, i))
            puts[round.count++] = (struct apply_put){each, json_incref(each->value)};
        else
            note_applied(apply, i, apply->plans[i]);
    }
    if (round.count && !apply->hooks->send(apply->context, &round))
        apply->is_cut_off = true;
    for (size_t i = 0; i < round.count; i++)
        json_decref(puts[i].body);
}

void apply_plan(struct apply *apply)
{
    advance(apply, DECLARED_CREDENTIAL, APPLY_PENDING, false);
    advance(apply, DECLARED_PIPELINE, APPLY_PENDING, false);
}

void apply_carry_out(struct apply *apply, bool pretends)
{
    advance(apply, DECLARED_CREDENTIAL, APPLY_PLANNED, pretends);
    advance(apply, DECLARED_PIPELINE, APPLY_PLANNED, pretends);
}
