/* Choosing pipelines by label, with -l: NAME=VALUE, NAME!=VALUE or NAME, joined by commas. */
#pragma once

#include "common/label_selector.h"
#include "ctl/session.h"

/* clang-format off */
#define SELECTOR_FLAG {"label", "SELECTOR", "Only those that match, as in team=billing,env!=test", NULL, 'l'}
/* clang-format on */

/* The terms of every -l, as an array of text. NULL, with ERROR_INVALID, if one is bad or empty. */
json_t *selector_terms(const struct session *session, struct error *error) MUST_CHECK;
/* Whether some term asks for a label, so that a pipeline with no labels does not match. */
bool selector_is_positive(const json_t *terms);
/* Makes the session's path that of the list of pipelines which match. */
void selector_set_path(struct session *session, const json_t *terms);
/* An array of the pipelines that match, or NULL. `with_deleted` keeps those in their teardown. */
json_t *selector_find(struct session *session, const json_t *terms, bool with_deleted,
                      struct error *error) MUST_CHECK;
