#include "common/cli/yaml_text.h"
#include "common/file.h"
#include "common/text.h"
#include "ctl/changes.h"
#include "ctl/input.h"
#include "ctl/output.h"
#include "ctl/session.h"

#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct flag flags[] = {
    SKIP_CHECK_FLAG,
    {0},
};

static const char details[] =
    "Opens the pipeline as YAML in $VISUAL, $EDITOR or vi. If the daemon refuses the\n"
    "result, or someone else changed the pipeline meanwhile, your edit is kept in a\n"
    "file for \"pipeline apply\".\n\n"
    "Example:\n"
    "  EDITOR=nano syncctl pipeline edit billing";

struct draft {
    char *path;
    char *original; /* the text before any edit */
    const json_t *stored;
    int64_t generation;
};

static bool write_draft(struct draft *draft, json_t *pipeline, struct error *error)
{
    static const char *const daemons_keys[] = {
        "status",         "generation", "observed_generation", "created_at", "updated_at",
        "synced_through", "last_error", "failing_since",       "sync_state",
    };
    const char *folder = getenv("TMPDIR");

    draft->generation = json_int_or(pipeline, "generation", 0);
    for (size_t i = 0; i < COUNT_OF(daemons_keys); i++)
        json_object_del(pipeline, daemons_keys[i]);

    AUTO_FREE char *yaml = yaml_text_write(pipeline);

    draft->original = xasprintf("# A secret that is left as ******** keeps its value.\n%s", yaml);
    draft->path = xasprintf("%s/syncctl-XXXXXX.yaml", folder && *folder ? folder : P_tmpdir);

    int file = mkstemps(draft->path, strlen(".yaml"));
    bool written = file >= 0 && dprintf(file, "%s", draft->original) >= 0;

    if (!written)
        error_set(error, ERROR_BLOCKED, "no_draft", "cannot write %s: %m", draft->path);
    if (file >= 0)
        close(file);
    return written;
}

static const char *editor_command(void)
{
    const char *visual = getenv("VISUAL"), *editor = getenv("EDITOR");

    return visual && *visual ? visual : editor && *editor ? editor : "vi";
}

static void let_pass(int number)
{
    (void)number;
}

/* The variable may hold options, so a shell reads it. The path is never part of the script. */
static bool run_editor(char *path, struct error *error)
{
    AUTO_FREE char *script = xasprintf("exec %s \"$1\"", editor_command());
    char *arguments[] = {"sh", "-c", script, "sh", path, NULL};
    /* Leave Ctrl-C to the editor. A handler, unlike SIG_IGN, is not inherited. */
    sighandler_t usual = signal(SIGINT, let_pass);
    int status = -1;
    pid_t child;

    if (posix_spawn(&child, "/bin/sh", NULL, NULL, arguments, environ) == 0)
        waitpid(child, &status, 0);
    signal(SIGINT, usual);
    if (status == 0)
        return true;
    error_set(error, ERROR_BLOCKED, "editor_failed", "the editor \"%s\" failed", editor_command());
    return error_hint(error, "set VISUAL or EDITOR to your editor");
}

static bool submit(struct session *session, const struct draft *draft, struct error *error)
{
    AUTO_DOCUMENTS struct documents documents = {.leniency = LENIENT};
    struct request request = {"PUT", .body = documents_read_one(&documents, draft->path, error),
                              .generation = draft->generation, .slow = true};

    if (!request.body)
        return false;
    if (!anchor_paths(input_anchoring(session), documents.items->value, draft->stored, ".", error))
        return document_blame(documents.items, error);
    if (!input_check_read(session, documents.items, documents.items->value, error))
        return false;
    session_pipeline_path(session, "");

    AUTO_JSON json_t *answer = session_send(session, request, documents.items, error);
    const json_t *diff = json_at(answer, "change.diff");

    if (answer && session->json) {
        output_json(answer);
    } else if (answer) {
        output_line(stdout, "%s pipeline %s", json_array_size(diff) ? "updated" : "unchanged",
                    session->id);
        changes_print(diff);
    }
    return answer != NULL;
}

static bool is_touched(const struct draft *draft)
{
    struct error unreadable;
    AUTO_FREE char *text = file_read_text(draft->path, &unreadable);

    return !text_equal(text, draft->original);
}

static bool edit(struct session *session, const struct draft *draft, struct error *error)
{
    while (run_editor(draft->path, error)) {
        if (!is_touched(draft)) {
            output_line(stderr, "nothing was edited");
            return true;
        }
        if (submit(session, draft, error))
            return true;
        if (error->kind != ERROR_INVALID || !isatty(STDIN_FILENO))
            return false;
        error_report(error);
        if (!input_agrees("Edit it again?", true))
            return error_set(error, ERROR_INVALID, "declined", "nothing was changed");
    }
    return false;
}

static bool handle(struct session *session, struct error *error)
{
    AUTO_JSON json_t *pipeline =
        client_get(&session->client, session_pipeline_path(session, ""), error);
    struct draft draft = {.stored = pipeline};
    bool drafted = pipeline && write_draft(&draft, pipeline, error);
    bool succeeded = drafted && edit(session, &draft, error);

    if (drafted && !succeeded && is_touched(&draft))
        output_line(stderr,
                    "your edit is kept; see it with: syncctl pipeline apply --dry-run -f %s",
                    draft.path);
    else if (draft.path)
        unlink(draft.path);
    free(draft.path);
    free(draft.original);
    return succeeded;
}

static const struct subcommand pipeline_edit = {
    .command.name = "pipeline edit",
    TAKES_ID,
    .command.summary = "Change a pipeline in an editor",
    .command.details = details,
    .command.flags = flags,
    .command.run = session_run,
    .handle = handle,
};
REGISTER_COMMAND(pipeline_edit.command);
