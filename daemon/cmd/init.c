#include "cmd/init.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

/* Ends as the child does, with a shell's status for a death by a signal. */
static void reap(pid_t child)
{
    pid_t ended;
    int status;

    while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
        if (ended == child)
            _exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

static _Noreturn void supervise(pid_t child, const sigset_t *signals)
{
    for (;;) {
        siginfo_t info;
        int number = sigwaitinfo(signals, &info);

        if (number == SIGCHLD)
            reap(child);
        /* A terminal has sent Ctrl-C to the child too, and a second one would kill its workers. */
        else if (number > 0 && !(number == SIGINT && info.si_code == SI_KERNEL))
            kill(child, number);
    }
}

void init_if_first_process(void)
{
    sigset_t signals, before;

    if (getpid() != 1)
        return;
    sigfillset(&signals);
    sigprocmask(SIG_BLOCK, &signals, &before);

    pid_t child = fork();

    if (child < 0) {
        perror("error: cannot start a process");
        _exit(1);
    }
    if (child > 0)
        supervise(child, &signals);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
