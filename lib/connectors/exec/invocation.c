#include "connectors/exec/invocation.h"

#include "common/clock.h"
#include "common/json.h"
#include "common/text.h"
#include "connectors/exec/mask.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOGS_IN_A_MINUTE = 200, LONGEST_LOG = 2000, LONGEST_ERROR_LINE = 64 << 10 };

/*
 * The file is in memory, so no crash leaves it behind. The path names this process's descriptor,
 * since a wrapper such as npx does not pass descriptors on.
 */
static bool add_file(struct invocation *invocation, json_t *arguments, const char *flag,
                     const json_t *content, struct error *error)
{
    if (!content)
        return true;

    int file = memfd_create(flag, MFD_CLOEXEC);

    if (file >= 0)
        invocation->files[invocation->file_count++] = file;

    AUTO_FREE char *text = json_compact(content);
    ssize_t size = (ssize_t)strlen(text);

    if (file < 0 || fchmod(file, S_IRUSR) != 0 || pwrite(file, text, (size_t)size, 0) != size)
        return error_set(error, ERROR_TRANSIENT, "system", "cannot make the file for %s: %m", flag);
    json_array_append_new(arguments, json_string(flag));
    json_array_append_new(arguments, json_sprintf("/proc/%d/fd/%d", getpid(), file));
    return true;
}

struct invocation *invocation_start(struct program *program, const char *command,
                                    const json_t *catalog, const json_t *state, struct error *error)
{
    AUTO_JSON json_t *arguments = json_deep_copy(program->run.command);
    struct invocation *invocation = xmalloc(sizeof *invocation);

    *invocation = (struct invocation){.program = program, .command = command};
    json_array_append_new(arguments, json_string(command));
    if (add_file(invocation, arguments, "--config", program->config, error) &&
        add_file(invocation, arguments, "--catalog", catalog, error) &&
        add_file(invocation, arguments, "--state", state, error) &&
        (invocation->child = child_start(arguments, error)))
        return invocation;
    invocation_prefix_error(invocation, error);
    invocation_free(invocation);
    return NULL;
}

void invocation_free(struct invocation *invocation)
{
    if (!invocation)
        return;
    child_free(invocation->child);
    for (size_t i = 0; i < invocation->file_count; i++)
        close(invocation->files[i]);
    free(invocation);
}

bool invocation_prefix_error(const struct invocation *invocation, struct error *error)
{
    const struct program *program = invocation->program;

    return error_prefix(error, "%s-%s %s", side_name(program->run.side), program->connector.type,
                        invocation->command);
}

static void pass_on_log(struct invocation *invocation, enum log_level level, const char *masked)
{
    const struct program *program = invocation->program;
    char shown[LONGEST_LOG] = "it logs too much, so its lines are left out for up to a minute";

    if (clock_monotonic() >= invocation->log_window_ends) {
        invocation->log_window_ends = clock_monotonic() + MINUTE;
        invocation->logs_in_window = 0;
    }
    if (invocation->logs_in_window++ > LOGS_IN_A_MINUTE)
        return;
    if (invocation->logs_in_window <= LOGS_IN_A_MINUTE)
        text_copy(shown, sizeof shown, masked);
    sink_log(program->run.sink, level, "%s-%s: %s", side_name(program->run.side),
             program->connector.type, shown);
}

static void take_error_line(struct invocation *invocation, const char *line)
{
    const char *unknown = strstr(line, "Unknown command");
    AUTO_FREE char *masked = mask_apply(invocation->program->mask, line);

    invocation->lacks_command |= unknown && strstr(unknown, invocation->command);
    if (!*text_trim(masked))
        return;
    text_copy(invocation->last_error_line, sizeof invocation->last_error_line, masked);
    pass_on_log(invocation, invocation->lacks_command ? LOG_DEBUG : LOG_INFO, masked);
}

/* No part of an overlong line is shown, since a secret could be cut in two. */
static void take_errors(struct invocation *invocation)
{
    struct lines *errors = &invocation->child->errors;
    size_t size;

    for (const char *line; (line = lines_take(errors, &size)); invocation->skips_line = false)
        if (!invocation->skips_line)
            take_error_line(invocation, line);
    if (lines_waiting(errors) <= LONGEST_ERROR_LINE)
        return;
    if (!invocation->skips_line)
        pass_on_log(invocation, LOG_WARN, "an overlong line of its standard error is left out");
    invocation->skips_line = true;
    lines_discard(errors);
}

