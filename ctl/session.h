/* What every command starts from: its command line, and a client for the daemon. */
#pragma once

#include "common/cli/command.h"
#include "common/cli/document.h"
#include "ctl/client.h"

struct column;

struct session {
    const struct invocation *invocation;
    const char *id; /* the first argument, or NULL */
    bool json;      /* -o json */
    bool in_outage; /* the user has been told that the daemon is away */
    struct client client;
    struct buffer path;     /* of the request being put together */
    struct documents input; /* the one in --file, once input_document has read it */
};

/* `command.run` is session_run, which calls `handle` and reports its error. */
struct subcommand {
    struct command command;
    bool (*handle)(struct session *session, struct error *error);
};

#define TAKES_ID                                                                                   \
    .command.arguments = "ID", .command.fewest_arguments = 1, .command.most_arguments = 1

/* clang-format off */
#define LIMIT_FLAG {"limit", "N", "Show at most this many", NULL, 'n'}
#define PAGE_FLAGS LIMIT_FLAG, {"starting-after", "ID", "Show the page after this id", NULL, 0}
/* clang-format on */

extern const struct flag session_flags[];

int session_run(struct invocation *invocation);

/* Sets `path` to that of the pipeline that the first argument names, and then `rest`. */
const char *session_pipeline_path(struct session *session, const char *rest);
/* Sends a request to `path`. An error that is about `source`, if any, gets its file and line. */
json_t *session_send(struct session *session, struct request request, const struct document *source,
                     struct error *error) MUST_CHECK;
/* Sends a request to `path`, and prints the answer: as JSON, or else `done` and its id. */
bool session_change(struct session *session, struct request request, const char *done,
                    struct error *error) MUST_CHECK;
/* The list at `path`, from --starting-after up to --limit, or else up to `limit` (0 for all). */
json_t *session_list(struct session *session, long limit, struct error *error) MUST_CHECK;
/* Prints all of that list, as output_list does. */
bool session_print_list(struct session *session, const struct column *columns, const char *plural,
                        struct error *error) MUST_CHECK;
/* Fails with ERROR_INVALID if the flag is set, and not to one of `choices`, which end with NULL. */
bool session_check_choice(const struct session *session, const char *flag,
                          const char *const *choices, struct error *error) MUST_CHECK;
/*
 * For commands that poll: whether to try again after this error, as when a daemon that had answered
 * is restarting. Tells the user once. Clear `in_outage` after a success.
 */
bool session_should_retry(struct session *session, const struct error *error);
