#include "connectors/exec/exchange.h"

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
 * The file is in memory, so no crash leaves it behind. Its path is by way of this process, since a
 * wrapper such as npx does not hand descriptors on.
 */
static bool add_file(struct exchange *exchange, json_t *arguments, const char *flag,
                     const json_t *content, struct error *error)
{
    if (!content)
        return true;

    int file = memfd_create(flag, MFD_CLOEXEC);

    if (file >= 0)
        exchange->files[exchange->file_count++] = file;

    AUTO_FREE char *text = json_compact(content);
    ssize_t size = (ssize_t)strlen(text);

    if (file < 0 || fchmod(file, S_IRUSR) != 0 || pwrite(file, text, (size_t)size, 0) != size)
        return error_set(error, ERROR_TRANSIENT, "system", "cannot make the file for %s: %m", flag);
    json_array_append_new(arguments, json_string(flag));
    json_array_append_new(arguments, json_sprintf("/proc/%d/fd/%d", getpid(), file));
    return true;
}

struct exchange *exchange_start(struct program *program, const char *command, const json_t *catalog,
                                const json_t *state, struct error *error)
{
    AUTO_JSON json_t *arguments = json_deep_copy(program->run.command);
    struct exchange *exchange = xmalloc(sizeof *exchange);

    *exchange = (struct exchange){.program = program, .command = command};
    json_array_append_new(arguments, json_string(command));
    if (add_file(exchange, arguments, "--config", program->config, error) &&
        add_file(exchange, arguments, "--catalog", catalog, error) &&
        add_file(exchange, arguments, "--state", state, error) &&
        (exchange->child = child_start(arguments, error)))
        return exchange;
    exchange_blame(exchange, error);
    exchange_free(exchange);
    return NULL;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    child_free(exchange->child);
    for (size_t i = 0; i < exchange->file_count; i++)
        close(exchange->files[i]);
    free(exchange);
}

bool exchange_blame(const struct exchange *exchange, struct error *error)
{
    const struct program *program = exchange->program;

    return error_prefix(error, "%s-%s %s", side_name(program->run.side), program->connector.type,
                        exchange->command);
}

static void pass_on_log(struct exchange *exchange, enum log_level level, const char *masked)
{
    const struct program *program = exchange->program;
    char shown[LONGEST_LOG] = "it logs too much, so a minute's lines are left out";

    if (clock_monotonic() >= exchange->log_window_ends) {
        exchange->log_window_ends = clock_monotonic() + MINUTE;
        exchange->logs_in_window = 0;
    }
    if (exchange->logs_in_window++ > LOGS_IN_A_MINUTE)
        return;
    if (exchange->logs_in_window <= LOGS_IN_A_MINUTE)
        text_copy(shown, sizeof shown, masked);
    sink_log(program->run.sink, level, "%s-%s: %s", side_name(program->run.side),
             program->connector.type, shown);
}

static void take_error_line(struct exchange *exchange, const char *line)
{
    const char *unknown = strstr(line, "Unknown command");
    AUTO_FREE char *masked = mask_apply(exchange->program->mask, line);

    exchange->lacks_command |= unknown && strstr(unknown, exchange->command);
    if (!*text_trim(masked))
        return;
    text_copy(exchange->last_words, sizeof exchange->last_words, masked);
    pass_on_log(exchange, exchange->lacks_command ? LOG_DEBUG : LOG_INFO, masked);
}

/* No part of an overlong line is shown, since a secret could be cut in two. */
static void take_errors(struct exchange *exchange)
{
    struct lines *errors = &exchange->child->errors;
    size_t size;

    for (const char *line; (line = lines_take(errors, &size)); exchange->skips_line = false)
        if (!exchange->skips_line)
            take_error_line(exchange, line);
    if (lines_waiting(errors) <= LONGEST_ERROR_LINE)
        return;
    if (!exchange->skips_line)
        pass_on_log(exchange, LOG_WARN, "an overlong line of its standard error is left out");
    exchange->skips_line = true;
    lines_discard(errors);
}