static void take_log(struct invocation *invocation, struct slice payload)
{
    AUTO_FREE char *text = slice_text(slice_get(payload, "message"));
    AUTO_FREE char *name = slice_text(slice_get(payload, "level"));
    enum log_level level = LOG_INFO;

    log_level_parse(name, &level);
    if (!text || level == LOG_DEBUG)
        return;

    AUTO_FREE char *masked = mask_apply(invocation->program->mask, text);

    pass_on_log(invocation, level, masked);
}

static void take_control(struct program *program, const json_t *control)
{
    AUTO_FREE char *kind = xasprintf("%s_config", side_name(program->run.side));
    json_t *config = json_object_get(control, kind);

    if (!json_is_object(config) || !program->config || json_equal(config, program->config))
        return;
    json_decref(program->config);
    program->config = json_incref(config);
    mask_add(program->mask, json_object_get(program->spec, "config"), config);
    program->run.sink->send(
        program->run.sink->context, "control",
        json_pack("{ss so}", "control_type", kind, kind, json_deep_copy(config)));
}

/* A failed `check` means a bad config. A failure of any other command may be transient. */
static bool take_failure(const struct invocation *invocation, const char *message,
                         struct error *error)
{
    AUTO_FREE char *masked = mask_apply(invocation->program->mask, message);

    return error_set(error,
                     text_equal(invocation->command, "check") ? ERROR_BLOCKED : ERROR_TRANSIENT,
                     "connector_failed", "%s", masked);
}

/* Sets `*taken` if the message is not for the caller. */
static bool handle_internally(struct invocation *invocation, const struct message *message,
                              bool *taken, struct error *error)
{
    struct slice status = slice_get(message->payload, "status");
    bool stream_fails = message_is(message, "stream_status") && slice_equals(status, "error");

    *taken = message_is(message, "log") || message_is(message, "control");
    if (message_is(message, "error") ||
        (message_is(message, "eof") && slice_equals(status, "failed")) ||
        (stream_fails && !text_equal(invocation->command, "read")) ||
        (message_is(message, "connection_status") && !slice_equals(status, "succeeded"))) {
        AUTO_FREE char *text =
            slice_text(slice_get(message->payload, stream_fails ? "error" : "message"));

        return take_failure(invocation, text ? text : "it reports a failure", error);
    }
    if (message_is(message, "log"))
        take_log(invocation, message->payload);
    if (message_is(message, "control")) {
        AUTO_JSON json_t *control = message_payload(message, error);

        take_control(invocation->program, control);
        return control;
    }
    return true;
}

static bool check_exit(const struct invocation *invocation, struct error *error)
{
    int status = invocation->child->status;
    AUTO_FREE char *ending = WIFSIGNALED(status)
                                 ? xasprintf("was ended by signal %d", WTERMSIG(status))
                                 : xasprintf("exited with status %d", WEXITSTATUS(status));

    return status == 0 ||
           error_set(error, ERROR_TRANSIENT, "connector_failed", "it %s%s%s", ending,
                     *invocation->last_error_line ? ": " : "", invocation->last_error_line);
}

static bool await_more(struct invocation *invocation, struct error *error)
{
    double began = clock_monotonic(), timeout = invocation->program->run.timeout;

    if (lines_waiting(&invocation->child->output) > WIRE_LINE_LIMIT)
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a line is over %d MiB long",
                         RECORD_SIZE_LIMIT >> 20);
    if (invocation->idle_seconds > timeout) {
        error_set(error, ERROR_TRANSIENT, "connector_hung", "it made no progress for %s",
                  duration_format(timeout).text);
        return error_hint(error, "if it needs longer, raise --connector-timeout");
    }
    if (child_pump(invocation->child))
        invocation->idle_seconds = 0;
    take_errors(invocation);
    invocation->idle_seconds += clock_monotonic() - began;
    return true;
}

