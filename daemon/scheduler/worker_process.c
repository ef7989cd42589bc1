#include "scheduler/worker_process.h"

#include "common/text.h"
#include "common/timer.h"
#include "worker/worker.h"

#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_LINE = 64 << 20 };

void worker_process_encode(struct evbuffer *output, int64_t number, const char *type,
                           json_t *payload)
{
    AUTO_BUFFER struct buffer line = {0};

    worker_message_add(&line, number, type, payload);
    evbuffer_add(output, line.data, line.size);
}

void worker_process_send(struct worker_process *process, const char *type, json_t *payload)
{
    worker_process_encode(bufferevent_get_output(process->channel), 0, type, payload);
}

void worker_process_kill(struct worker_process *process, const char *reason)
{
    if (!process->ending || !process->channel)
        process->killed = reason;
    process->ending = true;
    if (process->channel)
        bufferevent_disable(process->channel, EV_READ | EV_WRITE);
    kill(process->pid, SIGKILL);
}

EVENT_CALLBACK(on_deadline)
{
    struct worker_process *process = context;

    if (process->ending) {
        worker_process_kill(process, IGNORED_STOP);
        return;
    }
    bufferevent_free(process->channel);
    process->channel = NULL;
    process->ending = true;
    timer_start(process->deadline, process->patience);
}

void worker_process_retire_in(struct worker_process *process, double seconds)
{
    timer_start(process->deadline, seconds);
}

void worker_process_keep(struct worker_process *process)
{
    event_del(process->deadline);
}

/* libevent reads 4 KiB at a time, and would search a long line from its start after each. */
static char *next_line(struct worker_process *process, struct evbuffer *input)
{
    struct evbuffer_ptr unsearched;

    evbuffer_ptr_set(input, &unsearched, process->searched, EVBUFFER_PTR_SET);

    bool whole = evbuffer_search_eol(input, &unsearched, NULL, EVBUFFER_EOL_LF).pos >= 0;

    process->searched = whole ? 0 : evbuffer_get_length(input);
    return whole ? evbuffer_readln(input, NULL, EVBUFFER_EOL_LF) : NULL;
}

static void on_readable(struct bufferevent *channel, void *context)
{
    struct evbuffer *input = bufferevent_get_input(channel);
    struct worker_process *process = context;
    char *line;

    while (!process->ending && (line = next_line(process, input))) {
        struct worker_message message;

        if (worker_message_parse(line, &message))
            process->listener(process->context, &message);
        else
            worker_process_kill(process, "sent an invalid message, and was killed");
        json_decref(message.json);
        free(line);
    }
    if (evbuffer_get_length(input) > LONGEST_LINE)
        worker_process_kill(process, "sent an endless line, and was killed");
}

static void on_channel_event(struct bufferevent *channel, short what, void *context)
{
    (void)channel;
    worker_process_kill(context,
                        what & BEV_EVENT_TIMEOUT ? "stopped answering, and was killed" : NULL);
}

struct bufferevent *worker_process_spawn(struct process_settings settings, const char *command,
                                         pid_t *pid)
{
    struct timeval silence = timeval_of(settings.patience);
    int ends[2], problem;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    problem = worker_spawn(command, ends[1], settings.limiter, pid);
    close(ends[1]);
    if (problem) {
        close(ends[0]);
        errno = problem;
        return NULL;
    }
    evutil_make_socket_nonblocking(ends[0]);

    struct bufferevent *channel =
        must_allocate(bufferevent_socket_new(settings.loop, ends[0], BEV_OPT_CLOSE_ON_FREE));

    bufferevent_set_timeouts(channel, &silence, NULL);
    return channel;
}

bool worker_process_start(struct worker_process *process, struct process_settings settings,
                          process_listener *listener, void *context)
{
    pid_t pid;
    struct bufferevent *channel = worker_process_spawn(settings, "worker", &pid);

    if (!channel)
        return false;
    *process = (struct worker_process){
        .pid = pid,
        .channel = channel,
        .deadline = must_allocate(evtimer_new(settings.loop, on_deadline, process)),
        .patience = settings.patience,
        .listener = listener,
        .context = context,
    };
    bufferevent_setcb(channel, on_readable, NULL, on_channel_event, process);
    bufferevent_enable(channel, EV_READ);
    return true;
}

void worker_process_release(struct worker_process *process)
{
    if (process->channel)
        bufferevent_free(process->channel);
    event_free(process->deadline);
}

void worker_process_explain(const struct worker_process *process, int status, struct error *error)
{
    AUTO_FREE char *ending = WIFSIGNALED(status)
                                 ? xasprintf("was ended by signal %d (%s)", WTERMSIG(status),
                                             strsignal(WTERMSIG(status)))
                                 : xasprintf("exited with status %d", WEXITSTATUS(status));

    error_set(error, ERROR_TRANSIENT, "worker_died", "the worker (process %d) %s", process->pid,
              process->killed ? process->killed : ending);
    error_hint(error, "the job is tried again; if this recurs, see whether the machine is short "
                      "of memory, or the destination hangs");
}