static void take_log(struct exchange *exchange, struct slice payload)
{
    AUTO_FREE char *text = slice_text(slice_get(payload, "message"));
    AUTO_FREE char *name = slice_text(slice_get(payload, "level"));
    enum log_level level = LOG_INFO;

    log_level_parse(name, &level);
    if (!text || level == LOG_DEBUG)
        return;

    AUTO_FREE char *masked = mask_apply(exchange->program->mask, text);

    pass_on_log(exchange, level, masked);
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

/* A check's verdict is about the config. What fails later may well pass. */
static bool take_failure(const struct exchange *exchange, const char *message, struct error *error)
{
    AUTO_FREE char *masked = mask_apply(exchange->program->mask, message);

    return error_set(error,
                     text_equal(exchange->command, "check") ? ERROR_BLOCKED : ERROR_TRANSIENT,
                     "connector_failed", "%s", masked);
}

/* Sets `*taken` if the message is not for the caller. */
static bool take_own(struct exchange *exchange, const struct message *message, bool *taken,
                     struct error *error)
{
    struct slice status = slice_get(message->payload, "status");
    bool stream_fails = message_is(message, "stream_status") && slice_equals(status, "error");

    *taken = message_is(message, "log") || message_is(message, "control");
    if (message_is(message, "error") ||
        (message_is(message, "eof") && slice_equals(status, "failed")) ||
        (stream_fails && !text_equal(exchange->command, "read")) ||
        (message_is(message, "connection_status") && !slice_equals(status, "succeeded"))) {
        AUTO_FREE char *text =
            slice_text(slice_get(message->payload, stream_fails ? "error" : "message"));

        return take_failure(exchange, text ? text : "it reports a failure", error);
    }
    if (message_is(message, "log"))
        take_log(exchange, message->payload);
    if (message_is(message, "control")) {
        AUTO_JSON json_t *control = message_payload(message, error);

        take_control(exchange->program, control);
        return control;
    }
    return true;
}

static bool check_exit(const struct exchange *exchange, struct error *error)
{
    int status = exchange->child->status;
    AUTO_FREE char *ending = WIFSIGNALED(status)
                                 ? xasprintf("was ended by signal %d", WTERMSIG(status))
                                 : xasprintf("exited with status %d", WEXITSTATUS(status));

    return status == 0 || error_set(error, ERROR_TRANSIENT, "connector_failed", "it %s%s%s", ending,
                                    *exchange->last_words ? ": " : "", exchange->last_words);
}

static bool await_more(struct exchange *exchange, struct error *error)
{
    double began = clock_monotonic(), patience = exchange->program->run.timeout;

    if (lines_waiting(&exchange->child->output) > WIRE_LINE_LIMIT)
        return error_set(error, ERROR_TRANSIENT, "bad_message", "a line is over %d MiB long",
                         RECORD_SIZE_LIMIT >> 20);
    if (exchange->silence > patience) {
        error_set(error, ERROR_TRANSIENT, "connector_hung", "it made no progress for %s",
                  duration_format(patience).text);
        return error_hint(error, "if it needs longer, raise --connector-timeout");
    }
    if (child_pump(exchange->child))
        exchange->silence = 0;
    take_errors(exchange);
    exchange->silence += clock_monotonic() - began;
    return true;
}

void exchange_interrupt(struct exchange *exchange)
{
    child_ask_to_end(exchange->child);
    for (double until = clock_monotonic() + 1;
         !child_is_over(exchange->child) && clock_monotonic() < until;) {
        lines_discard(&exchange->child->output);
        child_pump(exchange->child);
        take_errors(exchange);
    }
}

static bool is_optional(const char *command)
{
    return text_equal(command, "setup") || text_equal(command, "teardown");
}

static enum exchange_event next_event(struct exchange *exchange, struct message *message,
                                      struct error *error)
{
    size_t size;
    bool taken;

    for (char *line; (line = lines_take(&exchange->child->output, &size));) {
        if (strspn(line, " \t\r") == size)
            continue;
        if (!message_parse(line, size, message, error)) {
            /* Usage text; or half a line, of which the exit tells more. */
            if (is_optional(exchange->command) || exchange->child->output.pipe < 0) {
                exchange->garbled = true;
                continue;
            }
            error_hint(error, "a connector's standard output is for messages alone");
            return EXCHANGE_FAILED;
        }
        if (!take_own(exchange, message, &taken, error))
            return EXCHANGE_FAILED;
        /* A read with nothing to do may log to show that it lives. */
        if (text_equal(exchange->command, "read"))
            exchange->silence = 0;
        if (!taken)
            return EXCHANGE_MESSAGE;
    }
    if (!child_is_over(exchange->child))
        return await_more(exchange, error) ? EXCHANGE_QUIET : EXCHANGE_FAILED;
    if (exchange->lacks_command && is_optional(exchange->command))
        return EXCHANGE_DONE;
    if (!check_exit(exchange, error))
        return EXCHANGE_FAILED;
    if (exchange->garbled)
        error_set(error, ERROR_TRANSIENT, "bad_message", "a line is no message");
    return exchange->garbled ? EXCHANGE_FAILED : EXCHANGE_DONE;
}

enum exchange_event exchange_next(struct exchange *exchange, struct message *message,
                                  struct error *error)
{
    enum exchange_event event = next_event(exchange, message, error);

    if (event == EXCHANGE_FAILED)
        exchange_blame(exchange, error);
    return event;
}

static bool run_to_end(struct exchange *exchange, const char *wanted, json_t **answer,
                       struct error *error)
{
    struct record_queue *queue = exchange->program->run.queue;
    enum exchange_event event;
    struct message message;

    exchange->child->input_ends = true;
    while ((event = exchange_next(exchange, &message, error)) < EXCHANGE_DONE) {
        if (queue && record_queue_is_cut(queue))
            return error_set(error, ERROR_TRANSIENT, "interrupted", "the run was stopped");
        if (event == EXCHANGE_MESSAGE && message_is(&message, wanted) && !*answer &&
            !(*answer = message_payload(&message, error)))
            return exchange_blame(exchange, error);
    }
    if (event == EXCHANGE_FAILED || !wanted || *answer)
        return event == EXCHANGE_DONE;
    error_set(error, ERROR_TRANSIENT, "bad_message", "it sent no \"%s\" message", wanted);
    return exchange_blame(exchange, error);
}

json_t *exchange_ask(struct program *program, const char *command, const char *wanted,
                     struct error *error)
{
    struct exchange *exchange = exchange_start(program, command, NULL, NULL, error);
    AUTO_JSON json_t *answer = NULL;
    bool done = exchange && run_to_end(exchange, wanted, &answer, error);

    exchange_free(exchange);
    return done ? json_incref(answer) : NULL;
}

bool exchange_tell(struct program *program, const char *command, const struct catalog *catalog,
                   struct error *error)
{
    AUTO_JSON json_t *configured = catalog ? program_catalog(program, catalog) : NULL;
    struct exchange *exchange = exchange_start(program, command, configured, NULL, error);
    json_t *answer = NULL;
    bool done = exchange && run_to_end(exchange, NULL, &answer, error);

    program->lacks_teardown |= done && exchange->lacks_command && text_equal(command, "teardown");
    exchange_free(exchange);
    return done;
}
