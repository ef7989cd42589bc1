/*
 * Makes a daemon match a manifest: which PUTs are sent, and in what order. Every declaration has a
 * dry run first. The caller carries the requests, and decides whether to go on after a refusal.
 */
#pragma once

#include "common/cli/manifest.h"

enum apply_stage {
    APPLY_PENDING,
    APPLY_PLANNED, /* its dry run was accepted */
    APPLY_DONE,    /* the daemon has it as declared */
    APPLY_HELD,    /* it is not sent any more */
};

struct apply_put {
    const struct declaration *declaration;
    json_t *body;
};

/* PUTs that may be sent in any order. */
struct apply_round {
    struct apply *apply;
    bool is_dry_run;
    struct apply_put *puts;
    size_t count;
};

struct apply_hooks {
    /* Calls apply_answer for each PUT that gets one. False if no request can succeed any more. */
    bool (*send)(void *context, const struct apply_round *round);
    /* `change` has the `action` and the `diff`. */
    void (*on_applied)(void *context, const struct declaration *declaration, const json_t *change);
    /* The error names the file and the line. */
    void (*on_refused)(void *context, const struct declaration *declaration,
                       const struct error *error);
};

struct apply {
    const struct manifest *manifest;
    const struct apply_hooks *hooks;
    void *context;
    enum apply_stage *stages; /* by declaration; the caller may set one, to have it left out */
    json_t **plans;           /* by declaration, the `change` from its dry run */
    bool is_cut_off;
};

void apply_init(struct apply *apply, const struct manifest *manifest,
                const struct apply_hooks *hooks, void *context);
void apply_release(struct apply *apply);

/* Sends the dry run of each pending declaration. */
void apply_plan(struct apply *apply);
/*
 * Stores the planned credentials, and then each planned pipeline whose own credentials were stored.
 * If `pretends`, it sends nothing, and reports the plans.
 */
void apply_carry_out(struct apply *apply, bool pretends);
/* `answer` is borrowed, and NULL if there is an error. */
void apply_answer(const struct apply_round *round, size_t number, const json_t *answer,
                  const struct error *error);
