/*
 * Linked into syncd by --enable-coverage. gcov writes its counts in exit(), which a process that is
 * killed, or calls _exit, never reaches. So each process shares its counters with a keeper, which
 * outlives it and writes them. After an exit() they are marked as written, and the keeper does not.
 */
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

/* The bounds of the zeroed data, where the counters are. See end(3). */
extern char edata[], end[];
void write_counts(void) __asm__("__gcov_dump");

static void share_counters(void)
{
    char *start = edata - (uintptr_t)edata % (uintptr_t)getpagesize();
    size_t size = (size_t)(end - start);
    void *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        abort();
    memcpy(shared, start, size);
    if (mremap(shared, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED)
        abort();
}

static void keep(int process)
{
    char **environment = environ;

    dup2(process, 0);
    closefrom(1);
    poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, -1);
    environ = environment; /* it is shared too, and may now point into the other's heap */
    write_counts();
}

__attribute__((constructor)) static void start_keeper(void)
{
    int process = pidfd_open(getpid(), 0);

    if (process < 0)
        abort();
    share_counters();

    /* A grandchild in a session of its own, so that nothing waits for it or kills it. */
    pid_t child = fork();

    if (child == 0) {
        if (setsid() > 0 && fork() == 0)
            keep(process);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    close(process);
}
