/*
 * Makes the daemon match a manifest. Every document has a dry run first, and changes are made only
 * if the daemon accepts them all. Each outcome and each error is printed as it comes.
 */
#pragma once

#include "common/cli/apply.h"
#include "ctl/session.h"

enum action { ACTION_CREATED, ACTION_UPDATED, ACTION_DELETED, ACTION_UNCHANGED, ACTION_COUNT };

extern const char *const action_names[];

struct application {
    struct session *session;
    const struct manifest *manifest;
    struct apply apply;
    bool is_dry_run, has_planned, is_review;
    json_t *results; /* {"kind", "id", "action", "diff"} */
    size_t counts[ACTION_COUNT];
    size_t failures;
    bool is_cut_off; /* no request can succeed any more */
};

void application_init(struct application *application, struct session *session,
                      const struct manifest *manifest);
void application_release(struct application *application);

/* Fails unless the daemon accepts the dry run of every document. */
bool application_plan(struct application *application, struct error *error) MUST_CHECK;
/* For a manifest that a lenient reader has refused: prints what else the daemon finds in it. */
void application_review(struct application *application);
/* Stores the credentials, and then each pipeline whose own credentials were stored. */
void application_carry_out(struct application *application);

/* `change` has the `action`, and the `diff`. */
void application_record(struct application *application, enum declared_kind kind, const char *id,
                        const json_t *change);
void application_fail(struct application *application, const struct error *error);