void invocation_interrupt(struct invocation *invocation)
{
    child_ask_to_end(invocation->child);
    for (double until = clock_monotonic() + 1;
         !child_is_over(invocation->child) && clock_monotonic() < until;) {
        lines_discard(&invocation->child->output);
        child_pump(invocation->child);
        take_errors(invocation);
    }
}

static bool is_optional(const char *command)
{
    return text_equal(command, "setup") || text_equal(command, "teardown");
}

static enum invocation_event next_event(struct invocation *invocation, struct message *message,
                                        struct error *error)
{
    size_t size;
    bool taken;

    for (char *line; (line = lines_take(&invocation->child->output, &size));) {
        if (strspn(line, " \t\r") == size)
            continue;
        if (!message_parse(line, size, message, error)) {
            /* Usage text, or a line cut off by the exit. The exit status gives a better error. */
            if (is_optional(invocation->command) || invocation->child->output.pipe < 0) {
                invocation->garbled = true;
                continue;
            }
            error_hint(error, "a connector may print only protocol messages on standard output");
            return INVOCATION_FAILED;
        }
        if (!handle_internally(invocation, message, &taken, error))
            return INVOCATION_FAILED;
        /* An idle `read` may log to show that it is alive. */
        if (text_equal(invocation->command, "read"))
            invocation->idle_seconds = 0;
        if (!taken)
            return INVOCATION_MESSAGE;
    }
    if (!child_is_over(invocation->child))
        return await_more(invocation, error) ? INVOCATION_QUIET : INVOCATION_FAILED;
    if (invocation->lacks_command && is_optional(invocation->command))
        return INVOCATION_DONE;
    if (!check_exit(invocation, error))
        return INVOCATION_FAILED;
    if (invocation->garbled)
        error_set(error, ERROR_TRANSIENT, "bad_message", "a line is no message");
    return invocation->garbled ? INVOCATION_FAILED : INVOCATION_DONE;
}

enum invocation_event invocation_next(struct invocation *invocation, struct message *message,
                                      struct error *error)
{
    enum invocation_event event = next_event(invocation, message, error);

    if (event == INVOCATION_FAILED)
        invocation_prefix_error(invocation, error);
    return event;
}

static bool run_to_end(struct invocation *invocation, const char *wanted, json_t **answer,
                       struct error *error)
{
    struct record_queue *queue = invocation->program->run.queue;
    enum invocation_event event;
    struct message message;

    invocation->child->input_ends = true;
    while ((event = invocation_next(invocation, &message, error)) < INVOCATION_DONE) {
        if (queue && record_queue_is_cut(queue))
            return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
        if (event == INVOCATION_MESSAGE && message_is(&message, wanted) && !*answer &&
            !(*answer = message_payload(&message, error)))
            return invocation_prefix_error(invocation, error);
    }
    if (event == INVOCATION_FAILED || !wanted || *answer)
        return event == INVOCATION_DONE;
    error_set(error, ERROR_TRANSIENT, "bad_message", "it sent no \"%s\" message", wanted);
    return invocation_prefix_error(invocation, error);
}

json_t *invoke_for_message(struct program *program, const char *command, const char *wanted,
                           struct error *error)
{
    AUTO_JSON json_t *catalog =
        text_equal(wanted, "catalog") && wire_has_addition(program->spec, ADDITION_LARGE_CATALOG)
            ? json_pack("{s[] s[s]}", "streams", "additions", ADDITION_LARGE_CATALOG)
            : NULL;
    struct invocation *invocation = invocation_start(program, command, catalog, NULL, error);
    AUTO_JSON json_t *answer = NULL;
    bool done = invocation && run_to_end(invocation, wanted, &answer, error);

    invocation_free(invocation);
    return done ? json_incref(answer) : NULL;
}

bool invoke_optional(struct program *program, const char *command, const struct catalog *catalog,
                     struct error *error)
{
    AUTO_JSON json_t *configured = catalog ? program_catalog(program, catalog) : NULL;
    struct invocation *invocation = invocation_start(program, command, configured, NULL, error);
    json_t *answer = NULL;
    bool done = invocation && run_to_end(invocation, NULL, &answer, error);

    program->lacks_teardown |= done && invocation->lacks_command && text_equal(command, "teardown");
    invocation_free(invocation);
    return done;
}
