#include "connectors/exec/child.h"

#include "common/json.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_SIZE = 64 << 10, POLL_MS = 50 };
enum { LIFELINE, INPUT, OUTPUT, ERRORS, PIPE_COUNT };

/*
 * The guard leads the process group, and kills it when a pipe from this process closes. Unlike
 * PR_SET_PDEATHSIG, this reaches the program's own children. It also works after kill -9.
 */
static char *const guard_command[] = {"/bin/sh", "-c", "trap '' TERM HUP; read _; kill -KILL 0",
                                      NULL};

/* A `group` of 0 starts a new one. Returns an errno value. */
static int spawn(pid_t *pid, char *const *arguments, const int *streams, int count, pid_t group)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t signals;

    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setpgroup(&attributes, group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&files);
    for (int i = 0; i < count; i++)
        posix_spawn_file_actions_adddup2(&files, streams[i], i);
    posix_spawn_file_actions_addclosefrom_np(&files, count);

    int problem = posix_spawnp(pid, arguments[0], &files, &attributes, arguments, environ);

    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return problem;
}

static void close_once(int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

struct child *child_start(const json_t *arguments, struct error *error)
{
    AUTO_FREE char **words = xcalloc(json_array_size(arguments) + 1, sizeof *words);
    struct child *child = xcalloc(1, sizeof *child);
    int *ours[] = {&child->lifeline, &child->input, &child->output.pipe, &child->errors.pipe};
    int theirs[PIPE_COUNT], problem = 0;

    for (size_t i = 0; i < json_array_size(arguments); i++)
        words[i] = (char *)json_string_value(json_array_get(arguments, i));
    for (int i = 0; i < PIPE_COUNT; i++) {
        int ends[] = {-1, -1};

        if (pipe2(ends, O_CLOEXEC) != 0)
            problem = errno;
        *ours[i] = ends[i < OUTPUT];
        theirs[i] = ends[i >= OUTPUT];
        fcntl(*ours[i], F_SETFL, O_NONBLOCK);
    }
    if (!problem)
        problem = spawn(&child->guard, guard_command, &theirs[LIFELINE], 1, 0);
    if (!problem)
        problem = spawn(&child->pid, words, &theirs[INPUT], 3, child->guard);
    child->input_reader = theirs[INPUT];
    for (int i = 0; i < PIPE_COUNT; i++)
        if (i != INPUT)
            close_once(&theirs[i]);
    if (!problem)
        return child;
    error_set(error, problem == ENOENT || problem == EACCES ? ERROR_BLOCKED : ERROR_TRANSIENT,
              "connector_failed", "cannot start %s: %s", words[0], strerror(problem));
    child_free(child);
    return NULL;
}

void child_free(struct child *child)
{
    if (!child)
        return;
    /* The guard is reaped last, so until then the group's id is nobody else's. */
    if (child->guard)
        kill(-child->guard, SIGKILL);
    if (child->pid && !child->exited) {
        kill(child->pid, SIGKILL); /* the program may have left the group */
        waitpid(child->pid, NULL, 0);
    }
    if (child->guard)
        waitpid(child->guard, NULL, 0);
    close_once(&child->lifeline);
    close_once(&child->input);
    close_once(&child->input_reader);
    close_once(&child->output.pipe);
    close_once(&child->errors.pipe);
    buffer_free(&child->unsent);
    buffer_free(&child->output.text);
    buffer_free(&child->errors.text);
    free(child);
}

void child_ask_to_end(const struct child *child)
{
    kill(-child->guard, SIGTERM);
}

/* Once the program has exited, an empty pipe counts as closed, even if others still hold it. */
static void lines_fill(struct lines *lines, bool exited)
{
    struct buffer *text = &lines->text;

    if (lines->pipe < 0)
        return;
    if (lines->start) {
        memmove(text->data, text->data + lines->start, text->size - lines->start);
        buffer_truncate(text, text->size - lines->start);
        lines->start = 0;
    }
    ssize_t count = read(lines->pipe, buffer_reserve(text, READ_SIZE), READ_SIZE);

    if (count > 0) {
        text->size += (size_t)count;
    } else if (count == 0 || errno != EAGAIN || exited) {
        close_once(&lines->pipe);
        buffer_add_char(text, '\n');
    }
}

char *lines_take(struct lines *lines, size_t *size)
{
    size_t waiting = lines_waiting(lines);

    if (!waiting)
        return NULL;

    char *line = lines->text.data + lines->start;
    char *end = memchr(line + lines->searched, '\n', waiting - lines->searched);

    lines->searched = end ? 0 : waiting;
    if (!end)
        return NULL;
    *end = '\0';
    *size = (size_t)(end - line);
    lines->start += *size + 1;
    return line;
}

size_t lines_waiting(const struct lines *lines)
{
    return lines->text.size - lines->start;
}

void lines_discard(struct lines *lines)
{
    lines->start = lines->text.size;
    lines->searched = 0;
}

static bool send_input(struct child *child)
{
    struct buffer *unsent = &child->unsent;
    ssize_t count = 0;

    if (!child->checks_input)
        close_once(&child->input_reader);
    if (child->input >= 0 && unsent->size)
        count = write(child->input, unsent->data + child->sent, unsent->size - child->sent);
    if (count > 0)
        child->sent += (size_t)count;
    if (child->sent == unsent->size) {
        buffer_truncate(unsent, 0);
        child->sent = 0;
    }
    if ((count < 0 && errno != EAGAIN) || (child->input_ends && !unsent->size))
        close_once(&child->input);
    return count > 0;
}

bool child_pump(struct child *child)
{
    bool took = send_input(child);
    struct pollfd watched[] = {{child->output.pipe, POLLIN, 0},
                               {child->errors.pipe, POLLIN, 0},
                               {child->unsent.size ? child->input : -1, POLLOUT, 0}};

    /* The program's exit does not wake poll, so wait only briefly once its output has ended. */
    if (!child->exited)
        poll(watched, COUNT_OF(watched), child->output.pipe < 0 ? 1 : POLL_MS);
    if (!child->exited && waitpid(child->pid, &child->status, WNOHANG) == child->pid) {
        child->exited = true;
        kill(-child->guard, SIGKILL);
    }
    lines_fill(&child->output, child->exited);
    lines_fill(&child->errors, child->exited);
    return took;
}

bool child_has_unread_input(const struct child *child)
{
    int waiting = 0;

    return child->unsent.size || (ioctl(child->input_reader, FIONREAD, &waiting) == 0 && waiting);
}

bool child_is_over(const struct child *child)
{
    return child->exited && child->output.pipe < 0 && child->errors.pipe < 0;
}
