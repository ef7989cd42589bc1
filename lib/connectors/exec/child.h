/*
 * A running program and its three pipes. It has a process group of its own, which is killed when
 * the program exits, when the child is freed, and when this process ends in any way.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

#include <sys/types.h>

/* What has been read from a pipe and not yet taken. */
struct lines {
    int pipe; /* -1 at its end */
    struct buffer text;
    size_t start, searched;
};

struct child {
    pid_t pid, guard;
    int lifeline, input;
    struct buffer unsent; /* the caller appends what is for standard input */
    size_t sent;
    bool input_ends; /* if set, standard input is closed once all is sent */
    /* If set before the first pump, the pipe's other end stays open, for child_has_unread_input. */
    bool checks_input;
    int input_reader;
    struct lines output, errors;
    bool exited;
    int status; /* from waitpid */
};

/* `arguments` is an array of strings. */
struct child *child_start(const json_t *arguments, struct error *error) MUST_CHECK;
void child_free(struct child *child);

/* Does the I/O that the pipes allow, waiting up to 50 ms. True if the program read some input. */
bool child_pump(struct child *child);
/* Whether the program has exited, and both its outputs have ended. */
bool child_is_over(const struct child *child);
/* Whether some of its standard input is unsent, or still in the pipe. Needs `checks_input`. */
bool child_has_unread_input(const struct child *child);
/* Sends SIGTERM to the group. */
void child_ask_to_end(const struct child *child);

/* The next line, with a NUL for its newline, valid until the next pump. NULL if none is whole. */
char *lines_take(struct lines *lines, size_t *size);
/* The size of the unfinished line, once lines_take has given NULL. */
size_t lines_waiting(const struct lines *lines);
void lines_discard(struct lines *lines);
