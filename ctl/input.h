/* Reads the user's input: documents, secrets from files or the environment, and confirmations. */
#pragma once

#include "common/cli/anchor.h"
#include "connectors/registry_cli.h"
#include "ctl/session.h"

/* clang-format off */
#define FILE_FLAG {"file", "FILE", "A JSON or YAML file; - is standard input", NULL, 'f'}
#define SKIP_CHECK_FLAG {"skip-check", NULL, "Do not try the connections first", NULL, 0}
#define CREDENTIAL_FLAGS FILE_FLAG, SECRET_FLAGS
/* clang-format on */

/* Asks a yes/no question at the terminal. An empty answer is `usual`; end of input is no. */
bool input_agrees(const char *question, bool usual);

/* What becomes of a relative path in a pipeline for this daemon. */
enum anchoring input_anchoring(const struct session *session);

/* These fail with ERROR_INVALID. */

/*
 * The object in --file, or an empty one, with the first argument as its id; the caller frees it.
 * From then on, a secret that was given as a file is the value of its plain flag.
 */
json_t *input_document(struct session *session, struct error *error) MUST_CHECK;
/*
 * Lays the secret that the flags give over a credential. With no such flag and no --file, takes it
 * from the environment variable for the credential's type, which defaults to the first connector's.
 */
bool input_credential_secret(const struct session *session, json_t *credential, struct error *error)
    MUST_CHECK;
/*
 * True if `document`, which may be NULL, had no value that a lenient reader could not read. If it
 * had, reports those and what a dry run finds in the rest of `pipeline`, as document_report does.
 */
bool input_check_read(struct session *session, const struct document *document, json_t *pipeline,
                      struct error *error) MUST_CHECK;
